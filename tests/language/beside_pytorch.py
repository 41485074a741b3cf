"""Many calls as one entry, each beside PyTorch's in value and in the gradient of every operand.

A case is text that both languages read, in which `X(2, 3)` is a new random input of that shape.
"""

import math
import re
from functools import partial

import torch
from comparing import arrays, assert_close, signature
from torch.nn import functional

CONVOLUTIONS = {3: "1d", 4: "2d", 5: "3d"}


def _convolution(kind, x, weight, *arguments, **keywords):
    return getattr(functional, kind + CONVOLUTIONS[weight.ndim])(x, weight, *arguments, **keywords)


PYTORCH = {
    **vars(torch),
    **vars(functional),
    "true": True,
    "false": False,
    "none": None,
    "inf": math.inf,
    "convolution": partial(_convolution, "conv"),
    "transposed_convolution": partial(_convolution, "conv_transpose"),
}


def assert_like_pytorch(build, device, cases, tolerance=2e-5):
    inputs, lines, expected = {}, [], {}
    for number, case in enumerate(cases):
        own = {}

        def new_input(match, number=number, own=own):
            name = f"x{number}_{len(own)}"
            own[name] = torch.randn(eval(f"[{match[1]}]")).double().requires_grad_()
            return name

        text = re.sub(r"X\(([\d, ]+)\)", new_input, case)
        y = eval(text, PYTORCH | own)
        weights = torch.randn(y.shape).double()
        gradients = (
            torch.autograd.grad((y * weights).sum(), [*own.values()], materialize_grads=True)
            if y.requires_grad
            else []
        )
        inputs |= own | {f"w{number}": weights}
        lines.append(f"y{number} = {text}")
        expected[f"y{number}"] = case, y
        if gradients:
            results = ", ".join(f"d{name}" for name in own)
            lines.append(f"[{results}] = grad(sum(y{number} * w{number}), [{', '.join(own)}])")
            expected |= {f"d{name}": (case, g) for name, g in zip(own, gradients, strict=True)}
    body = "\n".join(lines)
    model = build(f"entry f({signature(inputs)}) {{\n{body}\nreturn {', '.join(expected)}\n}}")
    outputs = model.run("f", arrays(inputs), device=device).outputs
    for name, (case, value) in expected.items():
        size = max(1.0, float(value.detach().double().nan_to_num(0, 0, 0).abs().max()) / 10)
        assert_close(outputs[name], value, f"{name} of {case}", tolerance * size)
