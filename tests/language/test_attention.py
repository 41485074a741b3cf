"""Attention against PyTorch's, and what it costs as sequences grow."""

import re

import numpy as np
import pytest
from beside_pytorch import assert_like_pytorch

import harness

SHORT = [
    "X(2, 3, 5, 4), X(2, 3, 7, 4), X(2, 3, 7, 6)",
    "X(5, 4), X(3, 4), X(3, 2), is_causal=true, scale=0.7",
    "X(2, 3, 5, 4), X(2, 1, 3, 4), X(2, 1, 3, 4), X(2, 1, 5, 3) > 0.7",  # Some rows are all masked.
    "X(2, 5, 4), X(2, 3, 4), X(2, 3, 4), X(5, 3).masked_fill(X(5, 1) > 0, -inf)",
    "X(2, 6, 1, 4), X(2, 2, 7, 4), X(2, 2, 7, 3), X(6, 1, 7), enable_gqa=true",
]
LONG = [
    "X(2, 130, 4), X(2, 140, 4), X(2, 140, 3), is_causal=true",
    "X(1, 131, 4), X(1, 129, 4), X(1, 129, 3), X(131, 129).masked_fill(X(131, 1) > 1, -inf)",
]
MORE = [
    "X(2, 4, 384, 4), X(2, 2, 384, 4), X(2, 2, 384, 2), is_causal=true, enable_gqa=true",
    "X(150, 4), X(130, 4), X(130, 3), is_causal=true",
    "X(2, 2, 192, 4), X(2, 2, 130, 4), X(2, 2, 130, 4), X(2, 1, 1, 130) > 0",
    "X(2, 129, 4), X(1, 129, 4), X(1, 129, 4), X(2, 1, 129)",
]


def calls(arguments):
    return [f"scaled_dot_product_attention({each})" for each in arguments]


def test_attention_matches_pytorch(build, device):
    assert_like_pytorch(build, device, calls(SHORT + LONG + (MORE if device != "cuda" else [])))


STEP = """const T = 512
const CAUSAL = true
entry f(q: f32[2, T, 16], k: f32[2, T, 16], v: f32[2, T, 16]) {
  y = scaled_dot_product_attention(q, k, v, is_causal=CAUSAL)
  dq, dk, dv = grad(sum(y * y), [q, k, v])
  return dq, dk, dv
}"""


@pytest.mark.parametrize("causal", ["true", "false"])
def test_memory_is_linear_and_the_code_does_not_grow(build, compiled_device, causal):
    def cost(length):
        flags = f"-DT={length}", f"-DCAUSAL={causal}", "--target", compiled_device, "--emit"
        graph, plan = (
            harness.polc(build(STEP).path, *flags, stage).stdout for stage in ("optimised", "plan")
        )
        local = max(map(int, re.findall(r"(\d+) local bytes", plan)))
        return int(re.search(r"entry f: (\d+) scratch", plan)[1]) + local, graph.count("\n")

    (short, code), (long, long_code) = cost(2048), cost(16384)
    assert long < 12 * short and long < 16384**2 / 2
    assert long_code == code


def test_causal_attention_skips_the_masked_half(build):
    flops = build(STEP, {"T": 2048}).explain()["entries"]["f"]["matmul_flops"]
    assert flops < 0.52 * 7 * (2 * 2 * 2048**2 * 16)  # Two products forward, and five backward.


@pytest.mark.parametrize("arguments", ["", ", is_causal=true"])
def test_the_gradient_drops_out_what_the_value_did(build, arguments):
    """With the identity as its values, attention gives its weights."""
    model = build(f"""entry f(g: f32[130, 130]) {{
      v = eye(130) + 0 * g
      y = scaled_dot_product_attention(zeros(130, 2), zeros(130, 2), v, dropout_p=0.25{arguments})
      dv = grad(sum(y * g), v)
      return y, dv
    }}""")
    g = np.random.default_rng(0).normal(size=(130, 130)).astype(np.float32)
    outputs = model.run("f", {"g": g}, device="reference").outputs
    seen = np.tril(np.ones((130, 130))) if arguments else np.ones((130, 130))
    kept = outputs["y"] * seen.sum(1, keepdims=True) * 0.75
    np.testing.assert_allclose(kept, (kept > 0) * seen, atol=1e-5)
    assert kept.sum() / seen.sum() == pytest.approx(0.75, abs=0.02)
    np.testing.assert_allclose(outputs["dv"], outputs["y"].T @ g, atol=1e-5)


def test_a_bounded_batch_and_an_ensemble_go_by_blocks_too(build):
    build("""layer head() {
      module project = linear(3, 2)
      fn forward(x) {
        return scaled_dot_product_attention(project(x), x[..., :2], x, is_causal=true)
      }
    }
    module heads = ensemble(2, head())
    entry f(x: f32[N <= 2, 129, 3]) {
      dx = grad(sum(heads(x) ** 2), x)
      return dx
    }""").check("cpu", "--steps", 2)


def test_a_scan_that_recomputes_has_the_same_gradients(build, host_device):
    model = build("""entry f(x: f32[4, 3, 2, 5], w: f32[5, 5]) {
      fn gradients(recompute) {
        fn inner(h, e) {
          h = tanh(h @ w + e)
          if sum(e) > 0 { h = h * sigmoid(h @ w) }
          return h, sum(h)
        }
        h, ys = scan(lambda h, es: scan(inner, h, es), zeros(2, 5), x, recompute=recompute)
        dx, dw = grad(sum(h) + sum(ys ** 2), [x, w])
        return cat([flatten(g) for g in [dx, dw, grad(sum(dx ** 2), w)]])
      }
      kept, again = gradients(false), gradients(true)
      return kept, again
    }""")
    outputs = model.run("f", device=host_device).outputs
    assert np.abs(outputs["kept"]).min() > 0
    np.testing.assert_allclose(outputs["again"], outputs["kept"], rtol=1e-3, atol=1e-4)
