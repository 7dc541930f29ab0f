#!/bin/bash
exec python3 - <<'END'
import time, h5py, numpy
with h5py.File("series.h5", "w") as file:
    series = file.create_dataset("series", (0, 2000), maxshape=(None, 2000))
    for step in range(30):
        series.resize(step + 1, axis=0)
        series[step] = numpy.arange(2000) * step
        series[0] += 1
        file.flush()
        time.sleep(0.04)
with h5py.File("series.h5") as file:
    print(file["series"].shape, file["series"][:].sum(dtype="float64"))
END
