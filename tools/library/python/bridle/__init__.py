"""What a job can ask of Bridle: its time left, its usage, and a warning before it is stopped.

Every call is about the innermost job that holds the caller, and raises Error outside a job.
"""

from __future__ import annotations

import ctypes
import dataclasses
import datetime
import inspect
import math
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

__all__ = [
    "Error",
    "Usage",
    "checkpoint",
    "checkpoint_done",
    "on_warning",
    "time_left",
    "usage",
]

# Programs rarely take the real-time signals for themselves.
_WARNING_SIGNAL = signal.SIGRTMIN + 7
_NO_LEAD = -1.0
_NO_COUNT = (-1, 2**63 - 1)  # unknown, and unlimited

_in_build_folder = Path(__file__).resolve().parent / "../../lib/libbridle.so.1"
_library = ctypes.CDLL(
    str(_in_build_folder) if _in_build_folder.exists() else _in_build_folder.name
)
_library.bridle_cause_name.restype = ctypes.c_char_p
_library.bridle_strerror.restype = ctypes.c_char_p


class Error(OSError):
    """Its errno is ESRCH outside a job, and ENOTSUP for a job without --checkpoint."""


@dataclasses.dataclass(frozen=True)
class Usage:
    """A job's totals and limits. None is a figure that is unknown, or no limit."""

    id: str
    restarts: int
    cpu_seconds: float | None
    wall_seconds: float | None
    suspended_seconds: float | None
    memory_bytes: int | None
    peak_memory_bytes: int | None
    swap_bytes: int | None
    read_bytes: int | None
    write_bytes: int | None
    cpu_seconds_limit: float | None
    wall_seconds_limit: float | None
    cpus_limit: float | None
    memory_bytes_limit: int | None


class _Status(ctypes.Structure):
    """The beginning of struct bridle_status."""

    _fields_ = (
        ("id", ctypes.c_char * 64),
        ("restarts", ctypes.c_int64),
        ("seconds_left", ctypes.c_double),
        ("cpu_seconds_left", ctypes.c_double),
        ("wall_seconds_left", ctypes.c_double),
        ("stop_at", ctypes.c_double),
        ("stop_cause", ctypes.c_int64),
        ("cpu_seconds", ctypes.c_double),
        ("user_seconds", ctypes.c_double),
        ("system_seconds", ctypes.c_double),
        ("wall_seconds", ctypes.c_double),
        ("suspended_seconds", ctypes.c_double),
        ("memory_bytes", ctypes.c_int64),
        ("peak_memory_bytes", ctypes.c_int64),
        ("swap_bytes", ctypes.c_int64),
        ("memory_byte_seconds", ctypes.c_double),
        ("read_bytes", ctypes.c_int64),
        ("write_bytes", ctypes.c_int64),
        ("cpu_seconds_limit", ctypes.c_double),
        ("wall_seconds_limit", ctypes.c_double),
        ("grace_seconds", ctypes.c_double),
        ("cpus_limit", ctypes.c_double),
        ("memory_bytes_limit", ctypes.c_int64),
    )


def _checked(result: int) -> int:
    if result < 0:
        raise Error(-result, _library.bridle_strerror(result).decode())
    return result


def time_left() -> float:
    """Seconds until a time limit, a drain or a preemption stops the job, or math.inf."""
    seconds = ctypes.c_double()
    _checked(_library.bridle_time_left(ctypes.byref(seconds)))
    return seconds.value


def usage() -> Usage:
    """What the job has used so far. The agent looks at all its processes for this."""
    status = _Status()
    size = ctypes.c_size_t(ctypes.sizeof(status))
    _checked(_library.bridle_get_status(ctypes.byref(status), size))
    figures: dict[str, Any] = {}
    for field in dataclasses.fields(Usage)[1:]:
        value = getattr(status, field.name)
        is_absent = value in _NO_COUNT or not math.isfinite(value)
        figures[field.name] = None if is_absent else value
    return Usage(status.id.decode(), **figures)


def on_warning(
    callback: Callable[[str], object] | Callable[[], object],
    lead: float | datetime.timedelta | None = None,
    memory_percent: int = 0,
) -> None:
    """Calls back once, `lead` seconds before the job is stopped.

    With `memory_percent` it does so too if the job comes to hold that much of its --mem.
    A callback that has a parameter gets the cause: "time", "drain", "preemption" or
    "memory". Like a signal handler, it is set from the main thread and runs there,
    between any two lines. A later request replaces an earlier one.
    """
    seconds = lead.total_seconds() if isinstance(lead, datetime.timedelta) else lead
    if seconds is None and not memory_percent:
        raise ValueError("give lead, memory_percent or both")
    if isinstance(seconds, str) or not 0 <= (seconds or 0) < math.inf:
        raise ValueError(f"lead must be a number of seconds, and not {lead!r}")
    if not isinstance(memory_percent, int) or not 0 <= memory_percent <= 100:
        raise ValueError(
            f"memory_percent must be a whole number to 100, and not {memory_percent!r}"
        )
    when = (
        ctypes.c_double(_NO_LEAD if seconds is None else seconds),
        ctypes.c_int(memory_percent),
    )
    call: Callable[..., object] = callback
    takes_cause = bool(inspect.signature(callback).parameters)

    def handle(_signal: int, _frame: object) -> None:
        # The job must hear of it even if the agent cannot say why.
        due = max(_library.bridle_warning_due(*when), 0) or ord("t")
        call(_library.bridle_cause_name(due).decode()) if takes_cause else call()

    signal.signal(_WARNING_SIGNAL, handle)
    _checked(_library.bridle_warn_signal(_WARNING_SIGNAL, *when))


def checkpoint(vacate: bool = False) -> None:
    """Asks for a checkpoint, and with `vacate` for a stop. It returns before either."""
    _checked(_library.bridle_checkpoint(int(vacate)))


def checkpoint_done() -> None:
    """Says that a job with --checkpoint signal has saved itself."""
    _checked(_library.bridle_checkpoint_done())
