"""Compares generated programs on the reference and on each device.

    python tests/differential/campaign.py --count 20000 --modes cpu cuda-rows

Many programs share one artifact, as its entries. Each failure is printed in its smallest form.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from generate import generate
from schedules import random_schedules
from shrink import shrink

BUILD = Path(os.environ.get("POLC_BUILD", Path(__file__).parents[2] / "build")).resolve()
PACK = 20
CUDA = ("--target", "cuda", "--arch", "sm_80")
MODES = {
    "cpu": ("--target", "cpu"),
    "cpu-guard": ("--target", "cpu", "--guard"),
    "cuda-guard": (*CUDA, "--guard"),
    "cpu-avx2": ("--target", "cpu", "--cpu", "x86-64-v3"),
    "cpu-baseline": ("--target", "cpu", "--cpu", "x86-64-v2"),
    **{f"cpu-{name}": ("--target", "cpu", "--schedule", name) for name in ("stepwise", "members")},
    **{
        f"cuda-{name}": (*CUDA, "--schedule", name)
        for name in ("auto", "rows", "mixed", "layers", "stepwise", "members", "cublas")
    },
    # Each entry gets a schedule of its own, with every field drawn from its whole range.
    "cpu-random": ("--target", "cpu"),
    "cuda-random": CUDA,
    "cuda-overlapped": ("--target", "cuda", "--arch", "sm_90"),
    "cuda-large-tiles": CUDA,
    "cuda-tf32": (*CUDA, "--matmul", "high"),
    "cuda-bf16": (*CUDA, "--matmul", "medium"),
}
# The modes whose schedules are random, with the fields that they fix.
FIXED_FIELDS = {
    "cpu-random": {},
    "cuda-random": {},
    "cuda-overlapped": {"dependent_launch": "true"},
    "cuda-large-tiles": {
        "tile_weights": 0,
        "library_work": "unlimited",
        "async_copies": "true",
        "smallest_tile": 128 * 128,
    },
    # No streamed tile is so large, so each matmul that is by itself reaches the tensor cores.
    "cuda-tf32": {"tile_weights": 0, "smallest_tile": 512},
    "cuda-bf16": {"tile_weights": 0, "smallest_tile": 512},
}


@dataclass
class Failure:
    kind: str
    output: str


def polc(*arguments):
    """A Failure, or None."""
    paths = [str(BUILD / "tests" / "device"), os.environ.get("LD_LIBRARY_PATH")]
    done = subprocess.run(
        [BUILD / "polc", *arguments],
        capture_output=True,
        errors="replace",
        env={
            **os.environ,
            "LD_LIBRARY_PATH": ":".join(filter(None, paths)),
            "POLC_VERIFY_PLANS": "1",
        },
        timeout=600,
    )
    if done.returncode == 0:
        return None
    message = re.search(r"error: ([a-zA-Z ]*)", done.stderr)
    kind = message[1] if message else f"exit status {done.returncode}"
    wrong = [line for line in done.stdout.splitlines() if "FAIL" in line]
    return Failure(kind, "\n".join([*wrong, done.stderr]))


def compare_threads(artifact, entry):
    results = []
    for threads in ("1", "3"):
        files = [artifact.with_name(name) for name in ("outputs", "state")]
        arguments = ["--threads", threads, "--outputs", files[0], "--save", files[1]]
        if failure := polc("run", artifact, entry, *arguments):
            return failure
        results.append([file.read_bytes() for file in files])
    return None if results[0] == results[1] else Failure("threads", f"{entry} gives other bits")


def check_source(source, mode):
    with tempfile.TemporaryDirectory() as folder:
        model, artifact = Path(folder) / "model.ir", Path(folder) / "model.so"
        model.write_text(source)
        flags = MODES[mode]
        if mode in FIXED_FIELDS:
            schedule = Path(folder) / "schedule"
            schedule.write_text(random_schedules(source, mode.split("-")[0], FIXED_FIELDS[mode]))
            flags += ("--schedule", schedule)
        failure = polc(model, "-o", artifact, *flags) or polc("check", artifact)
        if mode in ("cpu", "cpu-random"):
            for entry in re.findall(r"^entry (large\w*)", source, re.MULTILINE):
                failure = failure or compare_threads(artifact, entry)
        return failure


def check_programs(programs, mode):
    return check_source("\n".join(program.source() for program in programs), mode)


def report(program, failure, mode):
    def still_fails(candidate):
        found = check_programs([candidate], mode)
        return found is not None and found.kind == failure.kind

    smallest = shrink(program, still_fails)
    return f"# {mode}\n{smallest.source()}\n{check_programs([smallest], mode).output}"


def find_failures(programs, mode):
    """Yields a report on each."""
    failure = check_programs(programs, mode)
    if failure and len(programs) == 1:
        yield report(programs[0], failure, mode)
    elif failure:
        half, is_explained = len(programs) // 2, False
        for part in (programs[:half], programs[half:]):
            for found in find_failures(part, mode):
                is_explained = True
                yield found
        if not is_explained:
            yield f"# {mode}: {programs[0].name} to {programs[-1].name} together\n{failure.output}"


def run(seeds, mode):
    """`polc check` compares all state after each entry, so a large program is kept apart."""
    programs = [generate(seed, poisons="guard" in mode) for seed in seeds]
    small = [program for program in programs if not program.name.startswith("large")]
    packs = [small[start : start + PACK] for start in range(0, len(small), PACK)]
    for pack in packs + [[program] for program in programs if program not in small]:
        yield from find_failures(pack, mode)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    options = parser.parse_args()
    end, failures = options.first + options.count, 0
    for start in range(options.first, end, PACK):
        seeds = range(start, min(start + PACK, end))
        for mode in options.modes:
            for found in run(seeds, mode):
                failures += 1
                print(found, flush=True)
        print(f"seeds {options.first} to {seeds[-1]}: {failures} failures", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
