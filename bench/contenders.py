"""PyTorch and JAX, set up to be as fast as they can be on one core."""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.workloads import BATCH_COUNT, Workload

Run = Callable[[int], None]  # Makes that many calls, and waits for them.

SCAN_STEPS = 100
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "polc"
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def prepare_process(cache: Path = CACHE) -> None:
    """Call this before either framework is imported."""
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache / "inductor")
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["JAX_CPU_ENABLE_ASYNC_DISPATCH"] = "0"
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache / "jax")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    # By default, malloc returns large tensors to the kernel, and every step faults them in again.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
    libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)


def compiler(compiled: bool) -> Callable[[Any], Any]:
    """What turns a PyTorch step into the contender's."""
    from bench.peers.torch_steps import compile_step

    return lambda step: compile_step(step, options={"cpp_wrapper": True}) if compiled else step


def pytorch(workload: Workload, compiled: bool) -> Run:
    from bench.peers import torch_steps

    return stepping(compiler(compiled)(torch_steps.make_step(workload)), workload)


def stepping(step: Callable[..., object], workload: Workload) -> Run:
    """Calls a PyTorch step on the workload's batches in turn."""
    import torch

    from bench.peers import torch_steps

    torch.set_flush_denormal(True)
    batches = torch_steps.make_batches(workload)

    def run(count: int) -> None:
        for index in range(count):
            step(*batches[index % BATCH_COUNT])

    return run


def jax(workload: Workload, scanned: bool) -> Run:
    """If `scanned`, one call makes SCAN_STEPS steps without coming back to Python."""
    import jax
    import jax.numpy as jnp

    from bench.peers import jax_steps

    peer = jax_steps.make_peer(workload)
    batches = [tuple(map(jnp.asarray, batch.values())) for batch in workload.batches()]

    if scanned:
        batches = [tuple(map(jnp.stack, zip(*batches, strict=True)))] * BATCH_COUNT
    function = jax_steps.scanned(peer, SCAN_STEPS) if scanned else peer.function
    step = jax.jit(function, donate_argnums=1)

    def run(count: int) -> None:
        fixed, state, outputs = peer.fixed, peer.state, None
        for index in range(count):
            state, outputs = step(fixed, state, *batches[index % BATCH_COUNT])
        peer.state, _ = jax.block_until_ready((state, outputs))

    return run
