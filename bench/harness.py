"""Compiling and timing polc, and timing contenders against each other."""

import gc
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from bench.workloads import WORKLOADS, Workload

Contender = Callable[[], float]  # Runs one window, and gives the microseconds a call.


def output_of(*command: object) -> str:
    arguments = [str(argument) for argument in command]
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@dataclass
class Harness:
    build: Path
    scratch: Path
    cores: list[int]  # All that may be used. The process itself is pinned to the last.
    rows: list[str]  # Prefixes of the workloads to run; all of them if empty.
    contenders: list[str]  # Those that the comparisons with peers include.
    rounds: int
    window: float  # Seconds that a contender runs in each round.
    _artifacts: dict[tuple[str, ...], Path] = field(default_factory=dict)

    def workloads(self) -> list[Workload]:
        return [each for each in WORKLOADS if each.name.startswith(tuple(self.rows) or "")]

    @contextmanager
    def on_cores(self, count: int) -> Iterator[None]:
        """Lets the processes started meanwhile use `count` cores."""
        before = os.sched_getaffinity(0)
        os.sched_setaffinity(0, self.cores[-count:])
        try:
            yield
        finally:
            os.sched_setaffinity(0, before)

    @cached_property
    def peak(self) -> float:
        """One core's GFLOP/s."""
        return float(output_of(self.build / "bench/polc-fma-peak"))

    def compile(self, source: Path, *flags: str, **defines: int) -> Path:
        key = (str(source), *flags, *(f"-D{name}={value}" for name, value in defines.items()))
        if key not in self._artifacts:
            artifact = self.scratch / f"model{len(self._artifacts)}.so"
            output_of(self.build / "polc", *key, "--target", "cpu", "-o", artifact)
            self._artifacts[key] = artifact
        return self._artifacts[key]

    def compile_seconds(self, source: Path, *flags: str) -> float:
        """The whole command, from its start to the artifact on disk."""
        command = self.build / "polc", source, *flags, "--target", "cpu", "-o"
        runs = [lambda: output_of(*command, self.scratch / "timed.so")] * 3
        return statistics.median(map(seconds_of, runs))

    def explain(self, artifact: Path, entry: str, fact: str) -> int:
        facts = json.loads(output_of(self.build / "polc", "explain", artifact, "--json"))
        return int(facts["entries"][entry][fact])

    def floor(self, artifact: Path, entry: str) -> float:
        """The microseconds that the entry's matmuls would take at the FMA peak."""
        return self.explain(artifact, entry, "matmul_flops") / self.peak / 1e3

    def windows(
        self, artifact: Path, entry: str, seconds: float, count: int, threads: int = 1
    ) -> list[float]:
        """The microseconds a call in each of `count` windows of one run."""
        with self.on_cores(threads):
            timer = self.build / "bench/polc-timer"
            lines = output_of(timer, artifact, entry, threads, seconds, count)
        return [float(line) for line in lines.split()]

    def polc(self, artifact: Path, entry: str, threads: int = 1) -> Contender:
        return lambda: self.windows(artifact, entry, self.window, 1, threads)[0]

    def in_process(self, run: Callable[[int], object], steps_a_call: int = 1) -> Contender:
        """A contender from a function that makes a given number of calls. It is warmed up now."""
        count = 1
        run(1)
        while (elapsed := seconds_of(lambda: run(count))) < self.window / 8:  # noqa: B023
            count *= 2
        count = int(count * self.window / elapsed) + 1

        def window() -> float:
            gc.disable()
            try:
                return 1e6 * seconds_of(lambda: run(count)) / (count * steps_a_call)
            finally:
                gc.enable()

        return window

    def race(self, contenders: Mapping[str, Contender]) -> dict[str, float]:
        """Median times. The contenders take turns, so a slow spell of the machine hits them all."""
        rounds = [{name: run() for name, run in contenders.items()} for _ in range(self.rounds)]
        return {name: statistics.median(times[name] for times in rounds) for name in contenders}
