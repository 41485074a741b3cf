"""The special functions across their pieces, colliding writes, and gradients of one's own."""

import numpy as np
import pytest
import torch
from comparing import arrays, assert_close, signature

WIDE = torch.cat([torch.linspace(-11.9, 12.1, 960), torch.logspace(-15, 15, 64)])
UNIT = torch.cat([torch.linspace(-0.9999, 0.9999, 960), torch.logspace(-15, -1e-6, 64)])
SMOOTH = [
    *(f"{name}(wide)" for name in ("atan", "asinh", "acosh", "erfc")),
    *(f"{name}(unit)" for name in ("asin", "acos", "erfinv")),
    *(f"{name}(wide, unit)" for name in ("atan2", "hypot")),
    *(f"{name}(unit * 80)" for name in ("sinh", "cosh")),
    *(f"polygamma({n}, abs(wide) + 0.01)" for n in (1, 2, 4)),
]
REDUCERS = ("sum", "prod", "mean", "amax", "amin")
ORDERED = [
    "scatter(x, 1, index, src)",
    "scatter(x, 1, index, 2.0)",
    "scatter(x, 1, index[:2, :3], src[:2, :3])",
    "scatter(x.long(), -1, index, src.long())",
    *(f"scatter_reduce(x, 1, index, src, '{name}')" for name in REDUCERS),
    *(f"scatter_reduce(x, 1, index, src, '{name}', include_self=False)" for name in REDUCERS),
    *(f"{name}(src, 1)[{k}]" for name in ("cummax", "cummin", "median") for k in (0, 1)),
    "median(src)",
    "logcumsumexp(src, 1)",
]


def compare(build, device, expressions, inputs, **tolerances):
    """Values, and the gradients of weighted sums of them, with PyTorch's in float64."""
    wide = {name: x.double().requires_grad_() for name, x in inputs.items() if name != "index"}
    lines, expected = [], {}
    for k, expression in enumerate(expressions):
        value = eval(expression, {**vars(torch), **inputs, **wide})
        lines.append(f"y{k} = {expression}")
        expected[f"y{k}"] = value
        used = wide.keys() & compile(expression, "", "eval").co_names
        for name in sorted(used) if value.requires_grad else ():
            weights = 1 + torch.arange(value.numel()).reshape(value.shape) % 3
            lines.append(f"weights = 1 + reshape(arange(numel(y{k})), shape(y{k})) % 3")
            lines.append(f"y{k}_{name} = grad(sum(y{k} * weights), {name})")
            (expected[f"y{k}_{name}"],) = torch.autograd.grad(
                (value * weights).sum(), wide[name], retain_graph=True
            )
    body = "\n".join([*lines, f"return {', '.join(expected)}"])
    model = build(f"entry f({signature(inputs)}) {{\n{body}\n}}")
    outputs = model.run("f", arrays(inputs), device=device).outputs
    for name, value in expected.items():
        expression = expressions[int(name[1:].partition("_")[0])]
        value = value.detach().float() if value.is_floating_point() else value
        np.testing.assert_allclose(
            outputs[name], value, **tolerances, err_msg=f"{expression} {name}"
        )


def test_special_functions_are_as_exact_as_float32(build, device):
    compare(build, device, SMOOTH, {"wide": WIDE, "unit": UNIT}, rtol=2e-5, atol=1e-37)
    # These cross zero where no float32 is exact.
    compare(build, device, ["lgamma(wide)", "digamma(wide)"], {"wide": WIDE}, rtol=1e-5, atol=3e-6)


def test_collisions_and_ties(build, device):
    x, src = torch.randint(-1, 3, (6, 5)).float(), torch.randint(-1, 3, (6, 7)).float()
    inputs = {"x": x, "index": torch.randint(4, (6, 7)), "src": src}
    compare(build, device, ORDERED, inputs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("write", ["scatter(x, 0, i, 1.0)", "scatter_reduce(x, 0, i, x, 'prod')"])
def test_a_write_out_of_range_is_an_error(build, write):
    model = build(f"entry f(x: f32[3], i: i64[1]) {{\n y = {write}\n return y\n}}")
    with pytest.raises(pytest.fail.Exception, match="7"):
        model.run("f", {"x": np.float32([1, 2, 3]), "i": np.int64([7])})


OWN_GRADIENTS = """
layer rounder() {
  param gain: f32[] = 2.0
  fn forward(x) {
    return scan(lambda y, _: [with_gradient(round(gain * y), [gain, y], [y, gain]), none], x,
                length=2)[0]
  }
}
module rounders = ensemble(2, rounder())

entry f(x: f32[3]) {
  y = with_gradient(round(x), x, x * x)
  once = grad(sum(y), x)
  twice = grad(sum(once), x)
  looped = grad(sum(rounders(x)), x)
  return y, once, twice, looped
}
"""


def test_a_gradient_of_ones_own(build, device):
    x = np.float32([0.4, -2.5, np.inf])
    outputs = build(OWN_GRADIENTS).run("f", {"x": x}, device=device).outputs
    expected = {"y": x.round(), "once": x * x, "twice": 2 * x, "looped": np.full(3, 8.0)}
    for name, value in expected.items():
        assert_close(outputs[name], value, name)
