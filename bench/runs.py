"""Whole training runs and populations, beside JAX.

python -m bench.runs polc|jax prints the seconds from source to a first result.
python -m bench.runs MEMBERS prints what a population costs.
"""

import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from bench import contenders
from bench.harness import Contender, Harness, output_of, seconds_of
from bench.report import Row, Table
from bench.workloads import ROOT

WHOLE_RUN = ROOT / "bench/models/whole_run.ir"
BREAKOUT = ROOT / "bench/models/breakout_steps.ir"
UPDATE_STEPS = 512
BREAKOUT_ENVS, BREAKOUT_STEPS = 128, 32

Result = TypeVar("Result")


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _forget_compilations() -> None:
    import jax

    jax.config.update("jax_enable_compilation_cache", False)


def _compile(source: Path, members: int = 1, threads: int = 1, **defines: int) -> Any:
    import polc

    population = members if members > 1 else None
    return polc.compile(source, defines=defines, population=population, threads=threads)


def _once(harness: Harness, call: Callable[[], object], cores: int = 1) -> Contender:
    def microseconds() -> float:
        with harness.on_cores(cores):
            return 1e6 * seconds_of(call)

    return microseconds


def _row(work: str, times: dict[str, float], goal: float, ours: float, theirs: float) -> Row:
    row: Row = {"work": work, "polc": times["polc"] / 1e3, "JAX": times["JAX"] / 1e3}
    row |= {"JAX / polc": times["JAX"] / times["polc"], "goal": goal}
    return row | {"polc compiles, s": ours, "JAX compiles, s": theirs}


def _training(harness: Harness, seeds: int, steps: int, goal: float) -> Table:
    from bench.peers import jax_runs

    _forget_compilations()
    model, ours = _timed(lambda: _compile(WHOLE_RUN, seeds, TOTAL_STEPS=steps))
    peer, theirs = _timed(lambda: jax_runs.compile_run(steps, seeds))
    racers = {"polc": _once(harness, model.train), "JAX": _once(harness, peer)}
    if seeds > 1:
        with harness.on_cores(2):
            threaded = _compile(WHOLE_RUN, seeds, threads=2, TOTAL_STEPS=steps)
        racers["2 threads"] = _once(harness, threaded.train, cores=2)
    times = harness.race(racers)
    row = _row(f"{seeds} by {steps:,} steps", times, goal, ours, theirs)
    if seeds > 1:
        row["speed-up on 2 threads"] = times["polc"] / times["2 threads"]
    return Table("Milliseconds for whole_run.ir, on one core", [row])


def run(harness: Harness) -> Table:
    """PPO on CartPole in one call, beside JAX."""
    return _training(harness, seeds=1, steps=500_000, goal=2.3)


def seeds(harness: Harness) -> Table:
    """The start of that run for 64 seeds, beside jax.vmap and on two threads."""
    return _training(harness, seeds=64, steps=10 * UPDATE_STEPS, goal=2)


def breakout(harness: Harness) -> Table:
    """Breakout's steps alone, beside gymnax."""
    from bench.peers import gymnax_steps

    _forget_compilations()
    model, ours = _timed(lambda: _compile(BREAKOUT, ENVS=BREAKOUT_ENVS, T=BREAKOUT_STEPS))
    peer, theirs = _timed(lambda: gymnax_steps.compile_breakout(BREAKOUT_ENVS, BREAKOUT_STEPS))

    def repeated(call: Callable[[], object]) -> Contender:
        return harness.in_process(lambda count: [call() is None for _ in range(count)])

    times = harness.race({"polc": repeated(model.play), "JAX": repeated(peer)})
    row = _row(f"{BREAKOUT_ENVS} by {BREAKOUT_STEPS} steps", times, 3, ours, theirs)
    return Table("Milliseconds for Breakout under random actions, on one core", [row])


def _in_new_process(argument: object) -> Any:
    with tempfile.TemporaryDirectory() as cache:
        command = "env", f"POLC_CACHE={cache}", sys.executable, "-m", "bench.runs", argument
        return json.loads(output_of(*command))


def first_result(harness: Harness) -> Table:
    """From whole_run.ir's source to the result of one update, beside JAX."""
    ours, theirs = _in_new_process("polc"), _in_new_process("jax")
    row: Row = {"polc": ours, "JAX": theirs, "JAX / polc": theirs / ours, "goal": 10}
    return Table("Seconds with empty caches and on one core, imports left out", [row])


def population(harness: Harness) -> Table:
    """The time and memory of a population, by its size."""
    rows = [_in_new_process(members) for members in (1, 32, 1024)]
    return Table("One update of whole_run.ir, on one core", rows)


def _polc_first_result() -> float:
    import polc  # noqa: F401

    return seconds_of(lambda: _compile(WHOLE_RUN, TOTAL_STEPS=UPDATE_STEPS).train())


def _jax_first_result() -> float:
    from bench.peers import jax_runs

    _forget_compilations()
    return seconds_of(lambda: jax_runs.compile_run(UPDATE_STEPS, 1)())


def _resident_megabytes() -> float:
    (kilobytes,) = re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def _population_cost(members: int) -> Row:
    import polc

    with tempfile.TemporaryDirectory() as folder:
        artifact, before = Path(folder, "run.so"), _resident_megabytes()
        flags = f"-DTOTAL_STEPS={UPDATE_STEPS}", "--population", members, "--target", "cpu"
        command = Path(polc.__file__).parent / "bin/polc", WHOLE_RUN, *flags, "-o", artifact
        compiling = seconds_of(lambda: output_of(*command))
        model, creating = _timed(lambda: polc.load(artifact, threads=1))
    fastest = min(seconds_of(model.train) for _ in range(max(2, 256 // members)))
    row: Row = {"members": members, "compiling, s": compiling, "creating, s": creating}
    return row | {"ms a member": 1e3 * fastest / members, "MB": _resident_megabytes() - before}


if __name__ == "__main__":
    contenders.prepare_process()
    measure = {"polc": _polc_first_result, "jax": _jax_first_result}.get(sys.argv[1])
    print(json.dumps(measure() if measure else _population_cost(int(sys.argv[1]))))
