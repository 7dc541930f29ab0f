#!/bin/bash
exec Rscript - <<'END'
set.seed(1)
state <- tempfile()
saveRDS(0, state)
for (step in 1:30) {
  saveRDS(readRDS(state) + sum(runif(1000)), state)
  cat(step, "\n", file = "rows", append = TRUE)
  Sys.sleep(0.04)
}
cat(readRDS(state), length(readLines("rows")), "\n")
END
