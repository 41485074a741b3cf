"""Runs the peers' processes. Several compile at once, and all but one stop while it is timed."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec

from bench.gpu import timing
from bench.gpu.session import Session
from bench.workloads import LARGE_WORKLOADS, Workload

BYTES_A_PEER = 3 << 30
PATIENCE = 0.2  # The share of the time limit that one compilation gets, if others are waiting.
TIMING_SECONDS = 60
JITTED = "dqn.update"  # It draws nothing, so polc.jit can be compared with eager PyTorch.

# Each is a process for every workload, in this order. A peer's name says how it is set up.
GROUPS = (
    ("torch", ("compile+graph", "compile+graph tf32", "reduce-overhead")),
    ("torch", ("eager", "eager+graph", "cudnn+graph", "cudnn+graph tf32")),
    ("jax", ("jax", "jax tf32")),
)


class Peer:
    """A process of bench.gpu.peers."""

    def __init__(self, session: Session, workload: Workload, names: list[str]) -> None:
        self.workload, self.names, self.patience = workload, names, PATIENCE * session.seconds
        self.log = session.results.log(f"peer.{workload.name}.{names[0]}")
        arguments = session.peer_device, workload.name, *names
        with self.log.open("w") as errors:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "bench.gpu.peers", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                env=session.environment,
                start_new_session=True,
            )
        assert self.process.stdin and self.process.stdout
        self.orders, self.replies = self.process.stdin, self.process.stdout

    def fileno(self) -> int:
        return self.replies.fileno()

    def signal(self, number: int) -> None:
        """Its compile workers get it too."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


class PeerPool:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.running: list[Peer] = []
        memory = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self.size = max(2, min(session.cores, memory // BYTES_A_PEER))
        self.waiting: list[tuple[Workload, list[str]]] = []
        manifest = session.manifest
        if find_spec("torch"):
            self.waiting += [(x, ["polc.jit"]) for x in manifest.workloads if x.name == JITTED]
        for library, names in GROUPS:
            if not find_spec(library):
                session.results.add_problem(f"{names[0]} needs {library}", is_failure=False)
                continue
            self.waiting += [
                (each, [name for name in names if "cudnn" not in name or each.has_lstm_sequences])
                for each in manifest.workloads
                if not (manifest.is_rehearsal and each in LARGE_WORKLOADS)
            ]
        if find_spec("jax"):  # These take the longest to compile, so they start first.
            self.waiting[:0] = [(each, ["jax"]) for each in manifest.runs]

    def fill(self) -> None:
        while self.waiting and len(self.running) < self.size:
            self.running.append(Peer(self.session, *self.waiting.pop(0)))

    def _give_up(self, workload: Workload, names: list[str], why: str) -> None:
        if names:
            problem = f"{workload.name} has no time for {', '.join(names)}: {why}"
            self.session.results.add_problem(problem, is_failure=False)

    def _end(self, peer: Peer) -> None:
        peer.signal(signal.SIGKILL)
        peer.process.wait()
        self.running.remove(peer)
        self._give_up(peer.workload, peer.names, f"it failed or was late (see {peer.log.name})")

    def _time(self, peer: Peer) -> None:
        """It has one contender ready, or has ended."""
        if not peer.replies.readline():
            self._end(peer)
            return
        others = [each for each in self.running if each is not peer]
        for other in others:
            other.signal(signal.SIGSTOP)
        with suppress(BrokenPipeError):
            peer.orders.write(b"\n")
        seconds = min(TIMING_SECONDS, self.session.seconds_left())
        reply = select.select([peer], [], [], seconds)[0] and peer.replies.readline()
        for other in others:
            other.signal(signal.SIGCONT)
        if not isinstance(reply, bytes) or not reply:
            self._end(peer)
            return
        name, resident, host = json.loads(reply)
        timing.record(self.session.results, peer.workload.name, name, resident, host)
        timing.compare(self.session.results)
        peer.names.remove(name)
        peer.patience = PATIENCE * self.session.seconds

    def time_all(self) -> None:
        while (self.running or self.waiting) and self.session.seconds_left() > 0:
            self.fill()
            start = time.time()
            ready = select.select(self.running, [], [], min(1, self.session.seconds_left()))[0]
            for peer in self.running:
                peer.patience -= time.time() - start
            slowest = min(self.running, key=lambda peer: peer.patience)
            if ready:
                self._time(ready[0])
            elif self.waiting and slowest.patience < 0:
                self._end(slowest)

    def close(self) -> None:
        for peer in list(self.running):
            self._end(peer)
        for workload, names in self.waiting:
            self._give_up(workload, names, "the run was over")
