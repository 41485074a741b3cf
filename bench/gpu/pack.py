"""Builds the GPU bundle. Copy the folder to a machine with a GPU, and start its `run`."""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.gpu.manifest import FILE_NAME, Artifact, Manifest
from bench.harness import output_of
from bench.workloads import ROOT, WORKLOADS

MODELS = ROOT / "examples/models"
SMALL_SIZES: dict[str, dict[str, int]] = json.loads((MODELS / "small.json").read_text())
SIZE_LIMIT = 50 << 20

VARIANT_FLAGS = {
    "auto": [],
    "rows": ["--schedule", "rows"],
    "layers": ["--schedule", "layers"],
    "cublas": ["--schedule", "cublas"],
    "tf32": ["--matmul", "high"],
    "guard": ["--guard"],
    "large-batch": ["-DB=65536"],
    "wide": ["-DH=1024"],
}
TIMED_VARIANTS = ("auto", "rows", "layers", "tf32")
# Paths that no example takes at its small size. They are too large for the test GPU.
LARGE_CHECKS = (Artifact("ppo", "large-batch", False), Artifact("sac", "wide", False))

PROGRAMS = ("polc-check", "examples/sac_pendulum", "examples/sac.so")
PYTHON_FILES = (
    "bench/__init__.py",
    "bench/report.py",
    "bench/workloads.py",
    "bench/peers/__init__.py",
    "bench/peers/torch_steps.py",
    "bench/gpu/__init__.py",
    "bench/gpu/manifest.py",
    "bench/gpu/peers.py",
    "bench/gpu/results.py",
    "bench/gpu/run.py",
)
LAUNCHER = """\
#!/bin/sh
# Checks and times polc on this machine's GPU. PYTHON names an interpreter that has PyTorch.
PYTHONPATH="$(dirname "$0")" exec "${PYTHON:-python3}" "$(dirname "$0")/bench/gpu/run.py" "$@"
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.pack", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put it; an older bundle is replaced")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--arch", help="as for polc; other newer cards compile the PTX themselves")
    parser.add_argument("--models", help="as in sac,dqn (default: every example)")
    parser.add_argument(
        "--rehearsal", action="store_true", help="for the test GPU and PyTorch on the CPU"
    )
    arguments = parser.parse_args()
    known = [name.removesuffix(".ir") for name in SMALL_SIZES]
    arguments.models = arguments.models.split(",") if arguments.models else known
    if unknown := set(arguments.models) - set(known):
        parser.error(f"no example is named {', '.join(sorted(unknown))}")
    for program in ("polc", *PROGRAMS):
        if not (arguments.build / program).exists():
            parser.error(f"{arguments.build / program} is missing; build polc, or give --build")
    folder = arguments.folder
    if folder.exists() and not (folder / FILE_NAME).exists():
        parser.error(f"{folder} exists, and is not a bundle")
    return arguments


def choose_artifacts(version: str, models: list[str], is_rehearsal: bool) -> Manifest:
    timed_models = dict.fromkeys(each.model for each in WORKLOADS if each.model in models)
    timed = [
        Artifact(model, variant, is_rehearsal)
        for model in timed_models
        for variant in TIMED_VARIANTS
    ]
    checked = [Artifact(model, variant, True) for model in models for variant in ("rows", "layers")]
    checked += [
        Artifact(model, each, True)
        for model in timed_models
        for each in ("guard", "cublas", "tf32")
    ]
    checked += timed
    if not is_rehearsal:
        checked += [each for each in LARGE_CHECKS if each.model in models]
    return Manifest(version, is_rehearsal, list(dict.fromkeys(checked)), timed)


def compile_artifact(artifact: Artifact, bundle: Path, arguments: argparse.Namespace) -> None:
    source = MODELS / f"{artifact.model}.ir"
    sizes = SMALL_SIZES[source.name] if artifact.is_small else {}
    flags = [f"-D{name}={value}" for name, value in sizes.items()] + VARIANT_FLAGS[artifact.variant]
    if arguments.arch:
        flags += ["--arch", arguments.arch]
    target = bundle.parent / f"{artifact.name}.so"
    output_of(arguments.build / "polc", source, "-o", target, "--target", "cuda", *flags)
    artifact.packed_in(bundle).write_bytes(gzip.compress(target.read_bytes()))


def fill(bundle: Path, arguments: argparse.Namespace) -> None:
    version = output_of(arguments.build / "polc", "--version").splitlines()[0]
    manifest = choose_artifacts(version, arguments.models, arguments.rehearsal)
    for folder in ("bin", "models", "bench/gpu", "bench/peers"):
        (bundle / folder).mkdir(parents=True)
    for program in PROGRAMS:
        shutil.copy(arguments.build / program, bundle / "bin")
    for name in PYTHON_FILES:
        shutil.copy(ROOT / name, bundle / name)
    (bundle / "run").write_text(LAUNCHER)
    (bundle / "run").chmod(0o755)
    artifacts = set(manifest.checked + manifest.timed)
    print(f"compiling {len(artifacts)} artifacts", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda each: compile_artifact(each, bundle, arguments), artifacts))
    manifest.write(bundle)


def main() -> int:
    arguments = parse_arguments()
    folder: Path = arguments.folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        bundle = Path(scratch, "bundle")
        try:
            fill(bundle, arguments)
        except subprocess.CalledProcessError:
            return 1  # polc has said why.
        if (folder / "results").exists():
            shutil.copytree(folder / "results", bundle / "results")
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        bundle.rename(folder)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    print(f"{folder}: {size / (1 << 20):.1f} MiB")
    if size > SIZE_LIMIT:
        print("warning: that is over 50 MiB; name fewer architectures", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
