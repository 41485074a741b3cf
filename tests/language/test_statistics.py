"""Running statistics stay right when each sample is a billionth of the whole."""

import numpy as np
import pytest

SOURCE = """
    const ROWS = 1
    const STEPS = 2000
    module norm = running_norm(1)
    entry feed(centre: f32[]) {
      fn step(sign, _) {
        norm.update(centre + sign * f32(1 - arange(ROWS)[:, none] % 2 * 2))
        return -sign, none
      }
      scan(step, 1.0, length=STEPS)
    }
"""


def feed(model, device, centres, state=None):
    """Samples lie 1 above and 1 below each centre in turn. Gives the count, mean and variance."""
    for centre in centres:
        state = model.run("feed", {"centre": np.float32(centre)}, device=device, state=state).state
    return [state[f"norm.{name}"].item() for name in ("count", "running_mean", "running_var")]


@pytest.mark.parametrize(("rows", "steps"), [(1, 10**6), (1000, 500_000)])
def test_a_long_run(build, rows, steps):
    moments = feed(build(SOURCE, {"ROWS": rows, "STEPS": steps}), "cpu", [100, 102])
    assert moments == [2 * rows * steps, pytest.approx(101, rel=2e-7), pytest.approx(2, rel=1e-5)]


def test_single_rows_count_after_a_billion(build, device):
    state = {
        "norm.count": 10**9,
        "norm.running_mean": np.float32([100]),
        "norm.running_var": np.float32([10**6]),
    }
    share = 2000 / (10**9 + 2000)
    variance = (1 - share) * 10**6 + share * 1 + share * (1 - share) * 3000**2
    expected = [10**9 + 2000, 100 + share * 3000, variance]
    assert feed(build(SOURCE), device, [3100], state) == pytest.approx(expected, rel=1e-7)


def test_what_was_dropped_from_a_replaced_mean_is_forgotten(build, host_device):
    state = {"norm.count": 10**9, "norm._mean_residual": np.float32([0.03])}
    assert feed(build(SOURCE), host_device, [0], state)[1] == pytest.approx(0, abs=1e-9)


def test_equal_rows_have_no_variance(build, host_device):
    model = build("module norm = running_norm(1)\nentry f(x: f32[7, 1]) { norm.update(x) }")
    x = np.full([7, 1], 100.1, np.float32)
    state = model.run("f", {"x": x}, device=host_device, repeat=3).state
    assert (state["norm.running_mean"], state["norm.running_var"]) == (x[0], 0)
