"""The sections that show how polc's speed holds up as one thing changes."""

import re
import statistics
import subprocess
from pathlib import Path
from time import sleep

from bench.harness import Harness, output_of
from bench.report import Row, Table
from bench.workloads import ROOT

WIDTHS = (17, 100, 400, 2048)
BATCHES = (1, 7, 64, 256, 4096, 65536)
CONVOLUTIONS = (  # Channels, image size, kernel, stride.
    (3, 32, 5, 1),
    (17, 15, 3, 2),
    (32, 20, 4, 2),
    (64, 9, 3, 1),
    (128, 8, 1, 1),
)
MAX_SWEEP_FLOPS = 2e11  # A larger step takes seconds, and shows nothing new.


def threads(harness: Harness) -> Table:
    """Two threads against one."""
    table = Table("Microseconds a call on one thread and on two")
    for workload in harness.workloads():
        artifact = harness.compile(workload.source)
        times = harness.race(
            {
                "1 thread": harness.polc(artifact, workload.entry),
                "2 threads": harness.polc(artifact, workload.entry, threads=2),
            }
        )
        table.rows.append(
            {
                "entry": workload.name,
                **times,
                "speed-up": times["1 thread"] / times["2 threads"],
                "barriers": harness.explain(artifact, workload.entry, "cpu_barriers"),
            }
        )
    return table


def ranks(harness: Harness) -> Table:
    """Two one-thread MPI ranks against one process, on masac.ir's update."""
    source = ROOT / "examples/models/masac.ir"
    parallel = harness.compile(source, "--data-parallel")
    timer = harness.build / "bench/polc-timer-mpi"
    mpirun = "mpirun", "--allow-run-as-root", "--bind-to", "core", "-n", 2

    def two_ranks() -> float:
        with harness.on_cores(2):
            return float(output_of(*mpirun, timer, parallel, "update", 1, 2 * harness.window))

    alone = harness.polc(harness.compile(source), "update")
    times = harness.race({"1 process": alone, "2 ranks": two_ranks})
    row: Row = {**times, "samples a second, times": 2 * times["1 process"] / times["2 ranks"]}
    return Table("Microseconds for masac.ir's update, with 256 samples on each rank", [row])


def _shares_of_peak(harness: Harness, artifact: Path, flops: dict[str, int] | None = None) -> Row:
    """`flops`, by entry, are for work that is not all in matmuls."""
    row: Row = {}
    for entry in ("forward", "update"):
        time = statistics.median(harness.windows(artifact, entry, harness.window / 4, 3))
        row[f"{entry} us"] = time
        floor = flops[entry] / harness.peak / 1e3 if flops else harness.floor(artifact, entry)
        row[f"{entry} % of peak"] = 100 * floor / time
    return row


def sweep(harness: Harness) -> Table:
    """The share of the FMA peak over widths and batches."""
    table = Table("An MLP with two hidden layers, on one core")
    for width in WIDTHS:
        for batch in BATCHES:
            if 6 * width * width * batch <= MAX_SWEEP_FLOPS:
                artifact = harness.compile(ROOT / "bench/models/mlp.ir", WIDTH=width, B=batch)
                shares = _shares_of_peak(harness, artifact)
                table.rows.append({"width": width, "batch": batch, **shares})
    return table


def conv(harness: Harness) -> Table:
    """The share of the FMA peak over convolutions."""
    table = Table("Two convolutions at batch 32, on one core")
    for shape in CONVOLUTIONS:
        defines = dict(zip(("CHANNELS", "SIZE", "KERNEL", "STRIDE"), shape, strict=True))
        artifact = harness.compile(ROOT / "bench/models/conv.ir", **defines)
        row: Row = {name.lower(): value for name, value in defines.items()}
        table.rows.append(row | _shares_of_peak(harness, artifact, _convolution_flops(*shape)))
    return table


