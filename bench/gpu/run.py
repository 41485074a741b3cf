"""Times and tunes polc on this machine's GPU, checks it, and times PyTorch and JAX beside it."""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from bench.gpu import checks, timing
from bench.gpu.peer_pool import PeerPool
from bench.gpu.results import Results
from bench.gpu.session import Session
from bench.workloads import ROOT


def describe_machine(session: Session) -> None:
    facts = {"polc": session.manifest.version, "compiled for": session.arch}
    facts["GPU"] = session.ask_gpu("name,compute_cap,driver_version") or "unknown"
    if session.manifest.is_rehearsal:
        facts["rehearsal"] = "the test GPU, and peers on the CPU: no time below means anything"
    for name, value in facts.items():
        session.results.put("Machine", {"what": name, "which": value})


def can_compile(session: Session) -> bool:
    source = ROOT / "examples/models/dqn.ir"
    command = session.polc, source, "--target", "cuda", "--emit", "graph"
    return session.execute("nvrtc", *command) is not None


def do_everything(session: Session) -> None:
    describe_machine(session)
    if not can_compile(session):
        return
    with closing(PeerPool(session)) as peers:
        # Each phase, with the share of the time limit by which it must be over. polc has the
        # machine to itself first; the peers then compile while it is checked.
        phases: list[tuple[float, Callable[[Session], None]]] = [
            (0.3, timing.time_polc),
            (0.4, timing.tune_polc),
            (0.4, lambda _: peers.fill()),
            (0.55, checks.check_arrays),
            (0.65, checks.train),
            (0.7, checks.check_all),
            (0.75, checks.sanitize_all),
            (1.0, lambda _: peers.time_all()),
        ]
        for session.share, phase in phases:
            phase(session)


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("--results", type=Path, help="a folder (default: a new one in results/)")
    parser.add_argument("--seconds", type=float, default=560, help="the time limit")
    arguments = parser.parse_args()
    folder: Path = arguments.results or ROOT / "results" / time.strftime("%Y%m%d-%H%M%S")
    results = Results(folder.resolve())
    print(f"writing to {results.folder}", flush=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the archive is still made.
    try:
        with tempfile.TemporaryDirectory(dir=results.folder) as scratch:  # /tmp may forbid code.
            do_everything(Session(results, arguments.seconds, Path(scratch)))
    finally:
        print(f"\n{results.markdown()}\nEverything is in {results.archive()}")
    return int(results.has_failure)


if __name__ == "__main__":
    sys.exit(main())
