"""One run of a bundle: its clock, its compiler, and the commands that it starts."""

import math
import os
import shutil
import subprocess
import time
import zipfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from bench.gpu.manifest import PACKAGE_FILE, Build, Manifest
from bench.gpu.results import Results
from bench.workloads import ROOT

Item = TypeVar("Item")
MOST_AT_ONCE = 16


class Session:
    def __init__(self, results: Results, seconds: float, scratch: Path) -> None:
        self.results, self.seconds, self.start = results, seconds, time.time()
        self.share = 1.0  # Of the time limit, by which the present phase must be over.
        self.scratch = scratch
        self.manifest = Manifest.read(ROOT)
        self.cores = len(os.sched_getaffinity(0))
        with zipfile.ZipFile(ROOT / PACKAGE_FILE) as package:
            package.extractall(scratch)
        self.polc = scratch / "polc/bin/polc"
        self.polc.chmod(0o755)
        self.environment = self._environment()
        self.arch = self.manifest.arch or f"sm_{self.ask_gpu('compute_cap') or '8.0'}"
        self.arch = self.arch.replace(".", "")
        self._artifacts: dict[Build, Path | None] = {}

    def _environment(self) -> dict[str, str]:
        wheels = find_spec("nvidia")
        libraries = os.environ.get("LD_LIBRARY_PATH"), str(ROOT / "bin")
        return {
            "POLC_NVIDIA_PATH": ":".join((wheels and wheels.submodule_search_locations) or ()),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "OMP_NUM_THREADS": "1",
            "TORCHINDUCTOR_COMPILE_THREADS": "2",
            **os.environ,
            "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
            "PYTHONPATH": f"{ROOT}:{self.scratch}",
            "POLC_CACHE": str(self.scratch / "cache"),
        }

    @property
    def peer_device(self) -> str:
        return "cpu" if self.manifest.is_rehearsal else "cuda"

    def seconds_left(self) -> float:
        return max(0, self.start + self.share * self.seconds - time.time())

    def ask_gpu(self, facts: str) -> str:
        """Of the first GPU. Empty without nvidia-smi."""
        if not shutil.which("nvidia-smi"):
            return ""
        done = self.attempt("gpu", "nvidia-smi", f"--query-gpu={facts}", "--format=csv,noheader")
        return done.stdout.partition("\n")[0].strip() if done and done.returncode == 0 else ""

    def attempt(
        self, name: str, *command: object, limit: float = math.inf
    ) -> subprocess.CompletedProcess[str] | None:
        """Keeps a log of the command. None if it runs out of time."""
        words, seconds = list(map(str, command)), min(limit, self.seconds_left())
        with self.results.log(name).open("a") as log, suppress(subprocess.TimeoutExpired):
            done = subprocess.run(
                words,
                stdout=subprocess.PIPE,
                stderr=log,
                errors="replace",
                env=self.environment,
                timeout=seconds,
            )
            log.write(done.stdout)
            return done
        return None

    def blame(self, name: str, done: subprocess.CompletedProcess[str] | None) -> None:
        log = self.results.log(name)
        reason = "".join(log.read_text().strip().splitlines()[-1:])
        problem = f"failed: {reason} (see {log.name})" if done else "ran out of time"
        self.results.add_problem(f"{name} {problem}", is_failure=True)

    def execute(self, name: str, *command: object) -> str | None:
        """Gives the command's output if it succeeds. Otherwise that is polc's failure."""
        done = self.attempt(name, *command)
        if done and done.returncode == 0:
            return done.stdout
        self.blame(name, done)
        return None

    def compile(self, build: Build, name: str, *flags: object) -> Path | None:
        path = self.scratch / f"{name}.so"
        options = "-o", path, "--target", "cuda", "--arch", self.arch, *build.flags, *flags
        done = self.execute(f"compile.{name}", self.polc, build.source, *options)
        return None if done is None else path

    def artifact(self, build: Build) -> Path | None:
        if build not in self._artifacts:
            self._artifacts[build] = self.compile(build, build.name)
        return self._artifacts[build]

    def side_by_side(self, work: Callable[[Item], object], items: Iterable[Item]) -> list[object]:
        with ThreadPoolExecutor(min(self.cores, MOST_AT_ONCE)) as pool:
            return list(pool.map(work, items))
