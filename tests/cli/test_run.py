"""polc run, and the files that people give it."""

import json
import zlib

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from harness import LEARNER, assert_same_bits, execute, polc, refusal, save_tensors

BIAS = np.float32([0.5, -1.25, 3])


@pytest.fixture
def learner(build):
    return build(LEARNER)


@pytest.fixture(params=["reference", "cpu"])
def model(request, learner):
    """The path to give to polc: the source, or the artifact."""
    return learner.path if request.param == "reference" else learner.artifact()


def test_outputs_are_printed(model, tmp_path):
    inputs = save_tensors(tmp_path / "in", {"index": [3, 1]})
    assert polc("run", model, "look_up", "--inputs", inputs).stdout == "values: f32[2] = 30 10\n"


def test_inputs_give_the_bounds_and_floats_are_converted(learner, device):
    inputs = {"x": np.float64([[1, 2], [3, 4], [5, 6]]), "keep": [True, False, True]}
    outputs = learner.run("pairs", inputs, device=device).outputs
    assert outputs["columns"].tolist() == [[1, 3, 5], [2, 4, 6]]
    assert outputs["total"] == 6


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32, np.uint64])
def test_integers_are_converted_as_in_python(learner, dtype):
    assert learner.run("look_up", {"index": dtype([3, 1])}).outputs["values"].tolist() == [30, 10]
    inputs = {"x": dtype([[1, 2], [3, 4]]), "keep": dtype([0, 1])}
    assert learner.run("pairs", inputs).outputs["total"] == 3


