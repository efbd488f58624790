"""How much data is accepted. Every reader asks here before it allocates."""

from pathlib import Path

from stforecast.errors import InputError

GIB = 2**30
MAX_SENSORS = 100_000
MAX_STEPS = 10_000_000
MAX_UNPACKED = 256 * GIB
SMALL = 2**24  # bytes: not worth asking the system about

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


def check_memory(source: str, size: int, what: str) -> None:
    if size <= SMALL:
        return
    if size > MAX_UNPACKED:
        bound = f"the limit is {MAX_UNPACKED // GIB} GiB"
    elif size > (free := free_memory()):
        bound = f"{free / GIB:.1f} GiB of memory is free"
    else:
        return
    raise InputError(
        f"{source}: {what} would take {size / GIB:,.1f} GiB, and {bound}. "
        "Use a shorter period or fewer sensors."
    )


def check_sensors(source: str, sensors: int) -> None:
    if sensors > MAX_SENSORS:
        raise InputError(
            f"{source}: {sensors:,} sensors, and the limit is {MAX_SENSORS:,}. "
            "Check that time runs down the rows, or split the network."
        )


def check_shape(source: str, steps: int, sensors: int, channels: int = 1, itemsize: int = 4) -> None:
    check_sensors(source, sensors)
    if steps > MAX_STEPS:
        raise InputError(
            f"{source}: {steps:,} steps, and the limit is {MAX_STEPS:,}. "
            "Use a shorter period, or a longer interval with --resample."
        )
    check_memory(source, steps * sensors * channels * itemsize, f"{steps:,} steps of {sensors:,} sensors")
