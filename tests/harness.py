"""Drives the polc command for the end-to-end tests.

def test_double(build, device):            # both fixtures come from conftest.py
    model = build("entry f(x: f32[2]) {\\n y = 2 * x\\n return y\\n}")
    result = model.run("f", {"x": np.float32([1, 2])}, device=device)
    assert result.outputs["y"].tolist() == [2, 4]
"""

import json
import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("POLC_BUILD", ROOT / "build")).resolve()
POLC = BUILD / "polc"
MODELS = ROOT / "examples" / "models"
LEARNER = ROOT / "tests" / "runtime" / "models" / "learner.ir"
TEST_GPU = BUILD / "tests" / "device"

COMPILED_DEVICES = ("cpu", "cuda")
DEVICES = ("reference", *COMPILED_DEVICES)


def environment(**extra):
    """This process's environment, with the test GPU first on the library path."""
    paths = [str(TEST_GPU), os.environ.get("LD_LIBRARY_PATH")]
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, paths)), **extra}


def execute(*command, check=True, env=None, **options):
    """Runs a program. With `check`, a non-zero exit fails the test and shows what it printed."""
    words = [str(word) for word in command]
    options.setdefault("timeout", 600)
    done = subprocess.run(
        words, capture_output=True, errors="replace", env=environment(**(env or {})), **options
    )
    if check and done.returncode != 0:
        output = done.stdout + done.stderr
        pytest.fail(f"{' '.join(words)} exited with {done.returncode}\n{output}", pytrace=False)
    return done


def polc(*arguments, **options):
    return execute(POLC, *arguments, **options)


def refusal(*arguments, **options):
    """What polc says about input that it must refuse."""
    done = polc(*arguments, check=False, **options)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr


@cache
def has_cuda():
    return "cuda" in polc("--version").stdout and (TEST_GPU / "libcuda.so.1").exists()


def require(device):
    if device == "cuda" and not has_cuda():
        pytest.skip("this build has no CUDA back end or no test GPU")


def save_tensors(path, tensors):
    """Writes arrays, or anything that NumPy makes one of, as a safetensors file."""
    save_file({name: np.array(value, order="C") for name, value in tensors.items()}, str(path))
    return path


@dataclass
class Result:
    outputs: dict
    state: dict  # All of it, after the last call. Pass it as `state=` to go on from there.


class Model:
    """A source file with its -D values and flags, compiled for a device when first run there."""

    def __init__(self, source, folder, defines=None, flags=()):
        """`source` is a Path, or the text of a model. `folder` is this model's alone."""
        self.folder = Path(folder)
        self.path = source
        if isinstance(source, str):
            self.path = self.folder / "model.ir"
            self.path.write_text(source)
        self.flags = [f"-D{name}={value}" for name, value in (defines or {}).items()]
        self.flags += flags

    def artifact(self, device="cpu"):
        """The path of the compiled model. Its header lies beside it."""
        require(device)
        path = self.folder / device / f"{self.path.stem}.so"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            architectures = ["--arch", "sm_80"] if "cuda" in device else []
            polc(self.path, "-o", path, "--target", device, *architectures, *self.flags)
        return path

    def command(self, verb, device, *arguments, **options):
        """Runs `polc VERB MODEL ARGUMENTS...` on the device."""
        if device == "reference":
            return polc(verb, self.path, *arguments, *self.flags, **options)
        return polc(verb, self.artifact(device), *arguments, "--device", device, **options)

    def run(self, entry, inputs=None, *, device="cpu", state=None, seed=0, repeat=1, flags=()):
        """Calls an entry of a new instance. `inputs` default to random; `state` may be partial."""
        outputs, saved = self.folder / "outputs.safetensors", self.folder / "saved.safetensors"
        arguments = [entry, "--seed", seed, "--repeat", repeat, "--no-trace", *flags]
        if inputs is not None:
            arguments += ["--inputs", save_tensors(self.folder / "inputs.safetensors", inputs)]
        if state is not None:
            loaded = save_tensors(self.folder / "loaded.safetensors", state)
            arguments += ["--load", loaded, "--partial"]
        self.command("run", device, *arguments, "--outputs", outputs, "--save", saved)
        return Result(load_file(outputs), load_file(saved))

    def check(self, device="cpu", *arguments):
        """Fails the test unless `polc check` passes."""
        return self.command("check", device, *arguments)

    def explain(self, device="cpu"):
        return json.loads(polc("explain", self.artifact(device), "--json").stdout)


def assert_same_bits(actual, expected):
    """Of two dicts of arrays."""
    assert actual.keys() == expected.keys()
    different = [name for name in expected if actual[name].tobytes() != expected[name].tobytes()]
    assert not different, f"the bits of {different} differ"
