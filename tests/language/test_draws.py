"""Beta, one-hot and multinomial draws: their distributions, and the gradients along them."""

import numpy as np
import pytest
import torch
from comparing import arrays, assert_all_close
from torch import distributions

DRAWS = 20000
PAIRS = [(0.2, 0.3), (0.5, 4), (1, 1), (1.01, 2.5), (7, 1.5), (40, 60), (900, 30)]

BETA = """
entry f(a: f32[N <= 140000, 1], b: f32[N, 1]) {
  x, logp = rsample(beta(a, b))
  dx_da, dx_db = grad(sum(x), [a, b])
  dlogp_da = grad(sum(logp), a)
  fixed, fixed_logp = sample(beta(a, b))
  score = grad(sum(fixed_logp + fixed[:, 0]), a)
  return x, logp, dx_da, dx_db, dlogp_da, fixed, score
}"""


def beta_draws(build, device, count):
    a, b = torch.tensor(PAIRS).repeat_interleave(count, 0).T[..., None]
    outputs = build(BETA).run("f", arrays({"a": a, "b": b}), device=device).outputs
    return a.double(), b.double(), {name: torch.tensor(x).double() for name, x in outputs.items()}


def test_beta_draws_have_pytorchs_distribution(build):
    drawn = beta_draws(build, "cpu", DRAWS)[2]["x"].view(len(PAIRS), -1)
    assert ((drawn > 0) & (drawn < 1)).all()
    for (a, b), x in zip(PAIRS, drawn, strict=True):
        twin = distributions.Beta(float(a), float(b)).sample([10 * DRAWS]).sort()[0]
        shares = torch.searchsorted(twin, x.float().sort()[0]) / len(twin)
        gaps = (shares - torch.linspace(0, 1, DRAWS))[x.sort()[0] < 1 - 1e-6]
        assert gaps.abs().max() < 2.2 / DRAWS**0.5, (a, b)  # Kolmogorov's test, at about 1e-4.


def test_beta_gradients_are_pytorchs(build, device):
    a, b, found = beta_draws(build, device, 30)
    is_inner = ((found["x"] < 0.99) & (found["fixed"] < 0.99))[:, 0]  # Where 1 - x is exact enough.
    a, x = a.requires_grad_(), found["x"].clone().requires_grad_()
    twin = distributions.Beta(a, b)
    by_a, by_x = torch.autograd.grad(twin.log_prob(x).sum(), [a, x], retain_graph=True)
    exact = {
        "logp": twin.log_prob(x)[:, 0],
        "dlogp_da": by_a + by_x * found["dx_da"],
        "score": torch.autograd.grad(twin.log_prob(found["fixed"]).sum(), a)[0],
    }
    for name, value in exact.items():
        torch.testing.assert_close(found[name][is_inner], value[is_inner], rtol=2e-3, atol=2e-3)
    with torch.no_grad():  # PyTorch's own are approximations, to about 1%.
        dx_da = torch._dirichlet_grad(x, a, a + b) * (1 - x)
        dx_db = -torch._dirichlet_grad(1 - x, b, a + b) * x
    for name, value in {"dx_da": dx_da, "dx_db": dx_db}.items():
        torch.testing.assert_close(found[name][is_inner], value[is_inner], rtol=2e-2, atol=1e-7)


def test_beta_gradients_are_exact_where_the_quantile_has_a_formula(build):
    """With b = 1, a draw is u ** (1 / a)."""
    a = np.float32(np.geomspace(0.1, 100, 1000))[:, None]
    found = build(BETA).run("f", {"a": a, "b": np.ones_like(a)}).outputs
    x = np.float64(found["x"])
    np.testing.assert_allclose(found["dx_da"], -x * np.log(x) / a, rtol=2e-4, atol=1e-7)


def test_a_beta_without_a_peak_has_a_mode(build):
    model = build("""entry f() {
        x = mode(beta([1.0, 1.0, 0.5, 0.2, 0.4], [1.0, 0.5, 1.0, 0.4, 0.2]))
        return x }""")
    assert model.run("f", device="reference").outputs["x"].tolist() == [0.5, 1, 0, 0, 1]


def test_one_hot_draws_pass_their_gradient_straight_through(build, host_device):
    logits, weights = torch.randn(2, 4, requires_grad=True), torch.randn(4)
    mask = torch.tensor([[True, False, True, True], [True] * 4])
    model = build(f"""entry f(logits: f32[2, 4], weights: f32[4], mask: bool[2, 4]) {{
        d = one_hot_categorical(expand(logits, {DRAWS}, 2, 4), mask, unimix=0.25)
        value, logp = rsample(d)
        through, fixed = [grad(mean(x * weights), logits) for x in [value, sample(d)[0]]]
        return value, logp, through, fixed }}""")
    inputs = arrays({"logits": logits, "weights": weights, "mask": mask})
    found = model.run("f", inputs, device=host_device).outputs
    mixed = 0.75 * logits.where(mask, -torch.inf).softmax(-1) + 0.25 * mask / mask.sum(1, True)
    twin = distributions.OneHotCategoricalStraightThrough(mixed)
    expected = {
        "logp": twin.log_prob(torch.tensor(found["value"])),  # It refuses what is not one-hot.
        "through": torch.autograd.grad((twin.rsample() * weights).mean(), logits)[0],
        "fixed": torch.zeros(2, 4),
    }
    assert_all_close(found, expected)
    np.testing.assert_allclose(found["value"].mean(0), mixed.detach(), atol=2 / DRAWS**0.5)
    assert not found["value"][:, 0, 1].any()


MULTINOMIAL = f"""
entry f(weights: f32[5]) {{
  repeated = multinomial(weights, {DRAWS}, replacement=true)
  rows = expand(weights, {DRAWS}, 5)
  single, orders = multinomial(rows, 1), multinomial(rows, 5)
  return repeated, single, orders
}}"""


@pytest.mark.parametrize("unit", [1.0, 1e-30, 5e37])
def test_multinomial_draws_in_proportion(build, unit):
    shares = np.array([0.1, 0, 0.4, 0.2, 0.3])
    found = build(MULTINOMIAL).run("f", {"weights": np.float32(10 * unit * shares)}).outputs
    orders = found["orders"]
    assert (np.sort(orders) == np.arange(5)).all() and (orders[:, -1] == 1).all()
    for first in found["repeated"], found["single"][:, 0], orders[:, 0]:
        assert 1 not in first
        np.testing.assert_allclose(np.bincount(first) / DRAWS, shares, atol=2 / DRAWS**0.5)
    pairs = np.bincount(5 * orders[:, 0] + orders[:, 1], minlength=25).reshape(5, 5) / DRAWS
    expected = np.outer(shares / (1 - shares), shares) * (1 - np.eye(5))
    np.testing.assert_allclose(pairs, expected, atol=2 / DRAWS**0.5)


@pytest.mark.parametrize("last", [0.0, -1.0, np.nan, np.inf])
def test_multinomial_refuses_weights_that_are_no_distribution(build, last):
    weights = np.float32([last != 0, 0, 0, 0, last])
    with pytest.raises(pytest.fail.Exception, match="multinomial needs finite weights"):
        build(MULTINOMIAL).run("f", {"weights": weights})


def test_a_beta_refuses_to_draw_without_positive_concentrations(build):
    with pytest.raises(pytest.fail.Exception, match="concentration that is not positive"):
        build(BETA).run("f", {"a": np.float32([[1], [0]]), "b": np.float32([[1], [1]])})
