import argparse
from typing import Any

from recio import tools
from recio.cli._run import printable


def add_to(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "convert",
        help="move named arrays between stores",
        description="Copy named arrays between .rec, .h5, .hdf5, .npz and .safetensors files.",
        epilog="example: recio convert model.npz model.rec",
    )
    parser.set_defaults(command=_convert)
    add = parser.add_argument
    add("source", metavar="IN")
    add("out", metavar="OUT")
    add(
        "--compression",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="CODEC",
        help="zstd for .rec, gzip for HDF5, deflate for .npz, or a level (default: none)",
    )
    add("--force", action="store_true", help="replace existing output")


def _convert(**options: Any) -> None:
    print(printable(f"Copied {tools.convert(**options)} entries into {options['out']}"))
