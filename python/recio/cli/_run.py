"""What every command does around its job: one-line errors, exit statuses and safe output."""

import io
import os
import re
import sys
from collections.abc import Callable

from recio import CorruptionError, tools


def printable(text: object) -> str:
    """File names may hold terminal escapes, line ends and bytes that are not text."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda c: ascii(c[0])[1:-1], str(text))


def say(program: str, message: object) -> None:
    print(f"{program}: {printable(message)}", file=sys.stderr)


def report_packing(program: str, result: "tools.PackResult") -> None:
    for bad in result.skipped:
        say(program, f"skipped {bad.path}: {bad.cause}")
    for note in result.notes:
        say(program, note)
    classes = f" of {len(result.classes)} classes" if result.classes else ""
    skipped = f", and skipped {len(result.skipped)}" if result.skipped else ""
    target = ", ".join(result.paths) if len(result.paths) < 4 else f"{len(result.paths)} files"
    print(printable(f"Packed {result.records} images{classes} into {target}{skipped}"))


def run(program: str, job: Callable[[], int | None]) -> int:
    """The exit status of `job`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = job() or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # Python flushes again at exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        say(program, f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError as error:
        say(program, f"out of memory. {error}".strip())
    except (CorruptionError, ModuleNotFoundError, ValueError) as error:
        say(program, error)
    return 1
