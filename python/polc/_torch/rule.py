"""How a rule gets its arguments.

A rule is a function from an ATen operation's arguments, by their names in its schema, to an
expression or a list of them. The first is called `x`. It may also ask for `result`, PyTorch's
example of what comes out, and for `members`. An argument that it does not take must have its
default value, so no option is ever ignored.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from polc._torch.expression import Expr, lib, with_rank

Function = TypeVar("Function", bound=Callable[..., Any])

# These change no value. Rules take the type from `result`.
_IMMATERIAL = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
_IMMATERIAL |= {"implicit", "sparse_grad", "sparse", "half_to_float", "cudnn_enable", "stable"}


class Unsupported(Exception):
    """Its text, if any, follows the operation's name: "with ceil_mode=True"."""


@dataclass
class Rule:
    function: Callable[..., Any]
    needs_axis: bool = False  # PyTorch lets a scalar stand for a vector of one, and polc does not.

    def apply(self, schema: Any, arguments: Any, keywords: Any, result: Any, members: Any) -> Any:
        parameters = inspect.signature(self.function).parameters
        offered = {"result": result, "members": members}
        for position, declared in enumerate(schema.arguments):
            default = declared.default_value if declared.has_default_value() else None
            is_positional = position < len(arguments)
            value = arguments[position] if is_positional else keywords.get(declared.name, default)
            name = "x" if position == 0 else declared.name.replace("from", "start")
            is_default = not isinstance(value, Expr) and value == default
            if name not in parameters and name not in _IMMATERIAL and not is_default:
                raise Unsupported(f"with the argument {declared.name}")
            offered[name] = value
        given = {name: offered[name] for name in parameters if name in offered}
        if not self.needs_axis or given["x"].ndim:
            return self.function(**given)
        vectors = {name: with_rank(x, 1) for name, x in given.items() if isinstance(x, Expr)}
        value = self.function(**given | vectors)
        if isinstance(value, list):
            return [lib.reshape(each, []) for each in value]
        return lib.reshape(value, list(result.shape))


RULES: dict[str, Rule] = {}


def rule(*names: str, needs_axis: bool = False) -> Callable[[Function], Function]:
    """Registers a function for these operations, with all their overloads."""

    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(names, Rule(function, needs_axis)))
        return function

    return register
