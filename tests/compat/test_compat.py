"""Each folder here was made by one release, and never changes. Every later release must pass it.

It holds a model with any flags, the header and a checkpoint that the release made of it, a program,
and what the program printed. The C files end in .frozen, so that formatters leave them alone.

0.1-state has a checkpoint of layers that have since gained state, and what release 0.1 made of it
in three more calls.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness import Model, execute, polc

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/model.ir"))


@pytest.mark.parametrize("header", ["old", "new"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_an_old_program_resumes_an_old_checkpoint(release, header, tmp_path):
    artifact, program = tmp_path / "model.so", tmp_path / "program"
    flags = [word for file in release.glob("flags") for word in file.read_text().split()]
    polc(release / "model.ir", "-o", artifact, "--target", "cpu", *flags)
    if header == "old":
        shutil.copy(release / "model.h.frozen", tmp_path / "model.h")
    source = shutil.copy(release / "program.c.frozen", tmp_path / "program.c")
    execute("cc", "-Werror", source, artifact, "-o", program)
    printed = execute(program, release / "checkpoint.safetensors", artifact).stdout
    expected = np.loadtxt(release / "expected.txt")
    np.testing.assert_allclose(np.float64(printed.split()), expected, atol=1e-5, rtol=0)


def test_a_checkpoint_loads_whole_where_layers_have_gained_state(device, tmp_path):
    folder = Path(__file__).parent / "0.1-state"
    flags = ["--load", folder / "checkpoint.safetensors"]
    model = Model(folder / "learner.ir", tmp_path)
    state = model.run("update", {"pick_a": False}, device=device, repeat=3, flags=flags).state
    resumed = load_file(folder / "resumed.safetensors")
    assert len(state) > len(resumed)
    for name, expected in resumed.items():
        np.testing.assert_allclose(state[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)
