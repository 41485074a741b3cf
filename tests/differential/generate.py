"""Writes a random valid program for each seed.

Values stay near 1, so that overflow hides no difference.
"""

import math
import re

from programs import BOUND, Statement, Value, lines_of, listed
from writer import SIZES, STYLES, Writer, replaced

MAX_NESTING = 2

SMOOTH_UNARY = (
    "-{x}", "tanh({x})", "sigmoid({x})", "sin({x})", "cos({x})", "exp(tanh({x}))", "softplus({x})",
    "log({x} * {x} + 1)", "log1p({x} * {x})", "sqrt({x} * {x} + 0.5)", "gelu({x})", "silu({x})",
    "tanh({x}) ** 2", "sin({x}) ** 3", "({x} * {x} + 1) ** -0.7", "0.5 * {x} + 0.25", "{x} / 3",
    "1 - {x}", "{x} * 1 + 0", "erfc(tanh({x}) + 2)",
)  # fmt: skip
KINKED_UNARY = (
    "relu({x})", "relu({x})", "abs({x})", "leaky_relu({x})", "elu({x})", "clamp({x}, -0.6, 0.8)",
    "floor(2 * {x} + 0.3) / 2", "round(2 * {x} + 0.3) / 2",
    "detach({x})", "f32(i64(3 * {x} + 0.3) % 3)", "f32({x} > 0.1)",
    "f32(u8(abs({x}) * 9 + 0.3)) / 9",
)  # fmt: skip
SMOOTH_BINARY = (
    "{x} + {y}", "{x} + {y}", "{x} - {y}", "{x} * {y}", "{x} * tanh({y})", "{x} / ({y} * {y} + 1)",
    "(sigmoid({x}) + 0.5) ** tanh({y})",
)  # fmt: skip
KINKED_BINARY = (
    "maximum({x}, {y})", "minimum({x}, {y})", "where({x} > 0.2, {x}, {y})",
    "where(({x} < 0.3) & ~({y} < -0.4), {y}, 0.5)",
)  # fmt: skip
SMOOTH_REDUCTIONS = ("mean", "mean", "sum", "logsumexp")
KINKED_REDUCTIONS = ("amax", "amin")
OPTIMIZERS = ("sgd({}, lr=0.05)", "sgd({}, lr=0.05, momentum=0.9)", "adam({}, lr=0.01, eps=1e-3)")


