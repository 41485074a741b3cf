"""Faults that are often reported against RL libraries, each with a small input and its right
value."""

import math

import numpy as np
import pytest
from comparing import arrays, assert_all_close

NAN = math.nan

# The values come in as inputs, so that the kernels compute them and not the simplifier.
DISTRIBUTIONS = """
    entry f(far: f32[1], zero: f32[1], one: f32[1], logits: f32[3], mask: bool[3]) {
      _, saturated = rsample(tanh_normal(far, 0.1 * one), noise=zero)
      by_loc = grad(saturated, far)
      on_bound = log_prob(tanh_normal(zero, one), one)
      _, rescaled = rsample(tanh_normal(zero, one, low=-2.0, high=2.0), noise=one)
      masked = entropy(categorical(logits, mask=mask))
      by_logits = grad(masked, logits)
      return saturated, by_loc, on_bound, rescaled, masked, by_logits
    }"""

RECURRENT = """
    module core = lstm(1, 1)
    init {
      for weight in parameters(core) { assign(weight, 1.0 if ndim(weight) == 2 else 0.0) }
    }
    entry f(x: f32[1, 3, 1], is_init: bool[1, 3], mask: bool[1, 3]) {
      y, h, _ = core(x, zeros([1, 1, 1]), zeros([1, 1, 1]), is_init=is_init, mask=mask)
      by_x = grad(sum(h), x)
      by_weights = cat([flatten(g) for g in grad(sum(h), core)])
      return y, h, by_x, by_weights
    }"""

TARGETS = """
    entry f(x: f32[3], mask: bool[3], value: f32[3], next_value: f32[3], done: bool[3],
            lone: f32[1], equal: f32[2]) {
      loss = mse_loss(x, zeros([3]), mask=mask)
      by_x = grad(loss, x)
      advantage, value_target = gae(ones([3]), value, next_value, done & ~done, done, 0.9, 0.8, 0)
      lone, equal = standardize(lone), standardize(equal)
      return loss, by_x, advantage, value_target, lone, equal
    }"""

STATEFUL = """
    param w: f32[] = 0.0
    optimizer opt = adam(w)
    entry anneal(lr: f32[]) {
      assign(opt.lr, lr)
      minimize(w, opt)
    }

    param v: f32[] = 0.0
    optimizer slow = adam(v, lr=0.1, eps=1e-5)
    entry tiny(g: f32[]) { minimize(g * v, slow) }

    module norm = batch_renorm(1, momentum=0.0, warmup_steps=1)
    entry renorm(x: f32[2, 1]) {
      y = norm(x, training=true)
      return y
    }

    layer holder(start) {
      param weight: f32[] = start
      buffer statistic: f32[] = start
    }
    module source = holder(1.0)
    module target = holder(0.0)
    entry follow() { soft_update(target, source, tau=0.25) }
"""


@pytest.fixture
def run(build, device):
    def call(source, entry="f", state=None, repeat=1, **inputs):
        return build(source).run(entry, arrays(inputs), device=device, state=state, repeat=repeat)

    return call


def test_distributions_at_their_edges(run):
    inputs = {"far": [20.0], "zero": [0.0], "one": [1.0], "logits": [1.0, 2.0, 3.0]}
    outputs = run(DISTRIBUTIONS, mask=[True, True, False], **inputs).outputs
    assert_all_close(outputs, {"saturated": 39.997352, "by_loc": [2.0], "rescaled": -1.244524})
    assert outputs["on_bound"] == pytest.approx(-14.1, abs=0.05)
    assert_all_close(outputs, {"masked": 0.582203, "by_logits": [0.196612, -0.196612, 0.0]})


def test_a_reset_comes_before_its_step(run):
    flags = {"is_init": [[False, False, True]], "mask": [[True] * 3]}
    outputs = run(RECURRENT, x=np.ones((1, 3, 1)), **flags).outputs
    assert_all_close(outputs, {"y": [[[0.369606], [0.650535], [0.369606]]]})
    assert (outputs["by_x"].ravel() != 0).tolist() == [False, False, True]


def test_the_final_state_comes_before_the_padding(run):
    flags = {"is_init": [[False, False, True]], "mask": [[True, True, False]]}
    outputs = run(RECURRENT, x=[[[1.0], [1.0], [NAN]]], **flags).outputs
    assert_all_close(outputs, {"h": [[[0.650535]]], "y": [[[0.369606], [0.650535], [0.0]]]})
    assert np.isfinite(outputs["by_x"]).all() and np.isfinite(outputs["by_weights"]).all()


def test_masked_means_truncation_and_degenerate_advantages(run):
    inputs = {
        "x": [1.0, 3.0, NAN],
        "mask": [True, True, False],
        "value": [1.0, 2.0, 3.0],
        "next_value": [2.0, 10.0, 4.0],
        "done": [False, True, False],
    }
    outputs = run(TARGETS, lone=[5.0], equal=[2.0, 2.0], **inputs).outputs
    assert_all_close(outputs, {"loss": 5.0, "by_x": [1.0, 3.0, 0.0]})
    assert_all_close(outputs, {"advantage": [7.56, 8.0, 1.6], "value_target": [8.56, 10.0, 4.6]})
    assert_all_close(outputs, {"lone": [5.0], "equal": [0.0, 0.0]})


def test_the_learning_rate_is_state(run):
    state = None
    for lr, w in [(0.1, -0.1), (0.05, -0.15), (0.0, -0.15)]:
        state = run(STATEFUL, "anneal", state, lr=lr).state
        assert_all_close(state, {"w": w})


def test_adams_epsilon_is_outside_the_bias_correction(run):
    assert_all_close(run(STATEFUL, "tiny", g=1e-5).state, {"v": -0.05})


def test_batch_renorm_stops_counting_after_its_warm_up(run):
    outputs = run(STATEFUL, "renorm", repeat=3, x=[[0.0], [4.0]]).outputs
    assert_all_close(outputs, {"y": [[0.0], [4.0]]}, tolerance=1e-4)


@pytest.mark.parametrize(("repeat", "weight"), [(1, 0.25), (2, 0.4375)])
def test_a_target_update_copies_buffers(run, repeat, weight):
    state = run(STATEFUL, "follow", repeat=repeat).state
    assert_all_close(state, {"target.weight": weight, "target.statistic": 1.0})
