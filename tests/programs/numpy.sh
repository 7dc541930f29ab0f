#!/bin/bash
exec python3 - <<'END'
import time, numpy
mapped = numpy.memmap("array", dtype="int64", mode="w+", shape=(200_000,))
numpy.save("state.npy", numpy.arange(1000))
for step in range(30):
    mapped += numpy.random.default_rng(step).integers(0, 100, mapped.size)
    numpy.save("state.npy", numpy.load("state.npy") + step)
    time.sleep(0.04)
print(mapped.sum(), numpy.load("state.npy").sum())
END