class Generator(Writer):
    """Each step adds statements about the value x, unless x does not suit it."""

    def unary(self, x):
        self.let(self.form(SMOOTH_UNARY, KINKED_UNARY).format(x=x), x.shape)

    def binary(self, x):
        shape = x.shape
        if self.chance(0.4):
            shape = tuple(1 if self.chance(0.4) else size for size in shape)
            shape = shape[self.random.randint(0, len(shape)) :]
        pair = self.random.sample([x, self.operand(shape)], 2)
        self.let(self.form(SMOOTH_BINARY, KINKED_BINARY).format(x=pair[0], y=pair[1]), x.shape)

    def mask(self, x):
        self.let(f"where({self.input(x.shape, 'bool')}, {x}, {self.operand(x.shape)})", x.shape)

    def draw(self, x):
        if not self.smooth:
            self.let(f"{x} + {self.random.choice(('rand', 'randn'))}({listed(x.shape)})", x.shape)

    def transpose(self, x):
        if len(x.shape) > 1:
            first, second = self.random.sample(range(len(x.shape)), 2)
            shape = replaced(replaced(x.shape, first, x.shape[second]), second, x.shape[first])
            self.let(f"transpose({x}, {first}, {second})", shape)

    def reshape(self, x):
        kept = x.shape.index(BOUND) + 1 if BOUND in x.shape else self.random.randint(0, 1)
        shape, left = x.shape[:kept], math.prod(x.shape[kept:])
        for _ in range(self.random.randint(0, 2)):
            size = self.random.choice([size for size in range(1, left + 1) if left % size == 0])
            shape, left = (*shape, size), left // size
        if self.fits((*shape, left)):
            self.let(f"reshape({x}, {listed((*shape, left))})", (*shape, left))

    def flatten_rows(self, x):
        if x.shape[:1] == (BOUND,) and len(x.shape) > 1:
            self.let(f"reshape(tanh(flatten({x}, 0, 1)), {listed(x.shape)})", x.shape)

    def expand(self, x):
        axis = self.random.randint(0, len(x.shape))
        shape = (*x.shape[:axis], self.size(), *x.shape[axis:])
        if self.fits(shape):
            self.let(f"expand(unsqueeze({x}, {axis}), {listed(shape)})", shape)

    def slice(self, x):
        axis = self.axis(x, fixed=True)
        if axis is None:
            return
        start = self.random.randrange(x.shape[axis])
        stop = self.random.randint(start + 1, x.shape[axis])
        step = self.random.choice((1, 1, 1, 2, 3))
        if self.chance(0.2):
            self.let(f"{x}[{':, ' * axis}{start}]", replaced(x.shape, axis))
        else:
            shape = replaced(x.shape, axis, len(range(start, stop, step)))
            self.let(f"{x}[{':, ' * axis}{start}:{stop}:{step}]", shape)

    def gate(self, x):
        axis = self.axis(x, fixed=True)
        if axis is not None and x.shape[axis] % 2 == 0:
            halves = [f"chunk({x}, 2, dim={axis})[{half}]" for half in range(2)]
            shape = replaced(x.shape, axis, x.shape[axis] // 2)
            self.let(f"sigmoid({halves[0]}) * {halves[1]}", shape)

    def concatenate(self, x):
        axis = self.axis(x, fixed=True)
        if axis is None:
            return
        sizes = [
            self.random.choice((x.shape[axis], self.size()))
            for _ in range(self.random.randint(1, 2))
        ]
        shape = replaced(x.shape, axis, x.shape[axis] + sum(sizes))
        if self.fits(shape):
            parts = [x, *(self.operand(replaced(x.shape, axis, size)) for size in sizes)]
            self.random.shuffle(parts)
            self.let(f"cat({listed(parts)}, dim={axis})", shape)

    def reduce(self, x):
        if not x.shape:
            return
        axes = sorted({self.axis(x) for _ in range(self.random.randint(1, 2))})
        keeps = self.chance(0.5)
        shape = x.shape
        for axis in reversed(axes):
            shape = replaced(shape, axis, 1) if keeps else replaced(shape, axis)
        name = self.form(SMOOTH_REDUCTIONS, KINKED_REDUCTIONS)
        scale = f" / {self.elements(x.shape) // self.elements(shape)}" if name == "sum" else ""
        self.let(f"{name}({x}, dim={listed(axes)}, keepdim={str(keeps).lower()}){scale}", shape)

    def normalise(self, x):
        axis = self.axis(x)
        if axis is None:
            return
        forms = [
            "softmax({x}, dim={axis})",
            "log_softmax({x}, dim={axis})",
            "{x} - mean({x}, dim={axis}, keepdim=true)",
        ]
        form = self.random.choice(forms if x.shape[axis] == BOUND else [*forms, None])
        if form:
            self.let(form.format(x=x, axis=axis), x.shape)
        else:
            for _ in range(self.random.randint(1, 3)):
                x = self.order(x)

    def order(self, x):
        """A prefix, a product or a sort."""
        axis = self.axis(x)
        size = self.elements(x.shape[axis : axis + 1])
        factors = f"1 + tanh({x}) / {size + 1}"
        forms = [
            (f"cumsum({x}, {axis}) / {size}", x.shape),
            (f"cumprod({factors}, {axis})", x.shape),
            (f"prod({factors}, {axis}, keepdim=true)", replaced(x.shape, axis, 1)),
        ]
        if self.smooth or self.chance(0.4):
            return self.let(*self.random.choice(forms))
        untied = f"{x} + {self.input(x.shape)}"  # Values that saturate tie but for rounding.
        if x.shape[axis] == BOUND or self.chance(0.2):
            return self.let(
                f"{self.random.choice(('cummax', 'cummin'))}({untied}, {axis})[0]", x.shape
            )
        count = self.random.choice((1, self.random.randint(1, size), size))
        if self.chance(0.3):
            ranked = self.random.choice((f"kthvalue({untied}, {count}", f"median({untied}"))
            return self.let(f"{ranked}, {axis}, keepdim=true)[0]", replaced(x.shape, axis, 1))
        best = f"topk({untied}, {count}, {axis}, {self.random.choice(('true', 'false'))})"
        chosen = f"{best}[0]" if self.chance(0.7) else f"cos(f32({best}[1]))"
        return self.let(chosen, replaced(x.shape, axis, count))

    def argmax(self, x):
        axis = self.axis(x)
        if axis is not None and not self.smooth:
            untied = f"{x} + {self.input(x.shape)}"  # Values that saturate tie but for rounding.
            self.let(f"cos(f32(argmax({untied}, dim={axis})))", replaced(x.shape, axis))

    def matmul(self, x):
        if not x.shape:
            return
        batch = x.shape[:-2] if self.chance(0.3) else ()
        if len(x.shape) == 2 and self.chance(0.15):
            batch = (self.random.randint(1, 3),)
        inner, outer = x.shape[-1], self.size()
        shape = (*(batch or x.shape[:-2]), *x.shape[-2:-1], outer)
        if not (self.fits(shape) and self.fits((*batch, inner, outer))):
            return
        if self.chance(0.5):
            weight = self.operand((*batch, inner, outer))
        else:
            weight = f"transpose({self.operand((*batch, outer, inner))}, -1, -2)"
        self.let(f"({x} * {self.elements((inner,)) ** -0.5:.2}) @ {weight}", shape)

    def layer(self, x):
        if self.smooth or not x.shape or x.shape[-1] == BOUND:
            return
        width, members = self.size(), self.random.choice((0, 0, 0, 2, 3, 5, 17))
        hidden, activation = self.size(), self.random.choice(("relu", "tanh"))
        layer = f"mlp({x.shape[-1]}, [{hidden}], {width}, activation={activation})"
        shape = (*x.shape[:-1], width)
        if len(x.shape) > 2 and BOUND not in x.shape[:1] and self.chance(self.style.own_batches):
            layer = f"ensemble({x.shape[0]}, {layer}, in_dim=0)"
        elif members:
            layer, shape = f"ensemble({members}, {layer})", (members, *shape)
        if self.fits(shape):
            self.let(f"{self.module(layer)}({x})", shape)

    def recur(self, x):
        if len(x.shape) != 3 or BOUND in x.shape[1:] or x.shape[1] > 17 or self.smooth:
            return
        kind, hidden = self.random.choice(("lstm", "gru")), self.random.choice(self.style.cells)
        layer = f"{kind}({x.shape[2]}, {hidden}, num_layers={self.random.choice((1, 1, 2))})"
        shape = (*x.shape[:2], hidden)
        if self.fits(shape) and self.nesting < MAX_NESTING:
            flags = [name for name in ("is_init", "mask") if self.chance(0.5)]
            keywords = "".join(f", {name}={self.input(x.shape[:2], 'bool')}" for name in flags)
            self.let(f"{self.module(layer)}({x}{keywords})[0]", shape)

    def module(self, layer):
        module = Value(f"{self.program.name}_{self.name('m')}", None)
        self.program.declarations.append(f"module {module} = {layer}")
        self.params.append(module)
        return module

    def convolve(self, x):
        if len(x.shape) != 4 or BOUND in x.shape[1:] or self.smooth:
            return
        padding, stride = self.random.randint(0, 1), self.random.randint(1, 3)
        kernel = self.random.randint(1, min(3, min(x.shape[2:]) + 2 * padding))
        channels = self.random.choice(SIZES)
        sides = ((side + 2 * padding - kernel) // stride + 1 for side in x.shape[2:])
        shape = (x.shape[0], channels, *sides)
        if self.fits(shape):
            layer = (
                f"conv2d({x.shape[1]}, {channels}, {kernel}, stride={stride}, padding={padding})"
            )
            self.let(f"{self.module(layer)}({x})", shape)

    def index(self, x):
        axis = self.axis(x, fixed=True)
        count = self.random.choice((1, self.size()))
        if axis is None or not self.fits(shape := replaced(x.shape, axis, count)):
            return
        size, form = x.shape[axis], self.random.randrange(4)
        if form == 0:
            self.let(f"index_select({x}, {axis}, {self.indices((count,), size)})", shape)
        elif form == 1:
            self.let(f"gather({x}, {axis}, {self.indices(shape, size)})", shape)
        else:
            indices, values = self.indices(shape, size), self.operand(shape)
            place = f"{x}, {axis}, {indices}"
            scatters = [f"scatter_reduce({place}, 1 + tanh({values}) / {count + 1}, 'prod')"]
            if not self.smooth:  # A value that is replaced gets gradient too.
                untied = f"{values} + {self.input(shape)}"
                scatters += [f"scatter_reduce({place}, {untied}, '{m}')" for m in ("amax", "amin")]
                scatters.append(f"scatter({place}, {values})")
            added = f"scatter_add({place}, {values} / {count})"
            self.let(added if form == 2 else self.random.choice(scatters), x.shape)

    def branch(self, x):
        if self.nesting == MAX_NESTING:
            return
        flag = self.input((), "bool") if self.smooth or self.chance(0.5) else f"mean({x}) > 0.05"
        result, arms = Value(self.name("v"), x.shape), []
        for _ in range(2):
            with self.nested(x) as arm:
                self.steps(self.random.randint(0, 3))
                arm.append(Statement([f"{result} = {self.fitted(self.values[-1], x.shape)}"]))
            arms.append(arm)
        self.block.append(
            Statement([f"if {flag} {{", arms[0], "} else {", arms[1], "}"], (result,))
        )
        self.values.append(result)

    def scan(self, x):
        axis = self.axis(x, fixed=True)
        if axis is None or self.nesting == MAX_NESTING or x.shape[axis] > (17, 5)[self.nesting]:
            return
        item = Value(self.name("v"), replaced(x.shape, axis))
        shapes = [
            self.random.choice((item.shape, item.shape, ()))
            for _ in range(self.random.randint(1, 2))
        ]
        firsts = [self.operand(shape) for shape in shapes]
        carries = [Value(self.name("v"), shape) for shape in shapes]
        has_effects = self.allows_effects and self.chance(0.25)
        with self.nested(*carries, item, allows_effects=has_effects) as body:
            self.steps(self.random.randint(0, 2))
            self.let(f"tanh({self.fitted(self.pick(), item.shape)} + {carries[0]})", item.shape)
            self.steps(self.random.randint(0, 3))
            nexts = [self.next_carry(carry, carries) for carry in carries]
            y = self.pick()
            if not self.fits((x.shape[axis], *y.shape)) or len(y.shape) < axis:
                y = item
            body.append(Statement([f"return {listed(nexts)}, {y}"]))
        step, finals = self.name("step"), self.name("v")
        stack = Value(self.name("v"), (*y.shape[:axis], x.shape[axis], *y.shape[axis:]))
        results = [Value(self.name("v"), shape) for shape in shapes]
        reverse = str(self.chance(0.3)).lower()
        parts = [f"fn {step}(carry, {item}) {{"]
        parts += [f"  {carry} = carry[{i}]" for i, carry in enumerate(carries)]
        parts += [
            body,
            "}",
            f"{finals}, {stack} = scan({step}, {listed(firsts)}, {x}, {axis}, {reverse})",
        ]
        parts += [f"{result} = {finals}[{i}]" for i, result in enumerate(results)]
        results.insert(self.random.randint(0, len(results)), stack)
        parts += [f"{result} = detach({result})" for result in results if has_effects]
        self.block.append(Statement(parts, tuple(results)))
        self.values += results

    def next_carry(self, carry, carries):
        if self.chance(0.1):
            return self.random.choice([other for other in carries if other.shape == carry.shape])
        value = self.fitted(self.pick(), carry.shape)
        return f"{carry} + {value}" if self.chance(0.25) else f"tanh({value})"

    def gradient(self, _):
        states = [param for param in self.params if param.shape is not None]
        target = self.random.choice(self.values[:3] + self.values + states)
        loss = self.loss()
        scale = self.elements(target.shape)
        self.let(f"tanh(grad({loss} + mean(cos({target})), {target}) * {scale})", target.shape)

    def minimize(self, _):
        used = [param for param in self.params if self.chance(0.8)]
        if not self.allows_effects or not used:
            return
        optimizer = f"{self.program.name}_{self.name('opt')}"
        anchor = self.state("param", ())
        kind = self.random.choice(OPTIMIZERS).format(listed([*used, anchor]))
        self.program.declarations.append(f"optimizer {optimizer} = {kind}")
        clipping = ", max_grad_norm=0.1" if self.chance(0.3) else ""
        loss = f"{self.loss()} + cos({anchor})"
        if self.poisons:
            loss += " / f32(rand([]) < 0.7)"
        self.let(f"detach(minimize({loss}, {optimizer}{clipping}))", ())

    def assign(self, x):
        if not self.allows_effects or BOUND in x.shape:
            return
        known = [state for state in self.buffers + self.params if state.shape == x.shape]
        state = (
            self.random.choice(known)
            if known and self.chance(0.7)
            else self.state("buffer", x.shape)
        )
        old = self.let(f"{state}", x.shape)
        value = self.random.choice((f"{x}", f"tanh({x})", f"0.5 * ({state} + {x})"))
        self.block.append(Statement([f"assign({state}, {value})"]))
        self.let(f"{state} - 0.3 * {old}", x.shape)

    def assign_rows(self, x):
        rows = self.size()
        if (
            not self.allows_effects
            or not x.shape
            or BOUND in x.shape[1:]
            or not self.fits((rows, *x.shape[1:]))
        ):
            return
        known = [state for state in self.buffers if state.shape and state.shape[1:] == x.shape[1:]]
        state = known[0] if known else self.state("buffer", (rows, *x.shape[1:]))
        old = self.let(f"{state}[{self.indices(x.shape[:1], state.shape[0])}]", x.shape)
        indices = self.indices(x.shape[:1], state.shape[0])
        self.block.append(Statement([f"assign({state}[{indices}], tanh({x}))"]))
        self.let(f"{state}[{indices}] + {old}", x.shape)

    def steps(self, count):
        weights = {
            self.unary: 8, self.binary: 10, self.mask: 1, self.draw: 1, self.transpose: 5,
            self.reshape: 4, self.flatten_rows: 2, self.expand: 3, self.slice: 5, self.gate: 2,
            self.concatenate: 3, self.reduce: 5, self.normalise: 3, self.argmax: 1, self.matmul: 10,
            self.layer: 3, self.convolve: 10, self.recur: 4, self.index: 4, self.branch: 3,
            self.scan: 5, self.gradient: 4, self.minimize: 3, self.assign: 2, self.assign_rows: 2,
        }  # fmt: skip
        while count:
            before = len(self.block)
            self.random.choices(list(weights), list(weights.values()))[0](self.pick())
            count -= len(self.block) > before

    def start(self):
        self.values.append(self.input(self.shape()))
        self.steps(self.random.randint(2, 14 if self.chance(0.15) else 7))

    def loose_ends(self):
        """The values that no statement uses, and that can be outputs."""
        words = re.findall(r"\w+", " ".join(lines_of(self.block)))
        ends = [x for x in self.values[1:-1] if words.count(x.name) == 1] + self.values[-1:]
        return [self.returnable(x) for x in ends]

    def returnable(self, x):
        if BOUND not in x.shape[1:]:
            return x
        axis = x.shape.index(BOUND)
        return self.let(f"mean({x}, dim={axis})", replaced(x.shape, axis))


def generate(seed, poisons=False):
    """One program in twenty is large enough for threads to share. With `poisons`, a loss is
    now and then infinite."""
    large_styles = [name for name in STYLES if name.startswith("large")]
    style = "usual" if seed % 20 else large_styles[seed // 20 % len(large_styles)]
    generator = Generator(seed, style, poisons)
    generator.start()
    if generator.style.rows:
        getattr(generator, generator.style.ends_with)(generator.values[0])
    if generator.chance(0.8 if generator.style.middles else 0.5):
        generator.random.choice((generator.gradient, generator.minimize))(None)
    if poisons:
        generator.minimize(None)
    generator.program.outputs = generator.loose_ends()
    return generator.program


def generate_smooth(seed):
    """A program with no kinks and no state, that returns a loss and then its gradient by each
    f32 input."""
    generator = Generator(seed, "smooth")
    generator.start()
    loss = generator.let(" + ".join(f"mean(sin({x}))" for x in generator.loose_ends()), ())
    floats = [x for x in generator.program.inputs if x.dtype == "f32"]
    loss = generator.let(f"{loss} + {' + '.join(f'mean({x})' for x in floats)}", ())
    generator.program.outputs = [
        loss,
        *(generator.let(f"grad({loss}, {x})", x.shape) for x in floats),
    ]
    return generator.program
