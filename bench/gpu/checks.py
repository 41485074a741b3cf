"""Whether polc is right on this card."""

import os
import re
import shutil
import sys
import time
from importlib.util import find_spec

from bench.gpu.manifest import TENSOR_CORE_VARIANTS, Build
from bench.gpu.session import Session
from bench.workloads import ROOT

SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")
SANITIZED_VARIANTS = ("rows", "layers")
SOLVED_RETURN = -200
# Uses the GPU, and nothing of polc's.
OPENS_THE_GPU = """
import ctypes
driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
driver.cuDevicePrimaryCtxRelease_v2(0)
"""


def check(session: Session, build: Build) -> bool:
    artifact, steps = session.artifact(build), 3 if build.is_small else 1
    name = f"check.{build.name}"
    done = (
        session.attempt(name, session.polc, "check", artifact, "--steps", steps)
        if artifact
        else None
    )
    verdict = "ok" if done and done.returncode == 0 else "FAILED"
    if artifact and not done and not build.is_small:  # The reference is slow on large models.
        verdict = "out of time"
        session.results.add_problem(f"{name} ran out of time", is_failure=False)
    elif artifact and verdict != "ok":
        session.blame(name, done)
    needs_mma = build.variant in TENSOR_CORE_VARIANTS
    if needs_mma and artifact and b"mma.sync" not in artifact.read_bytes():
        verdict += ", but holds no mma"
        session.results.add_problem(f"{build.name} uses no tensor cores", is_failure=True)
    column = build.variant if build.is_small else f"{build.variant}, full size"
    session.results.put("Against the reference", {"model": build.label, column: verdict})
    return verdict == "ok"


def check_all(session: Session) -> None:
    builds = session.manifest.checked_builds()
    passed = session.side_by_side(lambda build: check(session, build), builds).count(True)
    print(f"{passed} of {len(builds)} artifacts match", flush=True)


def sanitize(session: Session, program: str, build: Build, tool: str) -> None:
    if not (artifact := session.artifact(build)):
        return
    name, options = f"{tool}.{build.name}", ("--tool", tool, "--error-exitcode", 1)
    done = session.attempt(name, program, *options, session.polc, "check", artifact, "--steps", 1)
    if not done:
        verdict = "out of time"
    elif done.returncode == 0:
        verdict = "ok"
    elif re.search(r"(?i)^=+ .*not supported", session.results.log(name).read_text(), re.MULTILINE):
        verdict = "refused"
    else:
        verdict = "FAILED"
        session.blame(name, done)
    session.results.put("compute-sanitizer", {"artifact": build.name, tool: verdict})


def sanitize_all(session: Session) -> None:
    """A sanitizer that is missing, or that refuses the card, is no failure of polc's."""
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
    if not (program := shutil.which("compute-sanitizer", path=search)):
        session.results.add_problem("compute-sanitizer is not installed", is_failure=False)
        return
    options = "--tool", "memcheck", "--error-exitcode", 1
    probe = session.attempt("sanitizer", program, *options, sys.executable, "-c", OPENS_THE_GPU)
    if not probe or probe.returncode != 0:
        problem = "refuses this device (see sanitizer.log)" if probe else "got no time"
        session.results.add_problem(f"compute-sanitizer {problem}", is_failure=False)
        return
    timed = {each.model for each in session.manifest.workloads}
    jobs = [
        (build, tool)
        for build in session.manifest.checked_builds()
        if build.is_small and build.label in timed and build.variant in SANITIZED_VARIANTS
        for tool in SANITIZER_TOOLS
    ]
    session.side_by_side(lambda job: sanitize(session, program, *job), jobs)


def check_arrays(session: Session) -> None:
    """PyTorch's and JAX's arrays, through the Python package."""

    def check_library(library: str) -> None:
        name = f"arrays.{library}"
        command = sys.executable, "-m", "bench.gpu.arrays", library, session.peer_device
        done = session.attempt(name, *command, session.arch) if find_spec(library) else None
        lines = done.stdout.splitlines() if done else []
        for case, _, verdict in (line.partition(": ") for line in lines):
            session.results.put("Arrays through Python", {"case": case, library: verdict})
        if not lines:
            problem = f"{library}'s arrays were not tried: it, or polc's package, cannot run here"
            session.results.add_problem(f"{problem} (see {name}.log)", is_failure=False)
        elif done and done.returncode != 0:
            session.blame(name, done)

    session.side_by_side(check_library, ("torch", "jax"))


def train(session: Session) -> None:
    is_rehearsal = session.manifest.is_rehearsal
    options = ["--device", "cuda", "--save", session.scratch / "pendulum", "--evaluations", 1]
    if is_rehearsal:
        options += ["--steps", 1002, "--episodes", 1]  # The first 1000 fill the buffer.
    start = time.time()
    output = session.execute("pendulum", ROOT / "bin/sac_pendulum", *options)
    if not (found := re.search(r"final return: (\S+)", output or "")):
        return
    final = float(found[1])
    session.results.put("SAC on Pendulum", {"return": final, "seconds": time.time() - start})
    if not final >= SOLVED_RETURN and not is_rehearsal:
        session.results.add_problem(f"Pendulum stayed below {SOLVED_RETURN}", is_failure=True)
