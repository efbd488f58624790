"""The whole default command against another version's, side by side, each on one thread.

python benchmarks/whole_run.py OTHER_CHECKOUT [--files NAME...]
"""

import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import FILES, MUENSTER, run

# The first release has no history or holidays, and does best a day ahead with a window of a day.
THEIRS = {**FILES, "muenster": [*MUENSTER, "--window", 24]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--files", nargs="+", choices=FILES, default=["week", "muenster"])
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    for file in arguments.files:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            # `python -m` takes the package from the folder that it starts in.
            pending = pool.submit(run, "train", *THEIRS[file], "--out", f"{folder}/a", cwd=arguments.other)
            ours = run("train", *FILES[file], "--out", f"{folder}/b", cwd=Path(__file__).parents[1])
            theirs = pending.result()
        print(
            f"{file:12}{ours.processor_seconds:5.0f} s of processor time and {ours.gigabytes:.2f} GB, "
            f"against {theirs.processor_seconds:.0f} s and {theirs.gigabytes:.2f} GB: "
            f"{ours.processor_seconds / theirs.processor_seconds:.2f}x"
        )


if __name__ == "__main__":
    main()
