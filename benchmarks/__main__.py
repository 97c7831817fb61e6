"""`python -m benchmarks [NAME...]`: run benchmarks, and rewrite their tables in the docs."""

import argparse
import importlib

NAMES = (
    "speed",
    "scaling",
    "scores",
    "shapes",
    "off_policy",
    "defaults",
    "exploration",
    "auto_lam",
    "doctor",
    "audit",
    "folklore",
    "battery",
    "tune",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all by default")
names = parser.parse_args().names or NAMES
if unknown := set(names) - set(NAMES):
    parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(NAMES)}")
for name in names:
    importlib.import_module(f"benchmarks.{name}").main()
