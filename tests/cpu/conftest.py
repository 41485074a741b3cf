"""Runs a model on each instruction set: natively where this machine can, or else under qemu."""

import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import harness

HERE = Path(__file__).parent
# The flag in /proc/cpuinfo, and the emulator for a machine without it. None emulates AVX-512.
CPUS = {
    "x86-64-v2": ("sse4_2", ["qemu-x86_64", "-cpu", "Nehalem"]),
    "x86-64-v3": ("avx2", ["qemu-x86_64", "-cpu", "Haswell"]),
    "x86-64-v4": ("avx512vl", None),
    "aarch64": ("asimd", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]),
}
HOST_FLAGS = Path("/proc/cpuinfo").read_text().split()
RUNNABLE = [cpu for cpu, (flag, emulator) in CPUS.items() if emulator or flag in HOST_FLAGS]


@pytest.fixture(scope="session")
def caller(tmp_path_factory):
    """caller(cpu, emulated) is the command that calls an entry of an artifact for that CPU."""
    cross_built = tmp_path_factory.mktemp("caller") / "call_entry"

    def command(cpu, emulated):
        launcher = CPUS[cpu][1] if emulated else []
        architecture = "aarch64" if cpu == "aarch64" else "x86_64"
        compiler = f"{architecture}-linux-gnu-gcc"
        if not all(map(shutil.which, [compiler, *launcher[:1]])):
            pytest.skip(f"{cpu} needs qemu-user and {compiler}")
        if architecture == platform.machine():
            return [*launcher, harness.BUILD / "tests" / "cpu" / "call_entry"]
        if not cross_built.exists():
            harness.execute(compiler, f"-I{harness.ROOT}", HERE / "call.c", "-o", cross_built)
        return [*launcher, cross_built]

    return command


@pytest.fixture(params=RUNNABLE)
def run_on_each_cpu(request, build, caller):
    """run(source, entry, inputs, defines) gives the outputs, and beside them the reference's."""
    cpu = request.param
    # The baseline always runs emulated, where an instruction from a later set traps.
    command = caller(cpu, emulated=cpu == "x86-64-v2" or CPUS[cpu][0] not in HOST_FLAGS)

    def run(source, entry, inputs, defines=None):
        expected = build(source, defines).run(entry, inputs, device="reference").outputs
        artifact = build(source, defines, ["--cpu", cpu]).artifact()
        given = b"".join(np.ascontiguousarray(value).tobytes() for value in inputs.values())
        done = subprocess.run([*command, artifact, entry], input=given, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        outputs, offset = {}, 0
        for name in output_names(build(source, defines).path, entry):
            like = expected[name]
            flat = np.frombuffer(done.stdout, like.dtype, like.size, offset)
            outputs[name] = flat.reshape(like.shape)
            offset += like.nbytes
        return outputs, expected

    return run


def output_names(path, entry):
    after_name = path.read_text().split(f"entry {entry}(")[1]
    return [name.strip() for name in after_name.split("return ")[1].split("\n")[0].split(",")]
