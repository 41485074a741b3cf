"""The peers of the benchmark's `models` must do the same work as polc."""

import json

import numpy as np
import pytest
import torch

import polc
from bench.whole_models import CASES
from harness import ROOT

# These hide the library's draws from the model, as the test hides PyTorch's from the peer.
WITHOUT_DRAWS = """
fn randperm(n) { return arange(n) }
fn sample(d) {
  return [mode(d), log_prob(d, mode(d))] if hasattr(d, "probs") else d.sample(noise=0.0)
}
fn rsample(d) {
  return [mode(d) + (d.probs - detach(d.probs)), none] if hasattr(d, "probs") else d.rsample(0.0)
}
"""


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_peer_gives_polcs_outputs(case, monkeypatch):
    monkeypatch.setattr(torch, "randperm", torch.arange)
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    monkeypatch.setattr(torch, "rand_like", lambda x: torch.full_like(x, 0.5))
    path = ROOT / case.source
    small = json.loads((path.parent / "small.json").read_text())[path.name]
    model = polc.compile(
        source=WITHOUT_DRAWS + path.read_text(), defines=small | case.defines, threads=1
    )
    step = case.peer(model, compiled=False)
    for batch in case.workload(model).batches(3):
        expected = model.entries[case.entry](**batch)
        for actual, value in zip(
            step(*map(torch.from_numpy, batch.values())), expected, strict=True
        ):
            np.testing.assert_allclose(actual, value, rtol=1e-4, atol=1e-5)
