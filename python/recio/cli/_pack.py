import argparse
from typing import Any

from recio import tools
from recio.cli._run import report_packing


def add_to(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "pack",
        help="pack images into a dataset",
        description="Pack images into OUT.rec. By default each keeps its own bytes.",
        epilog="example: recio pack photos/ train.rec --shuffle",
    )
    parser.set_defaults(command=_pack)
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a folder of class folders, a flat folder, or a .lst")
    add("out", metavar="OUT.rec")
    add("--root", help="where a list's paths start (default: the list's folder)")
    add("--classes", metavar="FILE", help="reuse the numbering of this .rec or .classes.json")
    add("--resize", type=int, metavar="N", help="scale the shorter side to N pixels")
    add("--center-crop", action="store_true", help="crop to the middle square")
    add("--encoding", metavar="{jpg,png}", help="re-encode every image in this format")
    add(
        "--quality", type=int, metavar="N", help="re-encode as JPEG of quality N, or PNG of level N"
    )
    add("--shuffle", action="store_true", help="store the images in a random order")
    add("--seed", type=int, default=0, metavar="N", help="the seed of that order (default: 0)")
    add("--shards", type=int, default=1, metavar="N", help="write N files, OUT-00000-of-0000N.rec")
    add("--threads", type=int, metavar="N", help="default: all cores")
    add("--ray", action="store_true", help="read and re-encode on a running Ray cluster")
    add("--skip-bad", action="store_true", help="list bad files and go on, instead of failing")
    add("--force", action="store_true", help="replace existing output")


def _pack(**options: Any) -> None:
    report_packing("recio", tools.pack(**options))
