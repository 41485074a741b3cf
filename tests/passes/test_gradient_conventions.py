"""Where a derivative is a matter of convention, polc's is PyTorch's."""

import numpy as np
import pytest
import torch

X = [0.0, 0.0, 1.0, 1.0, -1.0, 2.0, 2.0, 0.5]
Y = [0.0, 2.0, 1.0, 0.0, 2.0, 2.0, -1.0, 0.0]
EXPRESSIONS = {
    "relu": "relu(x)",
    "abs": "abs(x) + abs(x - y)",
    "maximum": "maximum(x, y)",
    "minimum": "minimum(x, y)",
    "amax": "amax(x) + 2 * amin(y)",
    "clamp": "clamp(x, 0.0, 1.0)",
    "clamp_to_tensor": "clamp(x, min=y)",
    "leaky_relu": "leaky_relu(x)",
    "floor": "floor(x) + y",
    "round": "round(x) + y",
    "power": "abs(x) ** abs(y)",
    "zeroth_power": "x ** 0 + y ** 1",
    "root": "sqrt(abs(x))",
    "masked": "where(x > 0, y, log(x) * 0 + 1) + where(x > 0, log(x), y)",
    "masked_relu": "sqrt(relu(x))",
}
SOURCE = "".join(
    f"entry {name}_rule(x: f32[8], y: f32[8]) {{\n loss = sum({expression}) + sum(x + y)\n"
    " dx = grad(loss, x)\n dy = grad(loss, y)\n return dx, dy\n}\n"
    for name, expression in EXPRESSIONS.items()
)

STATE = """
param w: f32[] = 3.0
buffer copy_of_w: f32[] = 0.0

entry versions(flag: bool[]) {
  loss = w * w
  assign(copy_of_w, w)
  if flag {
    assign(w, 5.0)
    loss = loss + w * w * w
  }
  assign(w, 100.0)
  slope = grad(loss + copy_of_w, w)
  return slope
}
"""


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_ties_and_kinks(build, device, name):
    x, y = torch.tensor(X, requires_grad=True), torch.tensor(Y, requires_grad=True)
    names = {**vars(torch), "leaky_relu": torch.nn.functional.leaky_relu, "x": x, "y": y}
    (eval(EXPRESSIONS[name], names).sum() + (x + y).sum()).backward()
    inputs = {"x": np.float32(X), "y": np.float32(Y)}
    outputs = build(SOURCE).run(f"{name}_rule", inputs, device=device).outputs
    np.testing.assert_allclose(outputs["dx"], x.grad, rtol=1e-5)
    np.testing.assert_allclose(outputs["dy"], y.grad, rtol=1e-5)


@pytest.mark.parametrize(("flag", "slope"), [(False, 6), (True, 6 + 75)])
def test_each_read_is_differentiated_at_its_own_version(build, device, flag, slope):
    assert build(STATE).run("versions", {"flag": flag}, device=device).outputs["slope"] == slope
