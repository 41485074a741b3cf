"""Frees a translation from its example's batch size and sequence length.

torch.export's symbolic sizes do not survive recurrent layers. So the module is translated again at
another size. If the two texts differ only in numbers that grew in proportion, those numbers become
multiples of the input's size.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice, product
from math import prod

from torch import Tensor

from polc._errors import UnsupportedOperation
from polc._torch.source import Forward

Translate = Callable[[list[Tensor]], Forward]

_NUMBER = re.compile(r"(?<![\w.])(\d+(?:\.0)?)(?![\w.])")
MOST_GUESSES = 8


def _resized(example: Tensor, axis: int, size: int) -> Tensor:
    return example.new_zeros([size if at == axis else own for at, own in enumerate(example.shape)])


def _guesses(examples: list[Tensor], axis: int, size: int) -> Iterator[list[Tensor]]:
    """The inputs with the first one's `axis` at `size`, and each other's that may be the same."""
    first = examples[0].shape
    shapes = list(dict.fromkeys(example.shape for example in examples))
    choices = [
        [axis]
        if shape == first
        else [*(at for at, own in enumerate(shape[:2]) if own == first[axis]), -1]
        for shape in shapes
    ]
    for axes in islice(product(*choices), MOST_GUESSES):
        yield [_resized(example, axes[shapes.index(example.shape)], size) for example in examples]


def _growing(pieces: list[str], other: Forward, ratio: Fraction) -> set[int] | None:
    """Where the numbers are that grew by `ratio`. None if anything else changed."""
    others = _NUMBER.split("\n".join(other.lines))
    if pieces[::2] != others[::2]:
        return None
    changed = {at for at in range(1, len(pieces), 2) if pieces[at] != others[at]}
    is_even = all(Fraction(pieces[at]) * ratio == Fraction(others[at]) for at in changed)
    return changed if is_even else None


def _probe(
    pieces: list[str], examples: list[Tensor], axis: int, translate: Translate
) -> set[int] | None:
    size = examples[0].shape[axis]
    for guess in _guesses(examples, axis, 2 * size + 1):
        with suppress(UnsupportedOperation):
            places = _growing(pieces, translate(guess), Fraction(2 * size + 1, size))
            if places is not None and all(Fraction(pieces[at]) % size == 0 for at in places):
                return places
    return None


def _multiple(number: str, sizes: dict[str, int], before: str, after: str) -> str:
    factor = Fraction(number) / prod(sizes.values())
    factors = [*([] if factor == 1 else [str(factor)]), *sizes]
    stands_alone = before.endswith(("[", ", ", "(")) and after.startswith(("]", ",", ")"))
    text = " * ".join(factors)
    return text if len(factors) == 1 or stands_alone else f"({text})"


def generalised(
    forward: Forward, examples: list[Tensor], translate: Translate, time_first: bool
) -> list[str]:
    """Forward's statements. They assert any leading size that they cannot do without."""
    if not examples or examples[0].ndim == 0:
        return forward.lines
    first, shape = next(iter(forward.inputs)), examples[0].shape
    pieces = _NUMBER.split("\n".join(forward.lines))
    names = (
        ["batch"] if len(shape) != 3 else ["steps", "batch"] if time_first else ["batch", "steps"]
    )
    factors: dict[int, dict[str, int]] = {}
    preamble = []
    for axis, wanted in enumerate(names):
        size = f"{forward.printer.aliases.get('shape', 'shape')}({first})[{axis}]"
        places = _probe(pieces, examples, axis, translate)
        if places is None:
            message = f"this layer holds only for {shape[axis]} on axis {axis} of {first}"
            preamble.append(f'assert({size} == {shape[axis]}, "{message}")')
        elif places:
            name = forward.printer.names.claim(wanted)
            preamble.append(f"{name} = {size}")
            for at in places:
                factors.setdefault(at, {})[name] = shape[axis]
    for at, sizes in factors.items():
        pieces[at] = _multiple(pieces[at], sizes, pieces[at - 1], pieces[at + 1])
    return preamble + "".join(pieces).split("\n")
