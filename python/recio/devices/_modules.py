"""Moves a `torch.nn.Module` in place."""

import sys
from collections.abc import Callable
from typing import Any

from recio.arrays._leaves import is_onednn, spec_of
from recio.devices import _intel64


def is_module(leaf: Any) -> bool:
    return "torch" in sys.modules and isinstance(leaf, sys.modules["torch"].nn.Module)


def check_for_intel64(module: Any) -> None:
    for name, part in module.named_modules():
        if isinstance(part, sys.modules["torch"].nn.RNNBase):
            raise TypeError(f"{name or 'it'} is a recurrent layer, whose weights must stay plain")
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        try:
            spec_of(tensor)
            if tensor.is_leaf and tensor.grad is not None:
                spec_of(tensor.grad)
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None


def move(module: Any, device: str) -> Any:
    if device == "intel64":
        _change_layout(module.to("cpu"), _to_onednn)
        return module
    _change_layout(module, lambda tensor: tensor.to_dense() if is_onednn(tensor) else tensor)
    return module.to(device)


def _to_onednn(tensor: Any) -> Any:
    return tensor.to_mkldnn() if _intel64.fits(tensor) and not is_onednn(tensor) else tensor


def _change_layout(module: Any, change: Callable[[Any], Any]) -> None:
    """torch's own conversion makes new parameters here, which ties and optimizers would miss."""
    torch = sys.modules["torch"]
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            if (changed := change(parameter)) is not parameter:
                _swap(torch, name, parameter, changed, change)
        buffers = {id(buffer): (buffer, change(buffer)) for buffer in module.buffers()}
    for part in module.modules():
        for name, buffer in list(part.named_buffers(recurse=False, remove_duplicate=False)):
            setattr(part, name, buffers[id(buffer)][1])


def _swap(torch: Any, name: str, parameter: Any, data: Any, change: Callable[[Any], Any]) -> None:
    new = torch.nn.Parameter(data, parameter.requires_grad)
    new.grad = None if parameter.grad is None else change(parameter.grad)
    # Swapping trades these too.
    new.__class__, new.__dict__ = type(parameter), parameter.__dict__
    try:
        torch.utils.swap_tensors(parameter, new)
    except RuntimeError as error:
        advice = "Drop the outputs and views that refer to it, and move the module again"
        raise RuntimeError(f"the parameter {name!r} is in use. {advice}") from error
    # Setting them ties the hooks to the new data. Otherwise they would never fire again.
    for kind in ("_backward_hooks", "_post_accumulate_grad_hooks"):
        if (hooks := getattr(parameter, kind)) is not None:
            setattr(parameter, kind, hooks)
