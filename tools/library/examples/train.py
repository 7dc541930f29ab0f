"""A training loop that saves itself 30 seconds before it would be stopped.

Run the same command again, and it goes on from there:

    bridle run --wall-time 35s -- python3 train.py [STEPS]
"""

import json
import os
import random
import sys
from pathlib import Path

import bridle

SAVED = Path("model.json")


def take_step(weight: float, step: int) -> float:
    """Fits y = 3x by gradient descent, on a batch that depends only on the step."""
    batch = random.Random(step)
    inputs = [batch.uniform(-1, 1) for _ in range(10_000)]
    return weight - 0.01 * sum((weight - 3) * x * x for x in inputs) / len(inputs)


def save(weight: float, step: int) -> None:
    """By a rename, so that a stop in the middle leaves the last save whole."""
    draft = SAVED.with_suffix(".new")
    draft.write_text(json.dumps([weight, step]))
    draft.replace(SAVED)


def main(steps: int) -> int:
    # The callback may come in the middle of a step, so it only takes a note.
    warnings: list[str] = []
    bridle.on_warning(warnings.append, lead=30, memory_percent=90)

    weight, first = json.loads(SAVED.read_text()) if SAVED.exists() else (0.0, 0)
    print(f"starting at step {first}")
    for step in range(first, steps):
        weight = take_step(weight, step)
        if warnings:
            save(weight, step + 1)
            print(f"warned of: {warnings[0]}")
            print(f"saved with {bridle.time_left():.0f} s left")
            return os.EX_TEMPFAIL
    print(f"done: the weight is {weight}")
    return os.EX_OK


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000))
