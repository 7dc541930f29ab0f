"""Works until Bridle warns of a stop 30 seconds ahead, or of memory at 90% of its limit.

bridle run --wall-time 35s -- python3 wait.py [PATH/libbridle.so]
"""

import ctypes
import select
import sys

bridle = ctypes.CDLL(sys.argv[1] if len(sys.argv) > 1 else "libbridle.so.1")
bridle.bridle_warn_descriptor.argtypes = [ctypes.c_double, ctypes.c_int]
bridle.bridle_cause_name.restype = ctypes.c_char_p
bridle.bridle_strerror.restype = ctypes.c_char_p


def checked(result: int) -> int:
    if result < 0:
        sys.exit(bridle.bridle_strerror(result).decode())
    return result


def seconds_left() -> float:
    seconds = ctypes.c_double()
    checked(bridle.bridle_time_left(ctypes.byref(seconds)))
    return seconds.value


def main() -> None:
    warning = checked(bridle.bridle_warn_descriptor(30, 90))
    while not select.select([warning], [], [], 0.1)[0]:
        pass  # One step of the work goes here.
    cause = checked(bridle.bridle_read_cause(warning))
    print("warned of:", bridle.bridle_cause_name(cause).decode())
    print(f"saving with {seconds_left():.0f} s left")


if __name__ == "__main__":
    main()
