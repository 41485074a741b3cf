"""Programmatic dependent launch. The test GPU holds each kernel that starts early to its rules."""

import json

import pytest

import harness

SMALL = json.loads((harness.MODELS / "small.json").read_text())
# A launch for each of four layers.
CHAIN = """
    module net = mlp(64, [128, 128, 128], 64)
    entry f(x: f32[32, 64]) {
      y = net(x)
      return y
    }"""


def early_launches(counters):
    return sum(kernel["early_launches"] for kernel in counters["kernels"].values())


@pytest.mark.parametrize(
    ("archs", "card", "fields", "expected"),
    [
        ("sm_90", 90, {"dependent_launch": "true"}, 3),
        ("sm_120", 120, {"dependent_launch": "true"}, 3),
        ("sm_90", 90, {}, 0),
        # The test GPU takes the oldest PTX, as a newer card would, and that cannot wait.
        ("sm_80,sm_90", 120, {"dependent_launch": "true"}, 0),
    ],
)
def test_all_but_the_first_start_early(build, counted, scheduled, archs, card, fields, expected):
    flags = scheduled(CHAIN, tile_weights=0, **fields)
    model = build(CHAIN, flags=[*flags, "--arch", archs])
    assert early_launches(counted(model, "check", "--steps", 1, arch=card)) == expected
    assert early_launches(counted(model, "run", "f", "--no-graph", arch=card)) == expected


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("td3.ir", {}),
        ("ppo_epoch.ir", {"tile_weights": 0, "library_work": 0, "library_extent": 5}),
        ("dqn_lstm.ir", {"loop_weights": 0}),
    ],
    ids=["branches", "loops beside cublas", "steps"],
)
def test_an_example_matches_the_reference(build, counted, scheduled, name, fields):
    path = harness.MODELS / name
    flags = scheduled(path.read_text(), dependent_launch="true", **fields)
    counters = counted(build(path, SMALL[name], [*flags, "--arch", "sm_90"]), "check")
    assert early_launches(counters) > 0
    assert (counters["blas_calls_run"] > 0) == ("library_work" in fields)
