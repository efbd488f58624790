"""How much data is accepted. Every reader asks here before it allocates."""

from pathlib import Path

from stforecast.errors import InputError

GIB = 2**30
MAX_SENSORS = 100_000
MAX_STEPS = 10_000_000
MOST_STEPS = 2016  # in a window or a horizon: a week of 5-minute readings
MAX_UNPACKED = 256 * GIB
MAX_RATIO = 200  # of unpacked to packed size
ANY_RATIO = 2**28  # bytes: so few may unpack at any ratio
LARGE = 10**9  # bytes as float32: from this size on, data is read in pieces and kept on disk
PIECE_CELLS, PIECE_ROWS = 2**23, 2**20  # a piece has at most so many
SMALL = 2**24  # bytes: not worth asking the system about
TAKE_LESS = "Use a shorter period or fewer sensors."

# Inside a container the machine's free memory overstates what a process may take.
CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def free_memory() -> int:
    """Bytes that this process can still take."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    for file in CGROUP_LIMITS:
        if file.is_file() and (limit := file.read_text().strip()).isdigit():
            room.append(int(limit) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(cap - used.vms)
    return max(min(room), 0)


def piece_rows(columns: int) -> int:
    return min(max(PIECE_CELLS // max(columns, 1), 1), PIECE_ROWS)


def check_memory(size: int, what: str, remedy: str = TAKE_LESS) -> None:
    """Refuse `what`, which starts with the file's name if it has one, unless `size` bytes are free."""
    check_size(size, what, remedy)
    if size > SMALL and size > (free := free_memory()):
        raise _too_large(size, what, f"{free / GIB:.1f} GiB of memory is free. {remedy}")


def check_size(size: int, what: str, remedy: str = TAKE_LESS) -> None:
    """The same for what may stay on disk."""
    if size > MAX_UNPACKED:
        raise _too_large(size, what, f"the limit is {MAX_UNPACKED // GIB} GiB. {remedy}")


def _too_large(size: int, what: str, bound: str) -> InputError:
    return InputError(f"{what} would take {size / GIB:,.1f} GiB, and {bound}")


def check_unpacked(source: str, packed: int, unpacked: int) -> None:
    if unpacked > min(max(MAX_RATIO * packed, ANY_RATIO), MAX_UNPACKED):
        raise InputError(
            f"{source}: it unpacks to more than {MAX_RATIO} times its size, or to more than "
            f"{MAX_UNPACKED // GIB} GiB. If you trust it, save it without compression."
        )


def check_sensors(source: str, sensors: int) -> None:
    if sensors > MAX_SENSORS:
        raise InputError(
            f"{source}: {sensors:,} sensors, and the limit is {MAX_SENSORS:,}. "
            "Check that time runs down the rows, or split the network."
        )


def check_shape(source: str, steps: int, sensors: int, channels: int = 1, in_memory: bool = True) -> None:
    check_sensors(source, sensors)
    if steps > MAX_STEPS:
        raise InputError(
            f"{source}: {steps:,} steps, and the limit is {MAX_STEPS:,}. "
            "Use a shorter period, or a longer interval with --resample."
        )
    check = check_memory if in_memory else check_size
    check(4 * steps * sensors * channels, f"{source}: {steps:,} steps of {sensors:,} sensors")
