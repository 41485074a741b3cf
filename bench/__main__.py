"""Runs polc's CPU benchmarks and prints their tables. Use a quiet machine."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from bench import (
    against_peers,
    cliffs,
    contenders,
    exports,
    from_python,
    functions,
    jitted,
    layers,
    planning,
    runs,
    scaling,
    whole_models,
)
from bench.against_peers import CONTENDERS
from bench.harness import Harness, output_of
from bench.report import Table
from bench.workloads import ROOT

Section = Callable[[Harness], Table]

SECTIONS: dict[str, Section] = {
    section.__name__: section
    for section in (
        against_peers.entries,
        against_peers.atari,
        whole_models.models,
        layers.layers,
        cliffs.cliffs,
        functions.functions,
        scaling.threads,
        scaling.ranks,
        scaling.sweep,
        scaling.conv,
        scaling.sequence,
        scaling.guard,
        scaling.drift,
        scaling.growth,
        scaling.memory,
        planning.wide,
        planning.members,
        planning.huge,
        planning.tuning,
        planning.baseline,
        runs.run,
        runs.seeds,
        runs.breakout,
        runs.first_result,
        runs.population,
        from_python.calls,
        from_python.loops,
        exports.export,
        against_peers.cold,
        jitted.jit,
        jitted.jit_cold,
        from_python.mujoco,
    )
}
WITH_OWN_ROWS = {"models", "cliffs", "functions"}  # --rows names these, and not the entries.
FAIR_GXX = 14


def parse_arguments() -> argparse.Namespace:
    listing = [f"  {name:12} {section.__doc__}" for name, section in SECTIONS.items()]
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog="\n".join(["sections:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all but mujoco")
    parser.add_argument("--rows", default="", help="entries to time, as in sac,ppo.update")
    parser.add_argument(
        "--only", default=",".join(CONTENDERS), help="some of %(default)s; or peers"
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contender takes")
    parser.add_argument("--window", type=float, default=0.1, help="seconds in a turn")
    parser.add_argument("--json", type=Path, help="write the results here, section by section")
    parser.add_argument("--chart", type=Path, help="draw the entries here, as .svg or .png")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section is named {', '.join(sorted(unknown))}")
    arguments.only = arguments.only.replace("peers", ",".join(CONTENDERS[1:])).split(",")
    if unknown := set(arguments.only) - set(CONTENDERS):
        parser.error(f"no contender is named {', '.join(sorted(unknown))}")
    if arguments.chart and not set(CONTENDERS[:-1]) <= set(arguments.only):
        parser.error("the chart needs polc and all three peers")
    if not (arguments.build / "bench/polc-timer").exists():
        parser.error(f"build polc in {arguments.build} first, or give --build")
    return arguments


def describe_machine() -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else platform.machine(),
        "c++": output_of(os.environ.get("CXX", "g++"), "-dumpfullversion").strip(),
        **{package: version(package) for package in ("torch", "jax")},
    }


def main() -> int:
    arguments = parse_arguments()
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[-1:])
    contenders.prepare_process()
    machine = describe_machine()
    print(", ".join(f"{key}: {value}" for key, value in machine.items()), end="\n\n")
    if int(machine["c++"].split(".")[0]) < FAIR_GXX:
        print(f"warning: torch.compile needs CXX=g++-{FAIR_GXX} to be at its best", file=sys.stderr)

    results: dict[str, object] = {"machine": machine}
    status = 0
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for row in arguments.rows.split(",") if row]
        build = arguments.build.resolve()
        sys.path.insert(0, str(build / "python"))
        os.environ["PYTHONPATH"] = str(build / "python")
        os.environ["POLC_CACHE"] = scratch
        harness = Harness(
            build, Path(scratch), cores, rows, arguments.only, arguments.rounds, arguments.window
        )
        if not harness.workloads() and not WITH_OWN_ROWS & set(arguments.sections):
            sys.exit(f"no entry starts with {arguments.rows}")
        for name in arguments.sections or list(SECTIONS)[:-1]:
            try:
                table = SECTIONS[name](harness)
            except (subprocess.CalledProcessError, FileNotFoundError, ImportError) as error:
                print(f"section {name} failed: {error}", file=sys.stderr)
                status = 1
                continue
            print(table.markdown(), flush=True)
            results[name] = asdict(table)
            if arguments.json:
                arguments.json.write_text(json.dumps(results, indent=1) + "\n")
            if arguments.chart and name == "entries":
                from bench import chart

                chart.draw(table, machine["cpu"], arguments.chart)
    return status


if __name__ == "__main__":
    sys.exit(main())
