"""A state_dict as PyTorch gives it, in a model's names. runtime/weights.c does this for files."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from polc._errors import InvalidArgument

_WRAPPERS = ("_orig_mod", "module")  # From torch.compile and DistributedDataParallel.


def _unwrapped(name: str) -> str:
    *path, last = name.split(".")
    return ".".join([*(step for step in path if step not in _WRAPPERS), last])


def _optimizer_step(key: str, names: Collection[str]) -> str | None:
    """PyTorch counts an optimizer's steps beside each param, as in opt.actor.0.weight.step."""
    *path, last = key.split(".")
    owners = (".".join([*path[:length], last]) for length in range(len(path), -1, -1))
    has_moments = last == "step" and any(name.startswith(key.removesuffix(last)) for name in names)
    return next((owner for owner in owners if owner in names), None) if has_moments else None


def _module_prefix(keys: Collection[str], plain: Collection[str]) -> str:
    """A module's own state_dict lacks the module's name. It may be guessed if only one fits."""
    if not keys or any(key in plain for key in keys):
        return ""
    first = next(iter(keys))
    prefixes = [name.removesuffix(first) for name in plain if name.endswith(f".{first}")]
    fitting = [prefix for prefix in prefixes if all(prefix + key in plain for key in keys)]
    return fitting[0] if len(fitting) == 1 else ""


def rename_keys(state_dict: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """A key that stands for none of the names stays as it is."""
    plain = {_unwrapped(name): name for name in names}
    prefix = _module_prefix([_unwrapped(key) for key in state_dict], plain)
    renamed: dict[str, Any] = {}
    for key, value in state_dict.items():
        name = key if key in names else plain.get(prefix + _unwrapped(key))
        name = name or _optimizer_step(key, names) or key
        if name in renamed and not np.array_equal(renamed[name], value):
            raise InvalidArgument(f"'{key}' and another key are both state '{name}', but differ")
        renamed[name] = value
    return renamed


def whole_numbers(value: Any, dtype: np.dtype[Any]) -> Any:
    """PyTorch keeps Adam's step as a float. Anything else is left to be converted or refused."""
    if dtype.kind != "i" or getattr(value, "ndim", 0) != 0:
        return value
    number = value.item() if hasattr(value, "item") else value
    return int(number) if isinstance(number, float) and number.is_integer() else value
