"""How fast polc is on this card, before and after tuning, and how that compares."""

import json
from pathlib import Path

from bench.gpu.manifest import Build
from bench.gpu.results import Results
from bench.gpu.session import Session
from bench.workloads import LARGE_WORKLOADS, Workload

RESIDENT = "Microseconds a call, with the batch on the device and calls queued"
HOST = "Microseconds a call, from host memory to host memory"
RATIOS = "The best peer's time over polc's"
LARGE_TUNING_WEIGHT = 2
SEARCH_SHARE = 0.7  # Of a model's turn. The rest is for compiling and timing its result.


def record(results: Results, entry: str, contender: str, resident: float, host: float) -> None:
    results.put(RESIDENT, {"entry": entry, contender: resident})
    results.put(HOST, {"entry": entry, contender: host})


def time_artifact(session: Session, workload: Workload, variant: str, path: Path | None) -> None:
    milliseconds = 1 if session.manifest.is_rehearsal else 300
    command = session.polc, "bench", path, workload.entry, "--json", "--time", milliseconds
    if path and (output := session.execute(f"bench.{workload.name}.{variant}", *command)):
        times = json.loads(output)["entries"][workload.entry]
        contender = f"polc {variant}"
        record(session.results, workload.name, contender, times["resident_us"], times["median_us"])


def time_polc(session: Session) -> None:
    manifest = session.manifest
    jobs = [(each, build) for each in manifest.workloads for build in manifest.timed_builds(each)]
    jobs += [(each, manifest.run_build(each)) for each in manifest.runs]
    session.side_by_side(session.artifact, dict.fromkeys(build for _, build in jobs))
    for workload, build in sorted(jobs, key=lambda job: job[1].variant != "auto"):
        time_artifact(session, workload, build.variant, session.artifact(build))


def tune_build(
    session: Session, build: Build, workloads: list[Workload], seconds: float
) -> Path | None:
    name, schedule = f"{build.label}.tuned", session.results.folder / f"{build.label}.schedule"
    search_seconds = 1 if session.manifest.is_rehearsal else max(1, round(SEARCH_SHARE * seconds))
    options = "--device", "cuda", "--arch", session.arch, "--seconds", search_seconds
    entry = [workloads[0].entry] if len(workloads) == 1 else []
    command = session.polc, "tune", build.source, *entry, *build.flags, *options, "-o", schedule
    if not (done := session.attempt(name, *command, limit=2 * seconds)):
        session.results.add_problem(f"{name} ran out of time", is_failure=False)
    elif done.returncode != 0:
        session.blame(name, done)
    else:
        return session.compile(build, name, "--schedule", schedule)
    return None


def tune_polc(session: Session) -> None:
    """One model at a time, the large ones first, each with its part of the time that is left."""
    entries: dict[Build, list[Workload]] = {}
    for each in sorted(session.manifest.workloads, key=lambda each: each not in LARGE_WORKLOADS):
        entries.setdefault(session.manifest.timed_builds(each)[0], []).append(each)
    weights = [LARGE_TUNING_WEIGHT if own[0] in LARGE_WORKLOADS else 1 for own in entries.values()]
    for turn, (build, workloads) in enumerate(entries.items()):
        seconds = session.seconds_left() * weights[turn] / sum(weights[turn:])
        artifact = tune_build(session, build, workloads, seconds)
        for workload in workloads:
            time_artifact(session, workload, "tuned", artifact)


def compare(results: Results) -> None:
    """A peer with TF32 is set only beside polc with TF32."""
    for title, place in ((RESIDENT, "on the device"), (HOST, "from the host")):
        for row in results.tables[title].rows if title in results.tables else []:
            times = {name: cell for name, cell in row.items() if isinstance(cell, float)}
            peers = {name: time for name, time in times.items() if not name.startswith("polc")}
            for ours in ("auto", "tuned", "tf32"):
                rivals = [
                    time for name, time in peers.items() if ours == "tf32" or "tf32" not in name
                ]
                if f"polc {ours}" in times and rivals:
                    ratio = min(rivals) / times[f"polc {ours}"]
                    results.put(RATIOS, {"entry": row["entry"], f"{ours}, {place}": ratio})
