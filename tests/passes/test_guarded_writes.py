"""With --guard, no write that depends on a gradient stores NaN or infinity."""

import numpy as np
import pytest

from harness import save_tensors

SOURCE = """
    param w: f32[2] = 1
    buffer moment: f32[2] = 0
    buffer least: f32[3] = inf
    optimizer plain = sgd(w)
    optimizer no_eps = adam(w, eps=0)
    layer normalised(weight) { fn forward(g, lr, step) { return weight - lr * g / norm(g) } }
    optimizer custom = custom_optimizer(w, normalised)

    fn slope(x) { return grad(sum(w * x), w) }

    entry own_step(x: f32[2]) { assign(w, w - 0.1 * slope(x)) }
    entry only_loss(x: f32[2]) { assign(w, w - 0.1 * grad(sum(w + x), w)) }
    entry through_buffer(x: f32[2]) {
      assign(moment, slope(x) ** 2)
      assign(w, w - moment / sqrt(moment))
    }
    entry through_carry(x: f32[2]) {
      fn step(g, _) {
        assign(moment[[0]], 1 / g[:1])
        return slope(x), none
      }
      scan(step, ones(2), length=2)
    }
    entry beside_infinity(x: f32[2]) {
      assign(least, where(arange(3) == 0, log(norm(slope(x))), least))
    }
    entry bad_rate(x: f32[2]) {
      assign(plain.lr, 1 / x[0])
      minimize(sum(w), plain)
    }
    entry zero_over_zero(x: f32[2]) { minimize(sum(w * x), no_eps) }
    entry own_rule(x: f32[2]) { minimize(sum(w * x), custom) }
    entry given(x: f32[2]) { apply_gradients(plain, x) }
    entry only_output(x: f32[2]) {
      assign(least[:2], x)
      g = slope(x)
      return g
    }
"""
POISONS = {
    "own_step": np.nan,
    "only_loss": np.inf,
    "through_buffer": 0,
    "through_carry": 0,
    "beside_infinity": 0,
    "bad_rate": 0,
    "zero_over_zero": 0,
    "own_rule": 0,
    "given": np.nan,
}


def call(build, device, folder, entry, x):
    inputs = save_tensors(folder / "inputs", {"x": np.float32([x, x])})
    model = build(SOURCE, flags=["--guard"])
    return model.command("run", device, entry, "--inputs", inputs, "--no-trace", check=False)


@pytest.mark.parametrize("entry", POISONS)
def test_only_a_bad_write_is_refused(build, device, tmp_path, entry):
    assert "not finite" in call(build, device, tmp_path, entry, POISONS[entry]).stderr
    assert call(build, device, tmp_path, entry, 3).returncode == 0


def test_a_gradient_that_is_not_stored_is_not_checked(build, device, tmp_path):
    assert call(build, device, tmp_path, "only_output", np.nan).returncode == 0


def test_compiled_code_puts_back_what_the_reference_does(build, compiled_device):
    source = """
        param w: f32[2] = 1
        buffer calls: i64[] = 0
        entry f() {
          assign(calls, calls + 1)
          assign(w, w - 0.1 * grad(sum(w * log(rand([2]) - 0.3)), w))
        }"""
    build(source, flags=["--guard"]).check(compiled_device, "--steps", 12)
