"""The sections that use polc through its Python package."""

import csv
import statistics
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from bench.harness import Harness, output_of
from bench.report import Row, Table
from bench.workloads import BATCH_COUNT, ROOT

MUJOCO_TASK = "InvertedDoublePendulum-v5"


def _repeated(
    function: Callable[..., Any], batches: Sequence[Sequence[Any]]
) -> Callable[[int], None]:
    def run(count: int) -> None:
        for index in range(count):
            function(*batches[index % BATCH_COUNT])

    return run


def _trivial_source(folder: Path, inputs: int, outputs: int) -> Path:
    path = folder / f"trivial_{inputs}_{outputs}.ir"
    total = " + ".join(f"x{i}" for i in range(inputs))
    declared = ", ".join(f"x{i}: f32[1, 17]" for i in range(inputs))
    lines = [f"y{i} = {total} + {i + 1}" for i in range(outputs)]
    lines.append(f"return {', '.join(f'y{i}' for i in range(outputs))}")
    path.write_text("\n".join([f"entry f({declared}) {{", *lines, "}"]))
    return path


def calls(harness: Harness) -> Table:
    """What a call from Python adds to the C call, beside a call of jax.jit."""
    import jax
    import numpy as np
    import torch

    import polc

    table = Table("Microseconds for an entry that only adds its inputs, each f32[1, 17]")
    for inputs, outputs in ((1, 1), (5, 3)):
        artifact = harness.compile(_trivial_source(harness.scratch, inputs, outputs))
        entry = polc.load(artifact, threads=1).f
        doubles = [
            [*batch] for batch in np.random.default_rng(0).random((BATCH_COUNT, inputs, 1, 17))
        ]
        floats = [[array.astype(np.float32) for array in batch] for batch in doubles]
        tensors = [[torch.from_numpy(array) for array in batch] for batch in floats]
        jitted = jax.jit(lambda *xs, count=outputs: [sum(xs) + i + 1 for i in range(count)])

        def through_jax(*arrays: Any, jitted: Any = jitted) -> Any:
            return [np.asarray(output) for output in jitted(*arrays)]

        times = harness.race(
            {
                "C": harness.polc(artifact, "f"),
                "NumPy": harness.in_process(_repeated(entry, floats)),
                "NumPy float64": harness.in_process(_repeated(entry, doubles)),
                "PyTorch tensors": harness.in_process(_repeated(entry, tensors)),
                "jax.jit on NumPy": harness.in_process(_repeated(through_jax, floats)),
            }
        )
        added = times["NumPy"] - times["C"]
        table.rows.append({"inputs": inputs, "outputs": outputs, **times, "NumPy - C": added})
    return table


def _train(harness: Harness, task: str, *options: str | int) -> list[dict[str, str]]:
    """The rows of the example's log."""
    log = harness.scratch / "curves.csv"
    script = ROOT / "examples/python/sac_gymnasium.py"
    output_of(sys.executable, script, "--env", task, "--csv", log, *options)
    with log.open() as file:
        return list(csv.DictReader(file))


def loops(harness: Harness) -> Table:
    """A whole SAC training loop on Gymnasium, beside the same loop in PyTorch."""
    table = Table("Microseconds for a step of the environment and an update, on one core")
    warmup = 300
    stretch = max(int(1000 * harness.window), 2)
    for task, width in (("Pendulum-v1", 64), ("Pendulum-v1", 256), (MUJOCO_TASK, 256)):
        steps = warmup + stretch * (harness.rounds + 1)
        options = "--hidden", width, "--warmup", warmup, "--steps", steps, "--every", stretch
        log = _train(harness, task, *options, "--episodes", 1)
        times = {}
        for agent in ("polc", "torch"):
            clock = [float(row["seconds"]) for row in log if row["agent"] == agent]
            spans = [later - earlier for earlier, later in pairwise(clock[-harness.rounds - 1 :])]
            times[agent] = 1e6 * statistics.median(spans) / stretch
        ratio = times["torch"] / times["polc"]
        table.rows.append({"task": task, "width": width, **times, "torch / polc": ratio})
    return table


def mujoco(harness: Harness) -> Table:
    """SAC's learning curve on a MuJoCo task, beside PyTorch's. It runs only when it is named."""
    log = _train(harness, MUJOCO_TASK, "--steps", 15_000, "--every", 1500, "--episodes", 5)
    rows: dict[str, Row] = {}
    for line in log:
        row = rows.setdefault(line["step"], {"step": int(line["step"])})
        row[f"{line['agent']} return"] = float(line["return"])
        row[f"{line['agent']} seconds"] = float(line["seconds"])
    return Table(f"SAC on {MUJOCO_TASK}: the mean return of five episodes", list(rows.values()))
