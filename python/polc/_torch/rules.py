"""All the rules. Importing a module of them registers them."""

from polc._torch import rules_layers, rules_math, rules_shape
from polc._torch.rule import RULES

__all__ = ["RULES", "rules_layers", "rules_math", "rules_shape"]
