"""Each expression of expressions.py against PyTorch in float64: type, value and gradients."""

import math

import pytest
import torch
from comparing import arrays, assert_close, signature
from expressions import GROUPS
from torch import distributions

DIFFERENTIATED = "xypkzv"


def make_inputs():
    generator = torch.Generator().manual_seed(1)

    def randn(*shape):
        return torch.randn(shape, generator=generator).double()

    inf, nan = math.inf, math.nan
    inputs = {
        "x": randn(3, 4),
        "y": randn(3, 4),
        "z": randn(2, 3, 4),
        "v": randn(4),
        "p": (randn(3, 4).abs() + 0.25).float().double(),
        "k": torch.tensor([[0, 1, -1, 1], [2, 0, 0, -2], [-1, -1, 1, 3]]).double(),  # Kinks, ties.
        "s": torch.tensor([[1, nan, inf, 0], [2, -inf, 0, -1], [-inf, inf, 3, 1]]).double(),
        "i": torch.tensor([[0, 3, 3, 1], [2, 2, 0, 1], [3, 0, 1, 1]]),
        "j": torch.tensor([[2, 0, 1, 1], [0, 0, 2, 1], [1, 2, 2, 0]]),
        "m": torch.tensor([[1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 1]]).bool(),
        "u": torch.tensor([[0, 255, 17, 128], [200, 201, 3, 9], [1, 2, 250, 77]]).byte(),
    }
    for name in DIFFERENTIATED:
        inputs[name].requires_grad_()
    return inputs


def squashed(loc, scale, low, high):
    transforms = [
        distributions.TanhTransform(),
        distributions.AffineTransform((low + high) / 2, (high - low) / 2),
    ]
    base = distributions.Normal(loc, scale)
    return distributions.Independent(distributions.TransformedDistribution(base, transforms), 1)


def clipped_objective(ratio, advantage):
    return -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()


PYTORCH = {**vars(torch), **vars(torch.nn.functional), **vars(distributions)}
PYTORCH |= {"squashed": squashed, "clipped_objective": clipped_objective}


def expected_outputs(python, inputs, with_gradients):
    """The value, then the gradient of a weighted sum of it by each input that it depends on."""
    value = eval(python, {**PYTORCH, **inputs})
    if not (with_gradients and value.dtype.is_floating_point):
        return value, {}
    names = [name for name in DIFFERENTIATED if name in compile(python, "", "eval").co_names]
    if not value.requires_grad:
        return value, {name: torch.zeros_like(inputs[name]) for name in names}
    weights = torch.cos(torch.arange(value.numel()).double()).reshape(value.shape)
    targets = [inputs[name] for name in names]
    gradients = torch.autograd.grad((value * weights).sum(), targets, materialize_grads=True)
    return value, dict(zip(names, gradients, strict=True))


@pytest.mark.filterwarnings("ignore:var.*degrees of freedom")
@pytest.mark.parametrize("group", GROUPS)
def test_functions_match_pytorch(build, host_device, group):
    inputs = make_inputs()
    lines, expected = [], {}
    for n, (source, python) in enumerate(GROUPS[group]):
        value, gradients = expected_outputs(python, inputs, group != "special_values")
        lines.append(f"r{n} = {source}")
        expected[f"r{n}"] = source, value
        for name, gradient in gradients.items():
            lines.append(f"r{n}_{name} = grad(weighted(r{n}), {name})")
            expected[f"r{n}_{name}"] = f"the gradient of {source} by {name}", gradient
    body = "\n".join(lines)
    model = build(f"""
        fn weighted(r) {{ return sum(r * reshape(cos(arange(numel(r))), shape(r))) }}
        entry f({signature(inputs)}) {{
          {body}
          return {", ".join(expected)}
        }}""")
    outputs = model.run("f", arrays(inputs), device=host_device).outputs
    mismatches = []
    for name, (what, value) in expected.items():
        try:
            assert_close(outputs[name], value, what, tolerance=2e-5)
        except AssertionError as mismatch:
            mismatches.append(str(mismatch))
    assert not mismatches, "\n".join(mismatches)
