"""The whole default command on the METR-LA week, in plain epochs, timed before and after it."""

import tempfile
import warnings

from common import FILES, median_seconds, run
from steps import plain_step


def main() -> None:
    warnings.simplefilter("ignore")
    step, steps = plain_step()
    before = median_seconds({"plain": step}, 5)["plain"]
    with tempfile.TemporaryDirectory() as folder:
        week = run("train", *FILES["week"], "--out", f"{folder}/week")
        epoch = steps * (before + median_seconds({"plain": step}, 5)["plain"]) / 2
        print(f"plain epoch  {epoch:4.0f} s")
        print(
            f"week         {week.seconds:4.0f} s  {week.gigabytes:.2f} GB  {week.seconds / epoch:.2f} epochs"
        )


if __name__ == "__main__":
    main()
