"""Public names that are imported on first use, so that a command loads only what it needs."""

import importlib
import sys
from collections.abc import Callable
from typing import Any


def on_first_use(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`. `homes` gives the names, between spaces, of each module."""
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        found = getattr(importlib.import_module(home_of[name], package), name)
        setattr(sys.modules[package], name, found)
        return found

    return find
