"""The benchmark's peers must do the same work as polc."""

import numpy as np
import pytest
import torch

import polc
from bench.peers import jax_steps, torch_steps
from bench.workloads import WORKLOADS

WITHOUT_DRAWS = [each for each in WORKLOADS if each.entry != "act" and "sac" not in each.model]


@pytest.mark.parametrize("workload", WITHOUT_DRAWS, ids=lambda each: each.name)
def test_the_peers_give_polcs_outputs(workload):
    import jax

    model = polc.compile(workload.source, threads=1)
    assert not model.load_state_dict(workload.weights(), strict=False).unexpected_keys
    torch_step, peer = torch_steps.make_step(workload), jax_steps.make_peer(workload)
    jax_step = jax.jit(peer.function)
    for batch in workload.batches(3):
        expected = model.entries[workload.entry](**batch)
        peer.state, jax_outputs = jax_step(peer.fixed, peer.state, *batch.values())
        for outputs in (torch_step(*map(torch.from_numpy, batch.values())), jax_outputs):
            for actual, value in zip(outputs, expected, strict=True):
                np.testing.assert_allclose(actual, value, rtol=1e-3, atol=1e-5)
