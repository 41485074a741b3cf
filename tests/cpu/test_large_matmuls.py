"""Operands too large for the cache go through it in blocks, whose edges are the risk."""

import pytest

MODEL = """
const IN = 0
const OUT = 0
const B = 0
module first = linear(IN, OUT)
module pair = ensemble(2, linear(OUT, IN))
optimizer opt = sgd([first, pair], lr=0.1)

entry forward(x: f32[N <= B, IN]) {
  y = pair(tanh(first(x)))
  return y
}

entry update(x: f32[B, IN]) {
  loss = mean(pair(tanh(first(x))) ** 2)
  minimize(loss, opt)
  return loss
}

entry similarity(x: f32[N <= B, IN * 4]) {
  y = x @ transpose(x, 0, 1)
  return y
}
"""


@pytest.mark.parametrize(
    ("n_in", "n_out", "batch"), [(601, 443, 1), (2050, 130, 13), (515, 513, 261)]
)
def test_blocks_match_the_reference(build, n_in, n_out, batch):
    model = build(MODEL, {"IN": n_in, "OUT": n_out, "B": batch})
    assert "ok" in model.check("cpu", "--steps", 1).stdout
