"""Checks polc on this machine's GPU, trains Pendulum, and times polc beside PyTorch."""

import argparse
import gzip
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from bench.gpu.manifest import Artifact, Manifest
from bench.gpu.results import Results
from bench.workloads import WORKLOADS

BUNDLE = Path(__file__).resolve().parents[2]
CHECKER = BUNDLE / "bin/polc-check"
COMPILED_PEERS = ("compile+graph", "reduce-overhead")
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")
SOLVED_RETURN = -200
BYTES_A_PEER = 3 << 30
# The shares of the time limit by which the checks, and the compilers, must be done.
CHECKING_SHARE, COMPILING_SHARE = 0.5, 0.85

RESIDENT = "Microseconds a call, with the batch on the device and calls queued"
HOST = "Microseconds a call, from host memory to host memory"


def environment() -> dict[str, str]:
    """The trainer's artifact goes on the library path, and so does PyTorch's own cuBLAS."""
    folders = [os.environ.get("LD_LIBRARY_PATH"), str(BUNDLE / "bin")]
    for packages in sys.path:
        folders += [str(found.parent) for found in Path(packages).glob("nvidia/*/lib/libcublas.*")]
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, folders))}


class Peer:
    """A process of bench.gpu.peers."""

    def __init__(self, device: str, jobs: list[str], log: Path) -> None:
        self.jobs, self.log = jobs, log
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "bench.gpu.peers", device, *jobs],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                cwd=BUNDLE,
                env={"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "2", **os.environ},
                start_new_session=True,
            )

    def read_line(self, deadline: float) -> bytes:
        """Empty if the process has ended, or has nothing to say in time."""
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], max(0, deadline - time.time()))[0]:
            return b""
        return self.process.stdout.readline()

    def start_timing(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def stop(self) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # With its compile workers.
            self.process.wait()


class Run:
    def __init__(self, results: Results, seconds: float, scratch: Path) -> None:
        self.results, self.seconds, self.start = results, seconds, time.time()
        self.scratch = scratch
        self.manifest = Manifest.read(BUNDLE)
        self.environment = environment()
        self.cores = len(os.sched_getaffinity(0))
        timed_models = {artifact.model for artifact in self.manifest.timed}
        self.workloads = [each for each in WORKLOADS if each.model in timed_models]
        self.peers: list[Peer] = []

    def deadline(self, share: float = 1) -> float:
        return self.start + share * self.seconds

    def unpacked(self, artifact: Artifact) -> Path:
        path = self.scratch / f"{artifact.name}.so"
        if not path.exists():
            path.write_bytes(gzip.decompress(artifact.packed_in(BUNDLE).read_bytes()))
        return path

    def execute(self, name: str, *command: str | Path, share: float = 1) -> str | None:
        """Keeps a log of the command, and gives its output if it succeeds."""
        log = self.results.folder / f"{name}.log"
        try:
            done = subprocess.run(
                command,
                capture_output=True,
                text=True,
                env=self.environment,
                timeout=max(0, self.deadline(share) - time.time()),
            )
        except subprocess.TimeoutExpired:
            self.results.add_problem(f"{name} ran out of time", is_failure=True)
            return None
        log.write_text(done.stdout + done.stderr)
        if done.returncode == 0:
            return done.stdout
        reason = "".join((done.stdout + done.stderr).strip().splitlines()[-1:])
        self.results.add_problem(f"{name} failed: {reason} (see {log.name})", is_failure=True)
        return None

    def describe_machine(self) -> None:
        facts = {"polc": self.manifest.version}
        if self.manifest.is_rehearsal:
            facts["rehearsal"] = "the test GPU and PyTorch's CPU: no time below means anything"
        if shutil.which("nvidia-smi"):
            query = "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"
            facts["GPU"] = "; ".join((self.execute("gpu", "nvidia-smi", *query) or "").splitlines())
        for name, value in facts.items():
            self.results.put("Machine", {"what": name, "which": value})

    def check(self, artifact: Artifact) -> bool:
        steps = "3" if artifact.is_small else "1"
        command = CHECKER, "check", self.unpacked(artifact), "--steps", steps
        passed = self.execute(f"check.{artifact.name}", *command, share=CHECKING_SHARE)
        column = artifact.variant if artifact.is_small else f"{artifact.variant}, full size"
        verdict = "ok" if passed else "FAILED"
        self.results.put("Against the reference", {"model": artifact.model, column: verdict})
        return bool(passed)

    def sanitize(self, program: str, artifact: Artifact, tool: str) -> None:
        options = "--tool", tool, "--error-exitcode", "1"
        command = CHECKER, "check", self.unpacked(artifact), "--steps", "1"
        name = f"{tool}.{artifact.name}"
        passed = self.execute(name, program, *options, *command, share=CHECKING_SHARE)
        verdict = "ok" if passed else "FAILED"
        self.results.put("compute-sanitizer", {"artifact": artifact.name, tool: verdict})

    def check_all(self) -> None:
        search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
        sanitizer = shutil.which("compute-sanitizer", path=search)
        timed_models = {each.model for each in self.workloads}
        with ThreadPoolExecutor(min(self.cores, 8)) as pool:
            passed = sum(pool.map(self.check, self.manifest.checked))
            print(f"{passed} of {len(self.manifest.checked)} artifacts match", flush=True)
            if not sanitizer:
                self.results.add_problem("compute-sanitizer is not installed", is_failure=False)
                return
            jobs = [
                pool.submit(self.sanitize, sanitizer, artifact, tool)
                for artifact in self.manifest.checked
                if artifact.is_small and artifact.model in timed_models
                if artifact.variant in ("rows", "layers")
                for tool in SANITIZER_TOOLS
            ]
            for job in jobs:
                job.result()

    def train(self) -> None:
        options = ["--device", "cuda", "--save", str(self.results.folder / "pendulum.safetensors")]
        options += ["--evaluations", "1"]
        if self.manifest.is_rehearsal:
            options += ["--steps", "1002", "--episodes", "1"]  # The first 1000 fill the buffer.
        start = time.time()
        output = self.execute("pendulum", BUNDLE / "bin/sac_pendulum", *options)
        if not (found := re.search(r"final return: (\S+)", output or "")):
            return
        final = float(found[1])
        self.results.put("SAC on Pendulum", {"return": final, "seconds": time.time() - start})
        if not final >= SOLVED_RETURN and not self.manifest.is_rehearsal:
            self.results.add_problem(f"Pendulum stayed below {SOLVED_RETURN}", is_failure=True)

    def record_times(self, entry: str, contender: str, resident: float, host: float) -> None:
        self.results.put(RESIDENT, {"entry": entry, contender: resident})
        self.results.put(HOST, {"entry": entry, contender: host})

    def time_polc(self) -> None:
        milliseconds = "1" if self.manifest.is_rehearsal else "300"
        for workload in self.workloads:
            for artifact in self.manifest.timed:
                if artifact.model != workload.model:
                    continue
                command = CHECKER, "bench", self.unpacked(artifact), workload.entry, "--json"
                name = f"bench.{workload.name}.{artifact.variant}"
                if output := self.execute(name, *command, "--time", milliseconds):
                    times = json.loads(output)["entries"][workload.entry]
                    contender = f"polc {artifact.variant}"
                    self.record_times(
                        workload.name, contender, times["resident_us"], times["median_us"]
                    )

    def peer_waves(self) -> list[list[list[str]]]:
        """The jobs of each process, in waves of as many processes as the machine can hold."""
        processes = [[f"{each.name}:eager" for each in self.workloads]] if self.workloads else []
        processes += [[f"{each.name}:{peer}" for peer in COMPILED_PEERS] for each in self.workloads]
        memory = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        size = max(2, min(self.cores, memory // BYTES_A_PEER))
        return [processes[first : first + size] for first in range(0, len(processes), size)]

    def start_peers(self, wave: list[list[str]]) -> None:
        device = "cpu" if self.manifest.is_rehearsal else "cuda"
        for jobs in wave:
            log = self.results.folder / f"torch.{jobs[0].replace(':', '.')}.log"
            self.peers.append(Peer(device, jobs, log))

    def wait_for_peers(self) -> None:
        """Nothing is timed while anything compiles, so those that are late are stopped."""
        for peer in self.peers:
            if not peer.read_line(self.deadline(COMPILING_SHARE)):
                peer.stop()

    def time_peers(self) -> None:
        while self.peers:
            peer = self.peers[0]
            peer.start_timing()
            while line := peer.read_line(self.deadline()):
                entry, contender, resident, host = json.loads(line)
                self.record_times(entry, contender, resident, host)
                peer.jobs.remove(f"{entry}:{contender}")
            self.peers.pop(0).stop()
            if peer.jobs:
                text = f"PyTorch failed or ran out of time on {', '.join(peer.jobs)}"
                self.results.add_problem(f"{text} (see {peer.log.name})", is_failure=False)

    def compare(self) -> None:
        for title in (RESIDENT, HOST):
            for row in self.results.tables[title].rows if title in self.results.tables else []:
                ours = row.get("polc auto")
                theirs = [
                    each for peer in COMPILED_PEERS if isinstance(each := row.get(peer), float)
                ]
                if isinstance(ours, float) and theirs:
                    ratio = min(theirs) / ours
                    self.results.put(title, {"entry": row["entry"], "compiled / polc": ratio})

    def do_everything(self) -> None:
        waves = self.peer_waves() or [[]]
        self.describe_machine()
        self.start_peers(waves[0])
        self.check_all()
        self.train()
        self.wait_for_peers()
        self.time_polc()
        self.time_peers()
        for wave in waves[1:]:
            self.compare()
            self.start_peers(wave)
            self.wait_for_peers()
            self.time_peers()
        self.compare()


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("--results", type=Path, help="a folder (default: a new one in results/)")
    parser.add_argument("--seconds", type=float, default=470, help="the time limit")
    arguments = parser.parse_args()
    results = Results(arguments.results or BUNDLE / "results" / time.strftime("%Y%m%d-%H%M%S"))
    print(f"writing to {results.folder}", flush=True)
    with tempfile.TemporaryDirectory(dir=results.folder) as scratch:  # /tmp may forbid code.
        run = Run(results, arguments.seconds, Path(scratch))
        try:
            run.do_everything()
        finally:
            for peer in run.peers:
                peer.stop()
    print(f"\n{results.markdown()}")
    return int(results.has_failure)


if __name__ == "__main__":
    sys.exit(main())
