"""Totals of the examples' plans, which are too long to stand in tests/plans/cases."""

import re

import pytest

import harness


def cpu_entry(build, model, entry, defines=None):
    return build(model, defines).explain()["entries"][entry]


def plan_of(path, entry, *flags):
    text = harness.polc(path, "--target", "cpu", "--emit", "plan", *flags).stdout
    return re.search(rf"^entry {entry}:.*?(?=^entry |\Z)", text, re.M | re.S)[0]


@pytest.mark.parametrize(
    ("model", "entry", "barriers"),
    [
        ("sac", "act", 1),
        ("ppo_lstm", "act", 2),
        ("ppo", "advantages", 1),
        ("dqn", "update", 3),
        ("ppo", "update", 7),
        ("sac", "update", 6),
        ("ppo_lstm", "update", 7),
        ("masac", "update", 6),
    ],
)
def test_barrier_counts(build, model, entry, barriers):
    assert cpu_entry(build, harness.MODELS / f"{model}.ir", entry)["cpu_barriers"] == barriers


def test_the_row_stages_of_sac_have_work_for_16_threads(build):
    stages = cpu_entry(build, harness.MODELS / "sac.ir", "update")["cpu"]["stages"]
    tiles = [
        sum(task["tiles"] for task in stage["tasks"])
        for stage in stages
        if any(kernel["kind"] == "matmul" for task in stage["tasks"] for kernel in task["kernels"])
    ]
    assert len(tiles) == 4
    assert min(tiles) >= 16


@pytest.mark.parametrize("steps", [320, 3200, 32000])
def test_a_long_sequence_needs_no_more_matmuls_and_few_barriers(steps):
    plan = plan_of(harness.MODELS / "ppo_lstm.ir", "update", f"-DT={steps}")
    assert plan.count("matmul [") == 11
    # A recurrence that is long enough to pause has stages of its own.
    assert plan.count("pausing") <= 2
    assert plan.count("  stage\n") <= 9 + 2 * plan.count("pausing")


def test_the_patches_of_a_convolution_are_not_kept(build):
    update = cpu_entry(build, harness.ROOT / "bench" / "models" / "atari.ir", "update")
    patch_bytes = 4 * 80 * (20 * 20 * 256 + 9 * 9 * 512 + 7 * 7 * 576)
    assert update["scratch_bytes"] < patch_bytes


NORMED = """
const B = 0
const T = 0
module net = sequential(linear(8, 256), layer_norm(256), linear(256, 24))
param position: f32[T, 8] = randn(T, 8)
optimizer opt = sgd([net, position], lr=0.1)

entry update(x: f32[B, T, 8]) {
  loss = mean(softmax(net(x + position)) ** 2)
  minimize(loss, opt)
  return loss
}
"""


@pytest.mark.parametrize(("batch", "steps"), [(2, 1024), (8, 360)])
def test_maps_in_strips_match_the_reference(build, batch, steps):
    model = build(NORMED, {"B": batch, "T": steps})
    assert "for t0 in" in plan_of(model.path, "update", f"-DB={batch}", f"-DT={steps}")
    assert "ok" in model.check("cpu", "--steps", 1).stdout
