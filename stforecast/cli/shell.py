"""How the program meets its shell: errors, notices, signals and the process's own settings."""

import ctypes
import io
import signal
import sys
import warnings
from typing import Any, NoReturn

import click

from stforecast.errors import InputError, InputWarning, Terminated
from stforecast.host import uses_glibc

INTERRUPTED = 128 + 2
# glibc's M_MMAP_THRESHOLD and M_TRIM_THRESHOLD
MALLOC_SETTINGS = (-3, -1)


class Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
            sys.stdout.reconfigure(errors="backslashreplace")  # a name that the encoding lacks still prints
        before = signal.signal(signal.SIGTERM, _terminate)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", InputWarning)
                warnings.showwarning = _show
                return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from None
        except MemoryError:
            raise click.ClickException("Out of memory. Use a shorter period or fewer sensors.") from None
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        finally:
            signal.signal(signal.SIGTERM, before)


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def _show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    click.echo(f"{'Note' if issubclass(category, InputWarning) else 'Warning'}: {message}", err=True)


def keep_freed_memory() -> None:
    """Training frees and takes the same large blocks at every step. Left alone, glibc hands each back
    to the system, which then zeroes it again. Only a program may change this, never a library."""
    if uses_glibc():
        for setting in MALLOC_SETTINGS:
            ctypes.CDLL(None).mallopt(setting, 2**30)
