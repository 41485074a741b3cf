"""Prints a graph of expressions as statements, with names where they are needed or help to read."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from polc._torch.expression import ATOM, Expr

RESERVED = frozenset(
    ["_", "if", "else", "elif", "for", "in", "return", "and", "or", "not", "is"]
    + [word for value in ("True", "False", "None") for word in (value, value.lower())]
)
LONGEST_OPERAND = 48


@dataclass
class Namespace:
    taken: set[str] = field(default_factory=set)

    def claim(self, wanted: str) -> str:
        """An identifier as close to `wanted` as is free."""
        stem = name = re.sub(r"^(?=\d|$)", "n", re.sub(r"\W", "_", wanted, flags=re.ASCII))
        number = 1
        while name in self.taken or name in RESERVED:
            number += 1
            name = f"{stem}{'_' if stem[-1].isdigit() else ''}{number}"
        self.taken.add(name)
        return name


def _parts(value: Expr) -> list[Expr]:
    return [value.whole] if value.whole else [operand for operand, _ in value.operands]


def in_order(roots: Sequence[Expr]) -> Iterator[Expr]:
    """Each expression once, after its operands. Networks are too deep for recursion."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        value, is_ready = stack.pop()
        if is_ready:
            yield value
        elif value not in seen:
            seen.add(value)
            stack.append((value, True))
            stack += [(part, False) for part in reversed(_parts(value))]


class Printer:
    """`aliases` gets a new name for each function that one of the `visible` names hides."""

    def __init__(
        self, roots: Sequence[Expr], visible: Collection[str], names_values: bool = True
    ) -> None:
        self._names_values = names_values
        self.lines: list[str] = []
        self.places: list[str] = []  # The Python behind each line.
        self._order = list(in_order(roots))
        self._uses = Counter([*roots, *(part for each in self._order for part in _parts(each))])
        self._texts: dict[Expr, str] = {}
        self._named: set[Expr] = set()
        self._has_module_call: set[Expr] = set()
        self.functions = {each.function for each in self._order if each.function}
        self.names = Namespace({*visible, *self.functions})
        self.aliases = {
            name: self.names.claim(f"lib_{name}") for name in sorted(self.functions & {*visible})
        }
        for value in self._order:
            if not value.whole:
                self._print(value)

    def text(self, value: Expr) -> str:
        return self._texts[value]

    def name(self, value: Expr) -> str:
        """Gives the value a statement of its own, if it is more than a name or a number."""
        if value.operands and value not in self._named:
            assigned = re.match(r"\s*(\w+)\s*[-+*/]?=[^=]", value.line)
            name = self.names.claim(assigned[1] if assigned else "h")
            self._add_line(name, value)
            self._bind(value, name)
        return self._texts[value]

    def _add_line(self, names: str, value: Expr) -> None:
        self.lines.append(f"{names} = {self._texts[value]}")
        parts = [value, *value.items, *_parts(value)]
        self.places.append(next(filter(None, (each.place for each in parts)), ""))

    def _bind(self, value: Expr, name: str) -> None:
        self._texts[value] = name
        self._named.add(value)
        self._has_module_call.discard(value)

    def _wants_name(self, operand: Expr, user: Expr) -> bool:
        if operand.template.startswith("[") or not self._names_values:
            return False
        # Digits do not count, so that the statements are the same for every batch size.
        is_long = len(re.sub(r"\d+", "0", self._texts[operand])) > LONGEST_OPERAND
        is_statement = bool(operand.line and user.line) and operand.line != user.line
        return is_long or is_statement or (user.calls_module and operand in self._has_module_call)

    def _print(self, value: Expr) -> None:
        texts = []
        for operand, precedence in value.operands:
            if self._wants_name(operand, value):
                self.name(operand)
            own = ATOM if operand in self._named else operand.precedence
            texts.append(self._texts[operand] if own >= precedence else f"({self._texts[operand]})")
        function = self.aliases.get(value.function, value.function)
        self._texts[value] = function + value.template.format(*texts)
        if value.calls_module or self._has_module_call.intersection(_parts(value)):
            self._has_module_call.add(value)
        if value.items:
            self._print_unpacking(value)
        elif self._uses[value] > 1:
            self.name(value)

    def _print_unpacking(self, value: Expr) -> None:
        names = [self.names.claim("h") if self._uses[item] else "_" for item in value.items]
        self._add_line(", ".join(names), value)
        for item, name in zip(value.items, names, strict=True):
            self._bind(item, name)
