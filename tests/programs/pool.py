"""A pool of workers, started by the method that is the argument, beside the other things that Python deletes at once."""

import multiprocessing
import sys
import tempfile
import time
from multiprocessing import shared_memory


def square(number: int) -> int:
    time.sleep(0.04)
    return number * number


def main() -> None:
    context = multiprocessing.get_context(sys.argv[1])
    shared = shared_memory.SharedMemory(create=True, size=64)
    with context.Pool(2) as pool, tempfile.TemporaryFile() as spool:
        for index, result in enumerate(pool.imap(square, range(60))):
            spool.write(b"%d " % result)
            spool.flush()
            shared.buf[index] += result % 251
        spool.seek(0)
        print(spool.read(), bytes(shared.buf).hex())
    shared.close()
    shared.unlink()


if __name__ == "__main__":
    main()
