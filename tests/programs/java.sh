#!/bin/bash
cat >Sum.java <<'END'
import java.nio.file.*;
public class Sum {
  public static void main(String[] words) throws Exception {
    Path state = Files.createTempFile("sum", null), rows = Path.of("rows");
    Files.writeString(state, "1");
    for (int step = 1; step <= 30; step++) {
      Files.writeString(state, "" + (Long.parseLong(Files.readString(state)) * 3 + step));
      Files.writeString(rows, step + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
      Thread.sleep(50);
    }
    System.out.println(Files.readString(state) + " " + Files.readAllLines(rows).size());
    Files.delete(state);
  }
}
END
exec java -Xshare:auto -Xmx64m Sum.java
