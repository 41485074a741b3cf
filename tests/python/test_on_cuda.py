"""The Python API on the test GPU, which is chosen when a process starts."""

import sys
from pathlib import Path

import numpy as np
import torch

import harness
from polc import _arrays


def test_the_arrays_of_other_libraries():
    harness.require("cuda")
    cases = Path(__file__).parent / "on_gpu" / "cases.py"
    harness.execute(sys.executable, "-m", "pytest", "-q", "--noconftest", cases)


def test_a_card_that_the_default_cubins_miss_gets_its_own():
    harness.require("cuda")
    source = "entry f(x: f32[]) {\n y = x + 1\n return y\n}"
    code = f"import polc; print(polc.compile(source={source!r}, device='cuda').f(1).y)"
    assert (
        harness.execute(sys.executable, "-c", code, env={"TEST_GPU_ARCH": "75"}).stdout == "2.0\n"
    )


def test_pytorch_has_what_its_stand_in_has():
    hooks = _arrays.torch_hooks(1)
    assert hooks.current_stream or not torch.version.cuda
    assert hooks.empty_options[2] == {"dtype": torch.float32, "device": torch.device("cuda:1")}
    capsule = hooks.to_dlpack(torch.ones(2, requires_grad=True))
    assert np.array_equal(torch.from_dlpack(capsule), [1, 1])
