#!/bin/bash
exec node - <<'END'
const fs = require("fs/promises");
(async () => {
  await fs.writeFile("state.json", "[]");
  for (let step = 0; step < 30; step++) {
    await fs.writeFile("state.json", JSON.stringify([...JSON.parse(await fs.readFile("state.json")), step]));
    await fs.appendFile("rows", step + "\n");
    await new Promise((done) => setTimeout(done, 40));
  }
  console.log(await fs.readFile("state.json", "utf8"), (await fs.stat("rows")).size);
})();
END