def test_the_extension_of_source_may_be_in_capitals(tmp_path):
    (tmp_path / "M.IR").write_text("entry f() {\n y = ones([1])\n return y\n}")
    assert polc("run", "M.IR", "f", cwd=tmp_path).stdout == "y: f32[1] = 1\n"
    assert "ok: " in polc("check", "M.IR", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    "command",
    [
        "run s.ir f --outputs s.ir",
        "run s.ir f --save ./s.ir",
        "run s.ir f --save part.txt",
        "run s.ir f --outputs link",
        "run s.ir f --save s.so",
        "run s.so f --save s.so",
        "run s.so f --outputs s.ir",
        "run s.so f --outputs part.txt",
        "run s.so f --load state --outputs state",
        "run s.so f --inputs inputs --save inputs",
        "run s.so f --outputs new --save ./new",
        "s.ir -o part.txt",
        "part.txt -o s.ir",
        "s.ir -o s.so --depfile s.so",
        "s.ir -o new.so --depfile new.h",
    ],
)
def test_no_command_overwrites_what_it_needs(tmp_path, command):
    (tmp_path / "part.txt").write_text("entry f(x: f32[1]) {\n y = x + 1\n return y\n}")
    (tmp_path / "s.ir").write_text('import "part.txt"')
    (tmp_path / "link").symlink_to("s.ir")
    save_tensors(tmp_path / "inputs", {"x": [1.0]})
    polc("s.ir", "-o", "s.so", "--target", "cpu", cwd=tmp_path)
    polc("run", "s.so", "f", "--save", "state", cwd=tmp_path)
    polc("run", "s.so", "f", "--load", "state", "--save", "state", cwd=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    target = [] if command.startswith("run") else ["--target", "cpu"]
    assert "would overwrite" in refusal(*command.split(), *target, cwd=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_repeat_and_seed(learner, device):
    once = learner.run("draw", device=device, seed=3)
    twice = learner.run("draw", device=device, seed=3, repeat=2)
    assert twice.state["polc.calls.draw"] == 2
    assert_same_bits(learner.run("draw", device=device, state=once.state).outputs, twice.outputs)
    assert once.outputs["noise"][0] != learner.run("draw", device=device).outputs["noise"][0]


@pytest.mark.parametrize(
    ("entry", "inputs", "message"),
    [
        ("train", {}, "no entry named 'train'; it has: act, update,"),
        ("step", {}, "the input 'h' of step is missing"),
        ("step", {"h": [0.0, 0.0], "c": [0.0]}, "step has no input named 'c'"),
        ("step", {"h": [0.0]}, "input 'h' must be f32[2], but is f32[1]"),
        ("look_up", {"index": [0.0, 1.0]}, "input 'index' must be i64[2], but is f64[2]"),
        ("look_up", {"index": np.uint64([0, 2**63])}, "must be i64[2], but holds 9.2233"),
        ("pairs", {"x": [[1, 2]], "keep": [2]}, "but holds 2"),
        ("act", {"obs": np.zeros((17, 5))}, "must be f32[N <= 16, 5], but is f32[17, 5]"),
        ("act", {"obs": np.zeros((0, 5))}, "but is f32[0, 5]"),
        ("look_up", {"index": [0, 4]}, "out of range"),
        ("look_up_next", {"index": [0, 3]}, "out of range"),
    ],
)
def test_bad_inputs_change_no_file(model, tmp_path, entry, inputs, message):
    save_tensors(tmp_path / "in", inputs)
    (tmp_path / "state").write_text("old")
    files = ["--inputs", "in", "--outputs", "out", "--save", "state"]
    assert message in refusal("run", model, entry, *files, cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "state"]
    assert (tmp_path / "state").read_text() == "old"


def test_a_failed_save_leaves_no_outputs(model, tmp_path):
    refusal("run", model, "draw", "--outputs", "out", "--save", "no/state", cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_checkpoint_is_as_documented(model, tmp_path):
    path = tmp_path / "state"
    polc("run", model, "update", "--save", path)
    state = load_file(path)
    assert {"actor.0.weight", "opt.actor.0.weight.exp_avg", "opt.lr", "polc.seed"} <= state.keys()
    total = sum(zlib.crc32(name.encode() + value.tobytes()) for name, value in state.items())
    metadata = safe_open(path, "numpy").metadata()
    assert metadata == {"polc.format": "1", "polc.checksum": f"{total % 2**32:08x}"}

    save_file(state, path, metadata)
    polc("run", model, "update", "--load", path)
    save_file(state, path, {**metadata, "polc.format": "2"})
    assert "format version 2" in refusal("run", model, "update", "--load", path)
    save_file({**state, "actor.2.bias": BIAS}, path, metadata)
    assert "damaged or altered" in refusal("run", model, "update", "--load", path)


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod."])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_weights_of_other_widths_and_wrappers_load(learner, prefix, dtype):
    state = learner.run("draw", state={f"{prefix}actor.2.bias": BIAS.astype(dtype)}).state
    assert state["actor.2.bias"].tolist() == BIAS.tolist()


def test_bfloat16_loads(model, tmp_path):
    description = {"dtype": "BF16", "shape": [3], "data_offsets": [0, 6]}
    header = json.dumps({"actor.2.bias": description}).encode()
    halves = BIAS.view(np.uint16)[1::2].tobytes()
    (tmp_path / "in").write_bytes(len(header).to_bytes(8, "little") + header + halves)
    polc("run", model, "draw", "--load", "in", "--partial", "--save", "out", cwd=tmp_path)
    assert load_file(tmp_path / "out")["actor.2.bias"].tolist() == BIAS.tolist()


@pytest.mark.parametrize(
    ("state", "flags", "message"),
    [
        ({"actor.2.bias": BIAS}, [], "'actor.0.weight' is missing; a partial load"),
        ({"actor.4.bias": BIAS}, ["--partial"], "no state named 'actor.4.bias'"),
        ({"actor.2.bias": [BIAS]}, ["--partial"], "must be f32[3], but is f32[1, 3]"),
        ({"lookups": 1.5}, ["--partial"], "must be i64[], but is f64[] and holds 1.5"),
    ],
)
def test_wrong_weights_are_named(model, tmp_path, state, flags, message):
    path = save_tensors(tmp_path / "state", state)
    assert message in refusal("run", model, "draw", "--load", path, *flags)


def test_other_formats_get_the_line_that_converts_them(learner, tmp_path):
    import torch

    def message(name):
        return refusal("run", learner.artifact(), "draw", "--load", tmp_path / name)

    np.savez(tmp_path / "w.npz", bias=BIAS)
    np.savez_compressed(tmp_path / "small.npz", bias=BIAS)
    torch.save({"bias": torch.zeros(3)}, tmp_path / "w.pt")
    torch.save({"bias": torch.zeros(3)}, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    (tmp_path / "empty").touch()
    assert "safetensors.numpy.save_file" in message("w.npz")
    assert "safetensors.numpy.save_file" in message("small.npz")
    assert "safetensors.torch.save_file" in message("w.pt")
    assert "safetensors.torch.save_file" in message("old.pt")
    assert "not a safetensors file" in message("empty")
    assert "not a regular file" in message(".")
    assert "No such file" in message("missing")


def test_a_file_that_is_not_an_artifact_is_refused(learner, tmp_path):
    def message(content):
        (tmp_path / "m.so").write_bytes(content)
        return refusal("explain", "m.so", cwd=tmp_path)

    def library(source):
        execute("cc", "-shared", "-xc", "-", "-o", tmp_path / "library", input=source)
        return (tmp_path / "library").read_bytes()

    artifact = learner.artifact().read_bytes()
    assert "not a polc artifact" in message(b"")
    assert "not a polc artifact" in message(LEARNER.read_bytes())
    assert "not a polc artifact" in message(library("int answer = 42;"))
    assert "another ABI version" in message(library("void *polc_get_api(int v) { return 0; }"))
    for size in (64, 5000, len(artifact) // 2, len(artifact) - 1):
        assert "cut short" in message(artifact[:size])
    assert "no such file" in refusal("explain", tmp_path / "missing.so")
    assert "for a variable" in refusal("explain", tmp_path / "$LIB.so")


def test_the_device_never_changes_silently(learner):
    assert "no CUDA code" in refusal("run", learner.artifact(), "draw", "--device", "cuda")
    on_gpu = learner.artifact("cuda")
    assert "no CPU code" in refusal("run", on_gpu, "draw", "--device", "cpu")
    without_gpu = {"LD_LIBRARY_PATH": "", "CUDA_VISIBLE_DEVICES": ""}
    assert "CUDA" in refusal("run", on_gpu, "draw", env=without_gpu)
