"""CUDA models on other libraries' arrays. test_on_cuda.py runs these in a process of their own."""

import ctypes
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from stand_ins import BFLOAT, GPUS, Array, CupyArray, JaxArray, Tensor, install_torch

import polc

SOURCE = """
param w: f32[3] = 2.0
entry f(x: f32[N <= 4, 3]) {
  y = w * x
  return y
}
entry same(real: f32[8], whole: i64[2], byte: u8[2], flag: bool[2]) {
  return real, whole, byte, flag
}
entry act(x: f32[3]) {
  action = x + rand([3])
  return action
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
PLAIN = {
    "real": np.zeros(8, np.float32),
    "whole": np.zeros(2, np.int64),
    "byte": np.zeros(2, np.uint8),
    "flag": np.zeros(2, bool),
}
gpu = GPUS[0]
install_torch()


def compiled(device="cuda"):
    return polc.compile(source=SOURCE, device=device, flags=["--arch=sm_80"])


@pytest.fixture
def model():
    yield compiled()
    take_violation = ctypes.CDLL("libcuda.so.1").test_gpu_take_violation
    take_violation.restype = ctypes.c_char_p
    assert take_violation() == b""


def test_host_values_give_numpy_arrays(model):
    assert model.device == "cuda:0"
    assert model.f(X).y.tolist() == model.f(X.tolist()).y.tolist() == (2 * X).tolist()


@pytest.mark.parametrize("kind", [Array, CupyArray, JaxArray])
def test_other_arrays_are_waited_for(model, kind):
    y = model.f(kind(np.asfortranarray(X))).y
    assert isinstance(y, np.ndarray) and y.tolist() == (2 * X).tolist()
    with pytest.raises(polc.InvalidArgument, match="'x' is on a GPU, but the model is on the CPU"):
        compiled("cpu").f(kind(X))


def test_a_call_on_torch_tensors_is_queued_and_runs_none_of_polcs_python(model):
    x, out, files = Tensor(X), Tensor(0 * X), set()
    model.f(x)
    sys.setprofile(lambda frame, event, argument: files.add(frame.f_code.co_filename))
    results = model.f(x).y, model.f(x=x, out=out, stream=gpu.stream).y
    sys.setprofile(None)
    assert {Path(name).name for name in files if "polc/_" in name} == set()
    assert isinstance(results[0], Tensor) and results[1] is out
    assert results[0].tolist() == out.tolist() == (2 * X).tolist()


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (Tensor, lambda: Tensor(X)),
        (Tensor, lambda: Tensor(X.astype(np.float64))),
        (Tensor, lambda: X.tolist()),
        (CupyArray, lambda: CupyArray(X)),
        (CupyArray, lambda: JaxArray(X)),
    ],
)
def test_inputs_and_temporaries_outlive_a_call_on_another_stream(model, kind, make):
    side, out = gpu.new_stream(), kind(0 * X)
    model.f(make(), out=out, stream=side)
    overwriting = [kind(-X) for _ in range(3)]
    assert overwriting[-1].tolist() == (-X).tolist()
    gpu.order(side, gpu.stream)
    assert out.tolist() == (2 * X).tolist()


def test_arrays_are_let_go_once_their_call_is_done(model):
    side, out = gpu.new_stream(), CupyArray(0 * X)
    for finish in (model.synchronize, lambda: [model.f(X) for _ in range(3)]):
        x = CupyArray(X)
        block = weakref.ref(x.twin.block)
        model.f(x, out=out, stream=side)
        del x
        assert block() is not None
        finish()
        assert block() is None


def test_each_replay_of_a_capture_reads_its_inputs_and_draws_afresh(model):
    x, twin = Tensor(X[0]), compiled()
    model.f(Tensor(X), stream=gpu.new_stream())  # Its arrays are still held during the capture.
    with gpu.capture() as replay:
        action = model.act(model.act(x).action).action
    for values in X:
        x.fill(values)
        replay()
        assert action.tolist() == twin.act(twin.act(values).action).action.tolist()
    replay()
    assert model.state_dict()["polc.calls.act"] == 6


def same(model, name, value, **options):
    inputs = {key: CupyArray(array) for key, array in PLAIN.items()} | {name: value}
    return getattr(model.same(**inputs, **options), name)


REALS = [0.0, -1.5, 0.1, 6e-8, 65504.0, np.inf, -np.inf, np.nan]
CONVERSIONS = [
    *[("real", np.array(REALS, dtype)) for dtype in ("f2", "f8")],
    *[("real", np.array([0, 1, -1, 127, -128, 2, 3, 4]).astype(t)) for t in "bBhHiIlL?"],
    *[("whole", np.array([np.iinfo(t).min, np.iinfo(t).max], t)) for t in "bBhHiI"],
    ("whole", np.array([3, 2**63 - 1], np.uint64)),
    ("whole", np.array([True, False])),
    ("byte", np.array([True, False])),
    ("byte", np.array([0, 255], np.int32)),
    ("flag", np.array([1, 0], np.int32)),
]


@pytest.mark.parametrize("kind", [JaxArray, Tensor])
def test_inputs_on_the_gpu_convert_as_those_on_the_host(model, kind):
    side = gpu.new_stream()
    for name, values in CONVERSIONS:
        expected = values.astype(PLAIN[name].dtype)
        np.testing.assert_array_equal(same(model, name, kind(values)).tolist(), expected)
        out = [CupyArray(array) for array in PLAIN.values()]
        result = same(model, name, kind(values), out=out, stream=side)
        model.synchronize()
        np.testing.assert_array_equal(result.tolist(), expected)


def test_bfloat16_converts_as_an_input_and_as_state(model):
    values = np.float32([1.5, -3, 2**100, 0, 1, 2, 3, 4])
    halves = (values.view(np.uint32) >> 16).astype(np.uint16)
    whole, part = JaxArray(halves), JaxArray(halves[:3])
    whole.kind = part.kind = BFLOAT
    assert same(model, "real", whole).tolist() == values.tolist()
    model.load_state_dict({"w": part})
    assert model.state_dict()["w"].tolist() == values[:3].tolist()


def test_widening_needs_no_wait_so_it_can_be_captured(model):
    x, out = CupyArray(X.astype(np.float64)), CupyArray(0 * X)
    inputs = [CupyArray(array) for array in PLAIN.values()]
    narrowed = CupyArray(np.int32([0, 1]))
    with gpu.capture() as replay:
        model.f(x, out=out, stream=gpu.stream)
        with pytest.raises(polc.InvalidArgument, match="cannot be checked during a capture"):
            model.same(*inputs[:3], narrowed, out=inputs, stream=gpu.stream)
    replay()
    assert out.tolist() == (2 * X).tolist()


@pytest.mark.parametrize("kind", [JaxArray, Tensor])
@pytest.mark.parametrize(
    ("name", "values", "problem"),
    [
        ("whole", np.float32([1, 2]), "must be i64, but it is .*float32"),
        ("byte", np.int32([1, 256]), "must be u8, but it holds 256"),
        ("flag", np.int64([2, 0]), "must be bool, but it holds 2"),
        ("real", np.zeros(8, np.complex64), "must be f32"),
    ],
)
def test_what_does_not_fit_is_refused(model, kind, name, values, problem):
    with pytest.raises(polc.InvalidArgument, match=problem):
        same(model, name, kind(values))


def test_a_read_only_array_is_never_written(model):
    flagged = CupyArray(0 * X)
    flagged.flags = 1
    for out in (JaxArray(0 * X), flagged):
        with pytest.raises(polc.InvalidArgument, match="output 'y' is read-only"):
            model.f(CupyArray(X), out=out)
        assert not out.fetch().any()
    assert model.f(X, out=Array(0 * X)).y.tolist() == (2 * X).tolist()


@pytest.mark.parametrize("kind", [Tensor, CupyArray])
@pytest.mark.parametrize("device", ["cuda:1", "cuda:0", "cpu"])
def test_state_loads_from_a_gpu_that_is_not_current(kind, device):
    model = compiled(device)
    model.load_state_dict({"w": kind(np.float64([1, 2, 3]), GPUS[1])})
    assert model.f(X).y.tolist() == (X * [1, 2, 3]).tolist()


def test_a_call_on_a_gpu_that_is_not_current(model):
    y = compiled("cuda:1").f(Tensor(X, GPUS[1])).y
    assert y.gpu is GPUS[1] and y.tolist() == (2 * X).tolist()
    with pytest.raises(polc.InvalidArgument, match="another GPU"):
        model.f(y)
