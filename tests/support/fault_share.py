"""How much of each fault test runs. `make faults` runs all of it, and `make test` a seeded part."""

import math
import os
import random
from collections.abc import Sequence

SHARE = float(os.environ.get("BLOBD_FAULT_SHARE", "0.003"))
SEED = os.environ.get("BLOBD_FAULT_SEED", "0")


def seeded(name: str) -> random.Random:
    return random.Random(f"{SEED} {name}")


def share_of(cases: Sequence, name: str, at_least: int = 1) -> list:
    count = min(len(cases), max(at_least, math.ceil(SHARE * len(cases))))
    return [cases[i] for i in sorted(seeded(name).sample(range(len(cases)), count))]
