"""How a contender is timed: its process stays warm, and trains for one round at each line of its input."""

import json
import sys
from collections.abc import Callable


def serve(version: str, one_round: Callable[[], float]) -> None:
    """`one_round` gives steps a second. The first is not counted, since it compiles."""
    answers, sys.stdout = sys.stdout, sys.stderr  # a library may print
    one_round()
    print(json.dumps(version), file=answers, flush=True)
    for _ in sys.stdin:
        print(json.dumps(one_round()), file=answers, flush=True)
