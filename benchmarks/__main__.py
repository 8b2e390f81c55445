"""Run every benchmark, or the named ones: `python -m benchmarks [--quick] [NAME ...]`."""

import pkgutil
import subprocess
import sys

import benchmarks

# The soak is a test of endurance, and has its own make target.
_NOT_BENCHMARKS = {"__main__", "report", "soak"}


def main() -> int:
    flags = [word for word in sys.argv[1:] if word.startswith("-")]
    names = [word for word in sys.argv[1:] if word not in flags] or sorted(
        {module.name for module in pkgutil.iter_modules(benchmarks.__path__)} - _NOT_BENCHMARKS
    )
    runs = [subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *flags]) for name in names]
    return max(run.returncode != 0 for run in runs)


sys.exit(main())
