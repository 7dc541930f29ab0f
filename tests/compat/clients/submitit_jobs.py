"""An array, a failure, two tasks, and a job that saves itself when its time is nearly up."""

# The packages that it imports are only in the clients' environment.
# mypy: ignore-errors

import time

import submitit
from submitit.core.utils import FailedJobError


def square(number):
    return number * number


def fail():
    raise ValueError("as planned")


def rank():
    return submitit.JobEnvironment().global_rank


class Slow(submitit.helpers.Checkpointable):
    runs = 0

    def __call__(self):
        self.runs += 1
        while self.runs == 1:
            time.sleep(1)
        return f"run {self.runs} finished"


def executor(**parameters):
    made = submitit.AutoExecutor(folder="logs/%j", cluster="slurm")
    made.update_parameters(**{"timeout_min": 10, "mem_gb": 1, **parameters})
    return made


slow = executor(timeout_min=1, slurm_signal_delay_s=40).submit(Slow())
array = executor(slurm_array_parallelism=2).map_array(square, [1, 2, 3, 4])
print([job.result() for job in array])

failing = executor().submit(fail)
try:
    failing.result()
except FailedJobError as error:
    while failing.get_info(mode="force")["State"] == "RUNNING":
        time.sleep(0.2)
    print(failing.state, "with", "ValueError" if "ValueError" in str(error) else error)

print(executor(tasks_per_node=2).submit(rank).results())

# It would look at the queue ever more rarely.
while slow.get_info(mode="force")["State"] in ("PENDING", "RUNNING"):
    time.sleep(0.5)
print(f"{slow.result()}, {slow.state}")
