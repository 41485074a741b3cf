"""The Python API on the test GPU, which is chosen when a process starts."""

import sys
from pathlib import Path

import harness


def test_device_arrays_are_used_on_their_stream():
    harness.require("cuda")
    done = harness.execute(sys.executable, Path(__file__).with_name("device_arrays.py"))
    assert "input 'x' is on a GPU, but the model is on the CPU" in done.stdout
