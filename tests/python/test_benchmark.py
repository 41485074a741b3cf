"""The benchmark's peers must do the same work as polc."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import polc
from bench.peers import jax_steps, torch_steps
from bench.workloads import WIDE, WORKLOADS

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


def test_the_wide_cells_peer_gives_polcs_losses():
    workload = replace(WIDE[0], defines={"D": 24, "H": 16})
    model = polc.compile(workload.source, defines=workload.defines, threads=1)
    assert not model.load_state_dict(workload.weights(), strict=False).unexpected_keys
    step = torch_steps.make_step(workload)
    for batch in workload.batches(3):
        np.testing.assert_allclose(
            step(torch.from_numpy(batch["x"]))[0], model.update(**batch), rtol=1e-4
        )
