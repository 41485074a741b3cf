"""JAX's contenders. Resident calls run inside a `lax.scan`, which hides JAX's dispatch."""

from typing import Any

import jax
import jax.numpy as jnp

from bench.gpu.peers import Contender
from bench.peers import jax_runs, jax_steps
from bench.workloads import BATCH_COUNT, RUNS, Workload

SCAN_STEPS = 4 * BATCH_COUNT


def _whole_run(workload: Workload, is_rehearsal: bool) -> Contender:
    """Each call waits, which is nothing beside a run."""
    if is_rehearsal:
        train = jax_runs.compile_run(jax_runs.T * jax_runs.ENVS, seeds=2)
    else:
        train = jax_runs.compile_run(workload.defines["TOTAL_STEPS"], workload.seeds)
    return Contender(train, lambda: jax.device_get(train()), lambda: None)


def make_contender(workload: Workload, name: str, device: str) -> Contender:
    jax.config.update("jax_default_device", jax.devices(device)[0])
    jax.config.update("jax_default_matmul_precision", "high" if "tf32" in name else "highest")
    if workload in RUNS:
        return _whole_run(workload, is_rehearsal=device == "cpu")
    peer = jax_steps.make_peer(workload)
    batches = [tuple(batch.values()) for batch in workload.batches()]
    stacks = tuple(map(jnp.stack, zip(*batches, strict=True)))
    step = jax.jit(peer.function, donate_argnums=1)
    scan = jax.jit(jax_steps.scanned(peer, SCAN_STEPS), donate_argnums=1)
    latest: Any = None

    def resident() -> None:
        nonlocal latest
        peer.state, latest = scan(peer.fixed, peer.state, *stacks)

    def host() -> None:
        peer.state, outputs = step(peer.fixed, peer.state, *batches[0])
        jax.device_get(outputs)

    return Contender(resident, host, lambda: jax.block_until_ready(latest), SCAN_STEPS)
