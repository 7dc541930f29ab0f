"""Sums squares on two workers that dask-jobqueue submits through Slurm's commands or PBS's."""

# The packages that it imports are only in the clients' environment.
# mypy: ignore-errors

import os
import sys

from dask_jobqueue import PBSCluster, SLURMCluster
from distributed import Client


def square(number):
    return number * number


def job_of_worker():
    return os.environ["BRIDLE_JOB_ID"]


if __name__ == "__main__":
    kind = SLURMCluster if sys.argv[1] == "slurm" else PBSCluster
    cluster = kind(
        cores=1,
        memory="1GB",
        walltime="00:10:00",
        queue="main",
        log_directory="logs",
        scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"],
    )
    with cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        total = sum(client.gather(client.map(square, range(100))))
        print(total, "from", len(set(client.run(job_of_worker).values())), "jobs")