def _convolution_flops(channels: int, size: int, kernel: int, stride: int) -> dict[str, int]:
    """Of conv.ir, whose first layer needs no gradient by its input."""
    between = size + 1 - kernel % 2
    sides = between, (between - kernel) // stride + 1
    first, second = (2 * 32 * (channels * kernel * side) ** 2 for side in sides)
    return {"forward": first + second, "update": 2 * first + 3 * second}


def sequence(harness: Harness) -> Table:
    """The recurrent update as the sequence grows."""
    source = ROOT / "examples/models/ppo_lstm.ir"
    table = Table("ppo_lstm.ir's update by sequence length, on one core")
    for steps in (32, 320, 3200):
        artifact = harness.compile(source, T=steps)
        time = statistics.median(harness.windows(artifact, "update", harness.window, 3))
        table.rows.append(
            {
                "T": steps,
                "compile s": harness.compile_seconds(source, f"-DT={steps}"),
                "artifact KB": artifact.stat().st_size // 1000,
                "scratch MB": harness.explain(artifact, "update", "scratch_bytes") / 1e6,
                "us": time,
                "us / T": time / steps,
            }
        )
    return table


def growth(harness: Harness) -> Table:
    """Compile time as the model grows."""
    template = (ROOT / "bench/models/mlp.ir").read_text()
    table = Table("Seconds to compile an MLP's forward pass and update; no two layers are alike")
    for depth in (4, 8, 16, 32, 64):
        source = harness.scratch / f"deep{depth}.ir"
        source.write_text(template.replace("[WIDTH, WIDTH]", str(list(range(64, 64 + depth)))))
        seconds = harness.compile_seconds(source)
        table.rows.append(
            {"layers": depth, "seconds": seconds, "ms a layer": 1e3 * seconds / depth}
        )
    return table


def guard(harness: Harness) -> Table:
    """What --guard costs."""
    table = Table("Microseconds a call without and with --guard, on one core")
    for workload in harness.workloads():
        if workload.entry == "update":
            plain, guarded = (harness.compile(workload.source, *f) for f in ((), ("--guard",)))
            times = harness.race(
                {"plain": harness.polc(plain, "update"), "guarded": harness.polc(guarded, "update")}
            )
            cost = 100 * (times["guarded"] / times["plain"] - 1)
            table.rows.append({"entry": workload.name, **times, "cost %": cost})
    return table


def drift(harness: Harness) -> Table:
    """Step time over a run long enough for dead units' moments to decay to denormals."""
    artifact = harness.compile(ROOT / "examples/models/dqn.ir")
    seconds, count = 5 * harness.window, 24
    times = harness.windows(artifact, "update", seconds, count)
    steps = int(1e6 * seconds / times[0])
    table = Table("Microseconds for dqn.ir's update over one long run")
    for start in range(0, count, 4):
        median = statistics.median(times[start : start + 4])
        table.rows.append({"from about step": start * steps, "us": median})
    return table


def _peak_megabytes(*command: str | Path | float) -> float:
    """Read while the program runs, since its final account would include this process's memory."""
    kilobytes = 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if peak := re.search(r"VmHWM:\s*(\d+)", status):
                kilobytes = int(peak[1])
            sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return kilobytes * 1024 / 1e6


def memory(harness: Harness) -> Table:
    """The peak memory of a SAC trainer."""
    trainer = harness.build / "examples/sac_pendulum"
    artifact = harness.compile(ROOT / "examples/models/sac.ir")
    commands = {
        "sac_pendulum, with 3000 transitions": (
            trainer,
            "--steps",
            3000,
            "--save",
            harness.scratch / "sac.safetensors",
        ),
        "sac.ir's update at its full size": (
            harness.build / "bench/polc-timer",
            artifact,
            "update",
        ),
    }
    rows: list[Row] = [
        {"program": name, "MB": _peak_megabytes(*each)} for name, each in commands.items()
    ]
    return Table("The peak resident memory of the whole process", rows)
