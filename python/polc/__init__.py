"""polc compiles reinforcement-learning policies and losses ahead of time.

model = polc.compile("sac.ir", defines={"OBS": 3, "ACT": 1})
action = model.act(obs).action
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, Unpack

from polc._command import get_include
from polc._compiler import Options, compile
from polc._entry import Entry, TensorInfo
from polc._errors import (
    AssertionFailed,
    Cancelled,
    CompileError,
    Error,
    FileError,
    IndexOutOfRange,
    InvalidArgument,
    NotFinite,
    UnsupportedOperation,
)
from polc._model import Model, load
from polc._native import version as __version__

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from polc._jit.function import Jitted
    from polc._torch.model import ImportedModel

P = ParamSpec("P")
R = TypeVar("R")

__all__ = [
    "AssertionFailed",
    "Cancelled",
    "CompileError",
    "Entry",
    "Error",
    "FileError",
    "IndexOutOfRange",
    "InvalidArgument",
    "Model",
    "NotFinite",
    "TensorInfo",
    "UnsupportedOperation",
    "__version__",
    "compile",
    "from_torch",
    "get_include",
    "jit",
    "load",
]


def from_torch(
    module: Callable[..., Any] | Mapping[str, Callable[..., Any]],
    example_inputs: Any,
    *,
    name: str = "net",
    **options: Unpack[Options],
) -> ImportedModel:
    """Translates a module, a method or a function into source, compiles that, and gives it the
    weights.

    `example_inputs` is a tensor, a tuple of arguments or a dict of keywords, and gives the entry
    `forward` its shapes. A dict of functions, with a dict of examples, gives an entry for each key,
    over one set of weights. The source declares the module as `name`.
    """
    from polc._torch.model import import_model  # Only this needs PyTorch.

    return import_model(module, example_inputs, name, options)


def jit(function: Callable[P, R], **options: Unpack[Options]) -> Jitted[P, R]:
    """Compiles a PyTorch function at its first call, with its backward pass and optimizer steps.

    The result means what `function` means, or raises an Error with the line and the fix. The
    options are `compile`'s, but for the device and the seed, which are PyTorch's.
    """
    from polc._jit.function import Jitted  # Only this needs PyTorch.

    return Jitted(function, options)
