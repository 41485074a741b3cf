"""Builds the GPU bundle. Copy the folder to a machine with a GPU, and start its `run`."""

import argparse
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from bench.gpu.manifest import FILE_NAME, PACKAGE_FILE, SMALL_SIZES, Manifest
from bench.harness import output_of
from bench.workloads import LARGE_WORKLOADS, ROOT, RUNS

SIZE_LIMIT = 50 << 20
PACKAGE = "python/polc"
PROGRAMS = ("examples/sac_pendulum", "examples/sac.so")
SOURCES = ("bench", "examples/models")
LAUNCHER = """\
#!/bin/sh
# Checks and times polc on this machine's GPU. PYTHON names an interpreter that has PyTorch.
PYTHONPATH="$(dirname "$0")" exec "${PYTHON:-python3}" "$(dirname "$0")/bench/gpu/run.py" "$@"
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.pack", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put it; an older bundle is replaced")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--arch", help="as for polc (default: that of the card)")
    parser.add_argument("--models", help="as in sac,dqn (default: all)")
    parser.add_argument(
        "--rehearsal", action="store_true", help="for the test GPU, with the peers on the CPU"
    )
    arguments = parser.parse_args()
    known = [name.removesuffix(".ir") for name in SMALL_SIZES]
    known = list(dict.fromkeys(known + [each.model for each in (*LARGE_WORKLOADS, *RUNS)]))
    arguments.models = arguments.models.split(",") if arguments.models else known
    if unknown := set(arguments.models) - set(known):
        parser.error(f"no model is named {', '.join(sorted(unknown))}")
    for part in ("polc", PACKAGE, *PROGRAMS):
        if not (arguments.build / part).exists():
            parser.error(f"{arguments.build / part} is missing; build polc, or give --build")
    folder = arguments.folder
    if folder.exists() and not (folder / FILE_NAME).exists():
        parser.error(f"{folder} exists, and is not a bundle")
    return arguments


def pack_package(build: Path, bundle: Path) -> None:
    """The compiler alone is over the limit until it is compressed."""
    package = bundle.parent / "polc"
    shutil.copytree(build / PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    with zipfile.ZipFile(bundle / PACKAGE_FILE, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for path in sorted(package.rglob("*")):
            file.write(path, path.relative_to(package.parent))


def fill(bundle: Path, arguments: argparse.Namespace) -> None:
    (bundle / "bin").mkdir(parents=True)
    pack_package(arguments.build, bundle)
    for program in PROGRAMS:
        shutil.copy(arguments.build / program, bundle / "bin")
    for name in SOURCES:
        shutil.copytree(ROOT / name, bundle / name, ignore=shutil.ignore_patterns("__pycache__"))
    (bundle / "run").write_text(LAUNCHER)
    (bundle / "run").chmod(0o755)
    version = output_of(arguments.build / "polc", "--version").splitlines()[0]
    Manifest(version, arguments.rehearsal, arguments.models, arguments.arch).write(bundle)


def main() -> int:
    arguments = parse_arguments()
    folder: Path = arguments.folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        bundle = Path(scratch, "bundle")
        fill(bundle, arguments)
        size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
        if (folder / "results").exists():
            shutil.copytree(folder / "results", bundle / "results")
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        bundle.rename(folder)
    print(f"{folder}: {size / (1 << 20):.1f} MiB")
    if size > SIZE_LIMIT:
        print("warning: that is over 50 MiB; pack a release build", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
