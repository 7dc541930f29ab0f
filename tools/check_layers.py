#!/usr/bin/env python3
"""Fails, and names the includes, if folders of source files include each other in a cycle."""

import graphlib
import itertools
import re
import sys
from collections import defaultdict
from pathlib import Path

INCLUDE = re.compile(r'^#include "(.+/.+)"', re.MULTILINE)


def main(sources: list[Path]) -> int:
    # For each folder, the folders that it includes, each with one example.
    uses: dict[Path, dict[Path, str]] = defaultdict(dict)
    for source in sources:
        for header in map(Path, INCLUDE.findall(source.read_text())):
            if header.parent != source.parent:
                uses[source.parent][header.parent] = f"{source} includes {header}"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        print("These folders include each other:")
        for lower, higher in itertools.pairwise(error.args[1]):
            print(f"  {uses[higher][lower]}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]]))
