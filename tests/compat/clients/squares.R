suppressMessages(library(batchtools))
options(batchtools.verbose = FALSE, batchtools.progress = FALSE)

registry <- makeRegistry(file.dir = "registry", conf.file = NA)
registry$cluster.functions <- makeClusterFunctionsSlurm("batchtools.tmpl", scheduler.latency = 0)
invisible(batchMap(function(x) if (x == 4) stop("as planned") else x * x, x = 1:5))
resources <- list(walltime = 600, memory = 500, held = FALSE)

submitJobs(data.frame(job.id = 1:4, chunk = c(1, 1, 1, 2)), c(resources, chunks.as.arrayjobs = TRUE))
invisible(waitForJobs(1:4, sleep = 1))
submitJobs(5, modifyList(resources, list(held = TRUE)))
queued <- nrow(findQueued())
invisible(killJobs(5))
while (nrow(findOnSystem()) > 0) Sys.sleep(0.2)
cat(sprintf("sum %d, errors %d, queued %d, left %d\n",
            reduceResults(`+`, findDone()), nrow(findErrors()), queued, nrow(findOnSystem())))
