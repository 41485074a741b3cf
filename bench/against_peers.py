"""The sections that set polc beside PyTorch and JAX."""

import sys

from bench import contenders
from bench.harness import Harness, output_of
from bench.report import Row, Table
from bench.workloads import ATARI, ROOT

PEERS = ("eager", "torch.compile", "JAX")
SCAN = "JAX scan"


def entries(harness: Harness) -> Table:
    """The eight entries beside PyTorch eager, torch.compile and JAX."""
    table = Table(f"Microseconds a call on one core, whose FMA peak is {harness.peak:.0f} GFLOP/s")
    for workload in harness.workloads():
        artifact = harness.compile(workload.source)
        scanned = contenders.jax(workload, scanned=True)
        times = harness.race(
            {
                "polc": harness.polc(artifact, workload.entry),
                "eager": harness.in_process(contenders.pytorch(workload, compiled=False)),
                "torch.compile": harness.in_process(contenders.pytorch(workload, compiled=True)),
                "JAX": harness.in_process(contenders.jax(workload, scanned=False)),
                SCAN: harness.in_process(scanned, contenders.SCAN_STEPS),
            }
        )
        table.rows.append(
            {
                "entry": workload.name,
                "FMA floor": harness.floor(artifact, workload.entry) or None,
                **times,
                "best peer / polc": min(times[peer] for peer in PEERS) / times["polc"],
                "target": workload.target,
                "scan / polc": times[SCAN] / times["polc"],
            }
        )
    return table


def atari(harness: Harness) -> Table:
    """An A2C update from pixels at batch 80, beside PyTorch eager."""
    artifact = harness.compile(ATARI.source)
    times = harness.race(
        {
            "polc": harness.polc(artifact, ATARI.entry),
            "eager": harness.in_process(contenders.pytorch(ATARI, compiled=False)),
        }
    )
    row: Row = {
        "FMA floor": harness.floor(artifact, ATARI.entry),
        **times,
        "eager / polc": times["eager"] / times["polc"],
    }
    return Table("Microseconds for the Atari A2C update at batch 80, on one core", [row])


def cold(harness: Harness) -> Table:
    """Compiling sac.ir from empty caches, beside torch.compile and JAX."""
    ours = harness.compile_seconds(ROOT / "examples/models/sac.ir")
    table = Table("Seconds to compile SAC's act and update for the CPU, cold, on one core")
    table.rows.append({"compiler": "polc", "seconds": ours})
    for name, peer in (("torch.compile", "torch"), ("JAX", "jax")):
        seconds = float(output_of(sys.executable, "-m", "bench.cold", peer, "sac"))
        table.rows.append({"compiler": name, "seconds": seconds, "times polc's": seconds / ours})
    return table
