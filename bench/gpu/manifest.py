"""What a bundle holds, and what it builds there. `pack` writes it, and `run` reads it."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from bench.workloads import LARGE_WORKLOADS, ROOT, RUNS, WORKLOADS, Workload

FILE_NAME = "manifest.json"
PACKAGE_FILE = "polc.zip"  # The Python package, with the compiler in it.
EXAMPLES = ROOT / "examples/models"
SMALL_SIZES: dict[str, dict[str, int]] = json.loads((EXAMPLES / "small.json").read_text())
LARGE_REHEARSAL_SIZES = {"wide_cell": {"D": 8, "B": 2, "T": 2, "OBS": 4, "H": 8}}
SMALL_RUN_SIZES = ("T", 8), ("EPOCHS", 1), ("UPDATES", 2), ("H", 8)

VARIANT_FLAGS = {
    "auto": [],
    "rows": ["--schedule", "rows"],
    "layers": ["--schedule", "layers"],
    "cublas": ["--schedule", "cublas"],
    "tf32": ["--matmul", "high"],
    "bf16": ["--matmul", "medium"],
    "guard": ["--guard"],
}
TENSOR_CORE_VARIANTS = ("tf32", "bf16")


@dataclass(frozen=True)
class Build:
    """A model at some size, compiled in some way."""

    label: str
    source: Path
    defines: tuple[tuple[str, int], ...]
    variant: str
    is_small: bool = False
    seeds: int = 1

    @property
    def name(self) -> str:
        return f"{self.label}.{self.variant}{'.small' if self.is_small else ''}"

    @property
    def flags(self) -> list[str]:
        flags = [f"-D{name}={value}" for name, value in self.defines] + VARIANT_FLAGS[self.variant]
        return flags + (["--population", str(self.seeds)] if self.seeds > 1 else [])


def small_build(model: str, variant: str) -> Build:
    sizes = tuple(SMALL_SIZES[f"{model}.ir"].items())
    return Build(model, EXAMPLES / f"{model}.ir", sizes, variant, is_small=True)


def small_run(run: Workload) -> Build:
    return Build(f"{run.model}.x3", run.source, SMALL_RUN_SIZES, "auto", is_small=True, seeds=3)


@dataclass(frozen=True)
class Manifest:
    version: str
    is_rehearsal: bool  # Sized for the test GPU, with the peers on the CPU.
    models: list[str]
    arch: str | None  # The default is that of the card.

    def write(self, bundle: Path) -> None:
        (bundle / FILE_NAME).write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def read(bundle: Path) -> "Manifest":
        return Manifest(**json.loads((bundle / FILE_NAME).read_text()))

    @cached_property
    def workloads(self) -> list[Workload]:
        return [each for each in (*WORKLOADS, *LARGE_WORKLOADS) if each.model in self.models]

    @cached_property
    def runs(self) -> list[Workload]:
        """A rehearsal takes one population, since JAX is slow to compile each."""
        runs = [each for each in RUNS if each.model in self.models]
        return runs[1:2] if self.is_rehearsal else runs

    def run_build(self, run: Workload) -> Build:
        if self.is_rehearsal:
            return small_run(run)
        label = f"{run.model}.x{run.seeds}"
        return Build(label, run.source, tuple(run.defines.items()), "auto", seeds=run.seeds)

    def full_build(self, workload: Workload, variant: str) -> Build:
        return Build(workload.label, workload.source, tuple(workload.defines.items()), variant)

    def timed_builds(self, workload: Workload) -> list[Build]:
        """The first is the default, which is also tuned."""
        forced = () if workload in LARGE_WORKLOADS else ("rows", "layers")
        variants = "auto", *forced, *TENSOR_CORE_VARIANTS
        if not self.is_rehearsal:
            return [self.full_build(workload, variant) for variant in variants]
        sizes = SMALL_SIZES.get(workload.source.name) or LARGE_REHEARSAL_SIZES[workload.model]
        return [
            Build(workload.label, workload.source, tuple(sizes.items()), variant, is_small=True)
            for variant in variants
        ]

    def checked_builds(self) -> list[Build]:
        """Small models have no matmul for tensor cores, so those are checked at full size."""
        examples = [model for model in self.models if f"{model}.ir" in SMALL_SIZES]
        usual = [each for each in self.workloads if each in WORKLOADS]
        builds = [self.full_build(each, kind) for each in usual for kind in TENSOR_CORE_VARIANTS]
        builds += [small_build(model, kind) for model in examples for kind in ("rows", "layers")]
        builds += [small_build(each.model, kind) for each in usual for kind in ("guard", "cublas")]
        builds += [
            build
            for each in self.workloads
            for build in self.timed_builds(each)
            if build.variant not in TENSOR_CORE_VARIANTS
        ]
        builds += map(small_run, self.runs)
        return list(dict.fromkeys(builds))
