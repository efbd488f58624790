"""A training step of our model against the plain model's of that size, and the cost of each attention option.

The allocator keeps freed memory for every model here, the plain one included.
"""

import warnings

from common import median_seconds
from steps import PLAIN_SIZE, our_step, plain_step

from stforecast.cli.shell import keep_freed_memory
from stforecast.training.plan import has_bf16

OPTIONS = {
    "sdpa": {},
    **{name: {"attention": name} for name in ("clock", "clock-causal")},
    **{name: {"diagonal": name} for name in ("mask", "dropout", "penalty")},
}


def main() -> None:
    warnings.simplefilter("ignore")
    keep_freed_memory()
    works = {"plain": plain_step()[0]}
    for precision in ["float32", "bf16"][: 1 + has_bf16("cpu")]:
        for compile in "auto", False:
            step, plan = our_step(PLAIN_SIZE, {"train.precision": precision, "train.compile": compile})
            works[f"{precision}, {'compiled' if plan.compile else 'not compiled'}"] = step
    seconds = median_seconds(works, 7)
    for name, each in seconds.items():
        print(f"{name:24}{each:7.3f} s {seconds['plain'] / each:5.1f}x faster")

    print("\nThe default recipe")
    seconds = median_seconds({name: our_step(option)[0] for name, option in OPTIONS.items()}, 60)
    for name, each in seconds.items():
        print(f"{name:24}{each:7.3f} s {each / seconds['sdpa']:5.2f}x")


if __name__ == "__main__":
    main()
