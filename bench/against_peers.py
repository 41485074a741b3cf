"""The sections that set polc beside PyTorch and JAX."""

import sys
from collections.abc import Callable

from bench import contenders
from bench.harness import Contender, Harness, output_of
from bench.report import Row, Table
from bench.workloads import ATARI, ROOT, Workload

PEERS = ("eager", "torch.compile", "JAX")
SCAN = "scan"  # JAX, with 100 steps in a lax.scan.
CONTENDERS = ("polc", *PEERS, SCAN)


def _race(harness: Harness, workload: Workload, *names: str) -> dict[str, float]:
    """Only the contenders that are wanted are built, since some take minutes to compile."""
    peer = harness.in_process
    makers: dict[str, Callable[[], Contender]] = {
        "polc": lambda: harness.polc(harness.compile(workload.source), workload.entry),
        "eager": lambda: peer(contenders.pytorch(workload, compiled=False)),
        "torch.compile": lambda: peer(contenders.pytorch(workload, compiled=True)),
        "JAX": lambda: peer(contenders.jax(workload, scanned=False)),
        SCAN: lambda: peer(contenders.jax(workload, scanned=True), contenders.SCAN_STEPS),
    }
    return harness.race({name: makers[name]() for name in names if name in harness.contenders})


def _row(harness: Harness, workload: Workload, times: dict[str, float]) -> Row:
    if "polc" not in times:
        return {"entry": workload.name, **times}
    floor = harness.floor(harness.compile(workload.source), workload.entry)
    row: Row = {"entry": workload.name, "FMA floor": floor or None, **times}
    if peers := [times[peer] for peer in PEERS if peer in times]:
        row |= {"best peer / polc": min(peers) / times["polc"], "target": workload.target}
    if SCAN in times:
        row["scan / polc"] = times[SCAN] / times["polc"]
    return row


def entries(harness: Harness) -> Table:
    """The eight entries beside PyTorch eager, torch.compile and JAX."""
    table = Table(f"Microseconds a call on one core, whose FMA peak is {harness.peak:.0f} GFLOP/s")
    for workload in harness.workloads():
        table.rows.append(_row(harness, workload, _race(harness, workload, *CONTENDERS)))
    return table


def atari(harness: Harness) -> Table:
    """An A2C update from pixels at batch 80, beside PyTorch eager."""
    row = _row(harness, ATARI, _race(harness, ATARI, "polc", "eager"))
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
