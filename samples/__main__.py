"""Make the real data files that the benchmarks, findings and tests read, from their public sources.

    python -m samples metr-la muenster
    python -m samples all

Without a name, it lists the samples and their files.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from samples.registry import SAMPLES
from samples.source import Sample, samples_folder, sources_folder
from stforecast.errors import InputError
from stforecast.io.writing import PARTIAL, writable


def is_made(sample: Sample) -> bool:
    return all((samples_folder() / file).is_file() for file in sample.files)


def make(sample: Sample) -> None:
    """The files are written aside and then moved, so that a stop never leaves half of one in its place."""
    folder = samples_folder()
    with writable(folder):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=PARTIAL, dir=folder)
    with scratch:
        draft = Path(scratch.name)
        for file in sample.files:
            (draft / file).parent.mkdir(parents=True, exist_ok=True)
        sample.make(draft)
        for file in sample.files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (draft / file).replace(folder / file)


def explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.errno:  # such as a full disk
        return f"{error}."
    return (
        f"{type(error).__name__}: {error}. One of its files in {sources_folder()} may be damaged. "
        "Delete it, and it will be downloaded again."
    )


def make_each(names: list[str]) -> list[str]:
    """Goes on after a failure, and returns the names that failed."""
    failed = []
    for name in names:
        if is_made(SAMPLES[name]):
            print(f"{name}: already in {samples_folder()}", flush=True)
            continue
        print(f"{name}: making it in {samples_folder()}", flush=True)
        try:
            make(SAMPLES[name])
        except Exception as error:
            print(f"{name} was not made. {explain(error)}", file=sys.stderr, flush=True)
            failed.append(name)
    return failed


def list_samples() -> None:
    for name, sample in SAMPLES.items():
        print(f"{name} (made)" if is_made(sample) else name)
        for file in sample.files:
            print(f"    {samples_folder() / file}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m samples", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a sample's name, or all")
    names = parser.parse_args(arguments).names
    for name in names:
        if name not in (*SAMPLES, "all"):
            parser.error(f"{name}: no such sample. There are {', '.join(SAMPLES)}.")
    if not names:
        list_samples()
    elif failed := make_each(list(SAMPLES) if "all" in names else names):
        sys.exit(f"To try again: python -m samples {' '.join(failed)}")


if __name__ == "__main__":
    main()
