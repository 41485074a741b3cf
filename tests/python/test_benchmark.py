"""The benchmark's peers must do the same work as polc."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import polc
from bench.peers import jax_runs, jax_steps, torch_steps
from bench.runs import WHOLE_RUN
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


def test_the_whole_runs_peer_has_polcs_dynamics_and_loss(tmp_path):
    import jax

    (tmp_path / "parts.ir").write_text(f"""import "{WHOLE_RUN}"
    entry parts(obs: f32[ENVS, 4], action: i64[ENVS], old: f32[4, ENVS]) {{
      after, _, done, _ = env_step(record(obs=obs, time=zeros(ENVS, dtype=i64)), action)
      logp, value, advantage, target = old
      loss = sum(ppo_loss(categorical(actor(obs)), critic(obs)[:, 0], action, logp,
                          standardize(advantage), target, value, critic_coeff=0.25,
                          distance=l2_distance))
      return after, done, loss
    }}""")
    model = polc.compile(tmp_path / "parts.ir", threads=1)
    random = np.random.default_rng(0)
    obs, old = np.float32(random.normal(0, [[[0.05]], [[1]]], (2, 4, 4)))
    obs[0, 0], action = 2.5, np.array([0, 1, 1, 0])
    ours = model.parts(obs, action, old)

    carts = jax_runs.Cart(obs, np.zeros(4, np.int32))
    after, done, _ = jax.jit(jax.vmap(jax_runs.step, (None, 0, 0)))(
        jax.random.key(0), carts, action
    )
    assert ours.done.tolist() == done.tolist() == [True, False, False, False]
    np.testing.assert_allclose(ours.after_obs[1:], after.obs[1:], atol=1e-6)
    params = {name: value.T for name, value in model.state_dict().items()}
    params = jax_steps.select(params, "actor") | jax_steps.select(params, "critic")
    loss = jax.jit(jax_runs.loss)(params, jax_runs.Rows(obs, action, *old))
    np.testing.assert_allclose(ours.loss, loss, rtol=1e-4)
