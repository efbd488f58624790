"""Whether torchrun or SLURM started this process as one of several. Light, so that any command may ask."""

import os
import re
from typing import NamedTuple

from stforecast.errors import InputError

SLURM_TASKS = "SLURM_STEP_NUM_TASKS"  # srun alone sets it; a batch script has SLURM_NTASKS too
FIRST_PORT, PORTS = 15_000, 10_000  # below those that Linux hands out


class Launch(NamedTuple):
    launcher: str
    rank: int
    size: int
    node: int

    def address(self) -> tuple[str, int]:
        """Where the processes meet."""
        if self.launcher == "torchrun":
            return os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        host = os.environ.get("MASTER_ADDR") or first_node(os.environ["SLURM_STEP_NODELIST"])
        step = 100 * int(os.environ["SLURM_JOB_ID"]) + int(os.environ.get("SLURM_STEP_ID", 0))
        return host, int(os.environ.get("MASTER_PORT") or FIRST_PORT + step % (PORTS - 1))

    def to_work_apart(self) -> str:
        if self.launcher == "torchrun":
            return "start it without torchrun"
        return f"give srun one task, or put `env -u {SLURM_TASKS}` before the command"


def first_node(node_list: str) -> str:
    """Of a SLURM host list: `r[1-2]n[3,5],gpu7` gives r1n3. Lightning's own rule fails on two brackets."""
    first_of_each_range = re.sub(r"\[([^],-]*)[^]]*\]", r"\1", node_list)
    return first_of_each_range.replace(",", " ").split()[0]


def find_launch() -> Launch | None:
    if "TORCHELASTIC_RUN_ID" in os.environ:  # first, since srun may have started torchrun
        launcher, names = "torchrun", ("RANK", "WORLD_SIZE", "GROUP_RANK")
    elif SLURM_TASKS in os.environ and not _in_sruns_terminal():
        launcher, names = "srun", ("SLURM_PROCID", SLURM_TASKS, "SLURM_NODEID")
    else:
        return None
    launch = Launch(launcher, *(int(os.environ.get(name, 0)) for name in names))
    return launch if launch.size > 1 else None


def _in_sruns_terminal() -> bool:
    """With `srun --pty`, the first task alone runs what is typed."""
    return "SLURM_PTY_PORT" in os.environ and os.isatty(0)


def is_first() -> bool:
    """Whether this process speaks for its launch, as one that is alone does."""
    return (launch := find_launch()) is None or launch.rank == 0


def refuse_launch(command: str) -> None:
    if launch := find_launch():
        raise InputError(
            f"{launch.launcher} started {launch.size} processes, and only train and update share their work "
            f"among them. To run {command}, {launch.to_work_apart()}."
        )
