"""Leaving the calling program as it was found, though the libraries that we import and call do not."""

import ctypes
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Variables that torch, Lightning and their own libraries set. Any other is the host's to change meanwhile.
LIBRARY_VARIABLES = ("PYTORCH_", "TORCH", "TRITON_", "CUDA_", "CUBLAS_", "KMP_", "USE_LIBUV")

_lock = threading.RLock()
_undo = ExitStack()
_calls = 0  # under way, in all threads


@contextmanager
def left_as_found() -> Iterator[None]:
    """When the last call under way ends, warning filters, log levels and the environment are put back.

    If each call did that for itself, one that began during another would restore the other's changes.
    """
    global _calls
    with _lock:
        if not _calls:
            _undo.enter_context(warnings.catch_warnings())
            _undo.callback(_restore_variables, _library_variables())
        _calls += 1
    try:
        yield
    finally:
        with _lock:
            _calls -= 1
            if not _calls:
                _undo.close()


@contextmanager
def libraries_hushed(*packages: str) -> Iterator[None]:
    """Inside, these packages log only errors and give no warnings: their tips are not for our users."""
    with left_as_found():
        with _lock:
            warnings.filterwarnings("ignore", module=rf"({'|'.join(packages)})\b")
            for name in {*packages, *logging.root.manager.loggerDict}:
                if name.partition(".")[0] in packages:
                    logger = logging.getLogger(name)
                    _undo.callback(logger.setLevel, logger.level)
                    logger.setLevel(logging.ERROR)
        yield


def uses_glibc() -> bool:
    return sys.platform == "linux" and "CS_GNU_LIBC_VERSION" in os.confstr_names


def return_freed_memory() -> None:
    """Between stages of work. One's large blocks seldom fit the gaps of another's, so their peaks add up."""
    if uses_glibc():
        ctypes.CDLL(None).malloc_trim(0)


def _library_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(LIBRARY_VARIABLES)}


def _restore_variables(before: dict[str, str]) -> None:
    for name in _library_variables().keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)
