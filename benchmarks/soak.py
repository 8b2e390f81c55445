"""Readers and writers on three apps while workers and the supervisor are killed, stopped,
upgraded and backed up, and their bucket comes and goes. Then a new host recovers them.
Exits 1 on a lost write, a failed request, damage or a leak."""

import argparse
import random
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.report import figure, heading
from support.s3 import serving_s3
from support.soak import soak
from support.soak.gauges import MAX_WAL_BYTES, MIB

PACE_SECONDS = 0.03


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="default: 300")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: random")
    parser.add_argument(
        "--quick", dest="seconds", action="store_const", const=0, help="each fault once"
    )
    arguments = parser.parse_args()
    folder = tempfile.mkdtemp(prefix="pcx-soak-")
    heading(f"Soak, seed {arguments.seed}, in {folder}")
    with serving_s3(Path(folder)) as server:
        outcome = soak(
            folder,
            server.new_bucket(),
            seed=arguments.seed,
            seconds=arguments.seconds,
            pace=PACE_SECONDS,
            say=lambda text: print(text, flush=True),
        )
    heading(f"After {outcome.faults.total()} faults")
    print(", ".join(f"{count} {kind}" for kind, count in outcome.requests.items()))
    for process, unit, first, last, allowed in outcome.growth:
        detail = f"{first:.0f} to {last:.0f}"
        figure(f"Growth of {process}, {unit}", last - first, "", at_most=allowed, detail=detail)
    figure("Largest WAL", outcome.largest_wal / MIB, "MiB", at_most=MAX_WAL_BYTES / MIB)
    if outcome.problems:
        print("", *outcome.problems, f"The deployment is kept in {folder}", sep="\n")
        return 1
    print("\nEvery acknowledged write is there once, here and recovered. No database is damaged.")
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
