"""Speed, as ratios within one run. `make bench` runs them all."""

import sys
from pathlib import Path

# The benchmarks start servers with the same harness as the tests.
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
