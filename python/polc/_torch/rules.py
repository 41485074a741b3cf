"""All the rules. Importing a module of them registers them."""

from polc._torch import (  # noqa: F401
    rules_images,
    rules_index,
    rules_layers,
    rules_math,
    rules_random,
    rules_reduce,
    rules_shape,
)
from polc._torch.rule import RULES

__all__ = ["RULES"]
