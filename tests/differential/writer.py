"""Keeps track of a program while it is generated: its scopes, inputs and state.

Sizes are awkward on purpose.
"""

import math
import random
from contextlib import contextmanager
from dataclasses import dataclass

from programs import BOUND, Program, Statement, Value, listed, type_of

SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 33)
LONG_SIZES = (31, 48, 64, 67, 100, 130, 257)
MAX_RANK = 5


@dataclass(frozen=True)
class Style:
    max_elements: int
    rows: tuple = ()  # If given, the sizes of the first input's first axis, and of the bound.
    sizes: tuple = ()  # If given, most other sizes.
    middles: tuple = ()  # If given, the first input has three axes, and these sizes in the middle.
    cells: tuple = SIZES  # The widths of recurrent layers.
    own_batches: float = 0.3  # How often a layer is an ensemble with a batch for each member.
    ends_with: str = "layer"  # The step that a large program is sure to have.


STYLES = {
    "smooth": Style(600),
    "usual": Style(12_000),
    "large": Style(150_000, (256, 301, 520), (6, 17, 64, 100, 130)),  # Threads share it.
    "large_tall": Style(150_000, (2050, 4100, 8192), (1, 3, 6, 17)),  # Its sums are split.
    "large_wide": Style(400_000, (3, 21, 50), (530, 600)),  # Its matmuls are blocked.
    # Its recurrence goes step by step.
    "large_loop": Style(30_000, (1, 5, 16), (), (2, 3, 6), (264, 300), ends_with="recur"),
    # Its tiles take whole members, or rows of one.
    "large_ensemble": Style(200_000, (6, 16, 33, 70), (4, 17, 32), (1, 9, 40, 300), own_batches=1),
}


def replaced(shape, axis, *sizes):
    return shape[:axis] + sizes + shape[axis + 1 :]


class Writer:
    def __init__(self, seed, style, poisons=False):
        self.random = random.Random(seed)
        self.style = STYLES[style]
        self.poisons = poisons
        self.smooth = style == "smooth"
        limits = self.style.rows or (1, 2, 5, 8, 19, 70)
        self.program = Program(f"{style}{seed}", self.random.choice(limits))
        self.block = self.program.body
        self.values = []  # The f32 values in scope.
        self.params, self.buffers = [], []
        self.names = 0
        self.nesting = 0
        self.allows_effects = not self.smooth

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def elements(self, shape):
        return math.prod(self.program.limit if size == BOUND else size for size in shape)

    def fits(self, shape):
        limit = self.style.max_elements
        return self.elements(shape) <= limit and len(shape) <= MAX_RANK and shape.count(BOUND) <= 1

    def size(self):
        if self.style.sizes and self.chance(0.8):
            return self.random.choice(self.style.sizes)
        return self.random.choice(LONG_SIZES if self.chance(0.12) else SIZES)

    def shape(self):
        while True:
            shape = tuple(self.size() for _ in range(self.random.choice((1, 2, 2, 2, 3, 3, 4))))
            if self.style.rows:
                shape = (self.random.choice(self.style.rows), self.size(), *shape[2:])
            if self.style.middles:
                shape = (shape[0], self.random.choice(self.style.middles), shape[1])
            if self.chance(0.2):
                shape = (BOUND, *shape[1:])
            if self.fits(shape):
                return shape

    def axis(self, x, fixed=False):
        axes = [axis for axis, size in enumerate(x.shape) if not (fixed and size == BOUND)]
        return self.random.choice(axes) if axes else None

    def form(self, smooth, kinked):
        return self.random.choice(smooth if self.smooth else smooth + kinked)

    def let(self, expression, shape, dtype="f32"):
        value = Value(self.name("v"), tuple(shape), dtype)
        self.block.append(Statement([f"{value} = {expression}"], (value,)))
        if dtype == "f32":
            self.values.append(value)
        return value

    def pick(self):
        """Mostly a recent value, so that chains grow long."""
        return self.values[-1 - min(int(self.random.expovariate(0.7)), len(self.values) - 1)]

    def input(self, shape, dtype="f32"):
        if BOUND in shape[1:]:
            axis = shape.index(BOUND)
            moved = self.input((BOUND, *replaced(shape, axis, shape[0])[1:]), dtype)
            return self.let(f"transpose({moved}, 0, {axis})", shape, dtype)
        value = Value(self.name("x"), shape, dtype)
        self.program.inputs.append(value)
        return value

    def state(self, kind, shape):
        value = Value(f"{self.program.name}_{self.name(kind[0])}", shape)
        self.program.declarations.append(
            f"{kind} {value}: {type_of(value)} = randn({listed(shape)})"
        )
        (self.params if kind == "param" else self.buffers).append(value)
        return value

    def operand(self, shape):
        """Some f32 value of this shape: an old one, state or an input."""
        known = [x for x in self.values + self.params + self.buffers if x.shape == shape]
        if known and self.chance(0.7):
            return self.random.choice(known)
        if BOUND not in shape and not self.smooth and self.chance(0.5):
            return self.state("param", shape)
        return self.input(shape)

    def indices(self, shape, size):
        if self.chance(0.3) and not self.smooth:
            return self.let(f"randint({size}, {listed(shape)})", shape, "i64")
        return self.let(f"{self.input(shape, 'i64')} * 7 % {size}", shape, "i64")

    def fitted(self, x, shape):
        """A value of this shape that depends on x."""
        if x.shape == shape:
            return x
        widths = x.shape[-1:] + shape[-1:]
        shares_rows = len(widths) == 2 and x.shape[:-1] == shape[:-1]
        if shares_rows and BOUND not in widths and self.fits(widths):
            weight = self.operand(widths)
            return self.let(f"tanh({x} @ {weight} / {x.shape[-1]})", shape)
        return self.let(f"sin({self.operand(shape)} + mean({x}))", shape)

    def loss(self):
        x, y = self.pick(), self.pick()
        return self.let(f"mean(sin({x})) + mean(tanh({y}) ** 2)", ())

    @contextmanager
    def nested(self, *arguments, allows_effects=True):
        outer = self.block, self.values, self.allows_effects
        self.block, self.values = [], self.values + list(arguments)
        self.allows_effects &= allows_effects
        self.nesting += 1
        yield self.block
        self.nesting -= 1
        self.block, self.values, self.allows_effects = outer
