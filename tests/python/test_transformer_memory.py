"""ppo_transformer.ir's cache gives what its update computes, and it learns to remember."""

import json
import re
import sys

import numpy as np
import pytest

import harness
import polc

MODEL = harness.MODELS / "ppo_transformer.ir"
SMALL = json.loads((harness.MODELS / "small.json").read_text())[MODEL.name]


def test_it_passes_the_check_on_cuda(build):
    build(MODEL, SMALL).check("cuda", "--steps", 1)


def test_acting_from_the_cache_agrees_with_the_whole_sequence():
    model, rng = polc.compile(MODEL, defines=SMALL | {"LR": 0.0}), np.random.default_rng(0)
    starts = np.array([[1, 0, 0, 0], [1, 0, 1, 0], [1, 1, 0, 1]], bool)
    # In the second round, the first environment starts afresh only because its memory is full.
    for is_init in (starts, starts & np.array([[False], [True], [True]])):
        obs = rng.normal(size=(3, 4, SMALL["OBS"])).astype(np.float32)
        steps = [[np.array(x) for x in model.act(obs[:, t], is_init[:, t])] for t in range(4)]
        action, logp, value = (np.stack(column, 1) for column in zip(*steps, strict=True))
        losses = model.update(obs, is_init, action, logp, obs[..., 0], value)
        # Standardised advantages sum to zero only if every ratio is 1.
        assert losses.policy_loss == pytest.approx(0, abs=1e-5)
        assert losses.value_loss == pytest.approx(0, abs=1e-9)


def test_it_learns_to_recall_a_cue_on_five_seeds():
    script = harness.ROOT / "examples/python/transformer_recall.py"
    done = harness.execute(sys.executable, script, env={"PYTHONPATH": harness.BUILD / "python"})
    shares = [float(share) for share in re.findall(r": ([\d.]+) right", done.stdout)]
    assert len(shares) == 5 and min(shares) > 0.8
