"""The commands that check and mend a file."""

from collections.abc import Iterator
from typing import Any

from recio import tools
from recio.cli._command import Commands, add_command, counted, report


def add_to(commands: Commands) -> None:
    add = add_command(commands, _verify, "find every problem", "recio verify train.rec --decode")
    add("path", metavar="FILE.rec")
    add("--decode", action="store_true", help="decode every image too")

    add = add_command(commands, _index, "build the .idx and the checksums", "recio index train.rec")
    add("path", metavar="FILE.rec")
    add("--no-checksums", dest="checksums", action="store_false", help="build only the .idx")
    add("--force", action="store_true", help="replace an existing .idx")
    add("--accept-changed", action="store_true", help="certify data that differs from the .recx")


def _verify(as_json: bool, **options: Any) -> int:
    """Check the frames, the index and the checksums. The status is 1 if there are problems."""
    result = tools.verify(**options)
    report(result, as_json, _verdict(result))
    return 0 if result else 1


def _verdict(result: tools.VerifyResult) -> Iterator[str]:
    for problem in result.problems:
        more = f" ({problem.records:,} records in a row)" if problem.records > 1 else ""
        yield problem.message + more
    found = counted(len(result.problems), "problem") if result.problems else "no problems"
    decoded = f", {counted(result.decoded, 'image')} decoded" if result.decoded else ""
    yield f"{result.path}: {found}; {counted(result.records, 'record')} found{decoded}"


def _index(as_json: bool, **options: Any) -> None:
    """Build a missing .idx, and a .recx with checksums and entry points. The .rec is only read."""
    result = tools.index(**options)
    points = f", {result.entry_points:,} with entry points" if result.entry_points else ""
    written = " and ".join(result.written) or "nothing"
    report(result, as_json, [f"Wrote {written}: {counted(result.records, 'record')}{points}"])
