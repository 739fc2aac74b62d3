"""Results kept case by case, so that a long benchmark can run in pieces."""

import json
import math
import sys
import time
from pathlib import Path


class Journal:
    def __init__(self, path, seconds):
        self._path, self._deadline = path, time.monotonic() + seconds
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        lines = map(json.loads, path.read_text().splitlines())
        self._results = {tuple(case): result for case, result in lines}

    @staticmethod
    def add_options(parser):
        parser.add_argument(
            "--results", type=Path, default=Path("out/rigid"), help="delete it to start afresh"
        )
        parser.add_argument("--seconds", type=float, default=math.inf, help="pause after this long")

    def get(self, attempt, *case):
        """`attempt(*case)`, unless an earlier run has recorded it."""
        if case not in self._results:
            if time.monotonic() > self._deadline:
                sys.exit(f"Paused after {len(self._results)} cases; run again to go on.")
            self._results[case] = attempt(*case)
            with self._path.open("a") as file:
                print(json.dumps([case, self._results[case]]), file=file)
        return self._results[case]
