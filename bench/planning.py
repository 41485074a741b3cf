"""The sections that show what the planner makes of shapes off the small MLP's path."""

import os
import re
import subprocess
from pathlib import Path

from bench import contenders
from bench.harness import Harness, output_of
from bench.report import Row, Table
from bench.workloads import ROOT, WIDE

MODELS = ROOT / "bench/models"
GROWING = {"norm_blocks": 400, "params": 3000, "elementwise_steps": 10000}
TUNED_MODELS = ("ensemble", "many_nets", "residual_critic", "transformer", "world_model")
TUNING_SECONDS_PER_ROUND = 6


def wide(harness: Harness) -> Table:
    """Recurrences whose weights fit no core's cache, beside PyTorch eager and on two threads."""
    table = Table("Milliseconds an update")
    for workload in WIDE:
        artifact = harness.compile(workload.source, **workload.defines)
        times = harness.race(
            {
                "polc": harness.polc(artifact, workload.entry),
                "2 threads": harness.polc(artifact, workload.entry, threads=2),
                "eager": harness.in_process(contenders.pytorch(workload, compiled=False)),
            }
        )
        row: Row = {"entry": workload.name, **{name: us / 1e3 for name, us in times.items()}}
        row["eager / polc"] = times["eager"] / times["polc"]
        row["speed-up"] = times["polc"] / times["2 threads"]
        table.rows.append(row)
    return table


def members(harness: Harness) -> Table:
    """What a member of an ensemble costs, by their number."""
    counts = 8, 32, 256
    source = MODELS / "ensemble.ir"
    times = harness.race(
        {str(n): harness.polc(harness.compile(source, P=n), "update") for n in counts}
    )
    each = {n: times[str(n)] / n for n in counts}
    rows: list[Row] = [
        {"members": n, "us a member": each[n], "against 8": each[n] / each[8]} for n in counts
    ]
    return Table("ensemble.ir's update, on one core", rows)


def _seconds_and_megabytes(*command: object) -> tuple[float, float]:
    with subprocess.Popen([str(word) for word in command]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, process.args)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def huge(harness: Harness) -> Table:
    """Compiling very long models, against a tenth of each."""
    table = Table("Processor seconds and peak memory to compile for the CPU")
    command = harness.build / "polc", "--target", "cpu", "-o", harness.scratch / "huge.so"
    for name, size in GROWING.items():
        source = MODELS / "growing" / f"{name}.ir"
        tenth, whole = (
            _seconds_and_megabytes(*command, source, f"-DN={n}") for n in (size // 10, size)
        )
        row: Row = {"model": name, "N": size, "s": whole[0], "MB": whole[1]}
        table.rows.append(
            row | {"s / tenth's": whole[0] / tenth[0], "MB / tenth's": whole[1] / tenth[1]}
        )
    return table


def _tuned_rows(harness: Harness, source: Path, *entry: str) -> list[Row]:
    seconds = TUNING_SECONDS_PER_ROUND * harness.rounds
    flags = "--threads", 1, "--seconds", seconds, "-o", harness.scratch / "schedule"
    printed = output_of(harness.build / "polc", "tune", source, *entry, *flags)
    return [
        {"entry": f"{source.stem}.{name}", "gain": float(gain), "schedules timed": int(timed)}
        for name, gain, timed in re.findall(r"^(\w+) .* ([\d.]+)x +(\d+)$", printed, re.MULTILINE)
    ]


def tuning(harness: Harness) -> Table:
    """What `polc tune` gains over the default schedules."""
    table = Table("The default's time over the tuned schedule's, on one core")
    for workload in harness.workloads():
        table.rows += _tuned_rows(harness, workload.source, workload.entry)
    for name in () if harness.rows else TUNED_MODELS:
        table.rows += _tuned_rows(harness, MODELS / f"{name}.ir")
    return table


def baseline(harness: Harness) -> Table:
    """The eight entries beside those of the compiler that POLC_BASELINE names, if it is set."""
    table = Table("Microseconds a call on one core")
    compiler, theirs = os.environ.get("POLC_BASELINE"), harness.scratch / "baseline.so"
    for workload in harness.workloads() if compiler else ():
        output_of(compiler, workload.source, "--target", "cpu", "-o", theirs)
        artifacts = {"baseline": theirs, "polc": harness.compile(workload.source)}
        times = harness.race(
            {name: harness.polc(path, workload.entry) for name, path in artifacts.items()}
        )
        table.rows.append(
            {"entry": workload.name, **times, "ratio": times["polc"] / times["baseline"]}
        )
    return table
