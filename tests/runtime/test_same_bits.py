"""The same artifact, seed and inputs give the same bits. POLC_LONG_RUN sets the number of steps."""

import os

import numpy as np
import pytest

from harness import LEARNER, MODELS, assert_same_bits

STEPS = int(os.environ.get("POLC_LONG_RUN", "200"))

# Large enough that their stages are shared between threads, and no multiple of any tile.
SHARED = {
    "sac": {"H": 100, "B": 77},
    "ppo_lstm": {"H": 50, "B": 19, "T": 9},
    # Its tiles are handed out by quarters, which a lone thread runs four at a time.
    "dqn": {"B": 128},
}


def assert_same_results(actual, expected):
    assert_same_bits(actual.outputs, expected.outputs)
    assert_same_bits(actual.state, expected.state)


@pytest.mark.parametrize("name", SHARED)
def test_over_runs_threads_and_a_resume(build, name):
    model = build(MODELS / f"{name}.ir", SHARED[name])

    def run(threads, steps, state=None):
        return model.run("update", seed=5, repeat=steps, state=state, flags=["--threads", threads])

    expected = run(1, STEPS)
    assert all(np.isfinite(value).all() for value in expected.state.values())
    for threads in (1, 2, 3, 8):
        assert_same_results(run(threads, STEPS), expected)
    halfway = run(3, STEPS // 2)
    assert_same_results(run(2, STEPS - STEPS // 2, halfway.state), expected)


def test_with_and_without_a_graph_and_across_a_resume(build):
    model = build(LEARNER)
    steps = STEPS // 10
    expected = model.run("update", device="cuda", repeat=2 * steps)
    halfway = model.run("update", device="cuda", repeat=steps, flags=["--no-graph"])
    resumed = model.run("update", device="cuda", repeat=steps, state=halfway.state)
    assert_same_results(resumed, expected)


def test_a_resume_in_the_reference(build):
    model = build(LEARNER)
    halfway = model.run("update", device="reference", repeat=2)
    resumed = model.run("update", device="reference", repeat=2, state=halfway.state)
    assert_same_results(resumed, model.run("update", device="reference", repeat=4))
