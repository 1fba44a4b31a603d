"""Optional packages, imported on use."""

import importlib
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        hint = f'In recio\'s source folder, run: pip install ".[{extra}]"'
        message = f"{purpose} needs {module}, from the extra `{extra}`. {hint}"
        raise ModuleNotFoundError(message, name=module) from error
