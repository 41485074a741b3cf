"""The Python API on the CPU."""

import array
import gc
import pickle
import sys
import threading
import weakref

import numpy as np
import pytest
import torch

import harness
import polc

SOURCE = """
module net = mlp(3, [8], 2)
optimizer opt = adam(net, lr=0.1)

entry echo(x: f32[2, 3], i: i64[2], flag: bool[], byte: u8[2]) {
  return x, i, flag, byte
}
entry double(x: f32[2, 3]) {
  y = 2 * x
  return y
}
entry act(obs: f32[N <= 4, 3]) {
  action = net(obs) + randn([N, 2])
  return action
}
entry pick(x: f32[3], i: i64[]) {
  y = x[i]
  return y
}
entry update(obs: f32[2, 3]) {
  loss = mean(net(obs) ** 2)
  minimize(loss, opt)
  return loss
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def model():
    return polc.compile(source=SOURCE, guard=True)


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


def jax_array(dtype):
    import jax.numpy as jnp

    return jnp.asarray(X, dtype)


FORMS_OF_X = {
    "float64": lambda: X.astype(np.float64),
    "float16": lambda: X.astype(np.float16),
    "int32": lambda: X.astype(np.int32),
    "big-endian": lambda: X.astype(">f4"),
    "transposed": lambda: np.asfortranarray(X),
    "reversed": lambda: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": lambda: np.rec.fromarrays([X.astype("u1"), X])["f1"],
    "read-only": lambda: np.broadcast_to(X, X.shape),
    "list": X.tolist,
    "buffer": lambda: memoryview(array.array("f", range(6))).cast("B").cast("f", (2, 3)),
    "dlpack": lambda: OnlyDLPack(np.asfortranarray(X)),
    "torch sliced": lambda: torch.tensor(X).repeat_interleave(2, 1).T.contiguous().T[:, 1::2],
    "torch param": lambda: torch.nn.Parameter(torch.tensor(X)),
    "torch double": lambda: torch.tensor(X).double().requires_grad_(),
    "torch bfloat16": lambda: torch.tensor(X).bfloat16(),
    "jax": lambda: jax_array("float32"),
    "jax bfloat16": lambda: jax_array("bfloat16"),
}


@pytest.mark.parametrize("form", FORMS_OF_X)
def test_arrays_as_people_have_them(model, form):
    y = model.double(FORMS_OF_X[form]()).y
    assert (type(y), y.dtype, y.tolist()) == (np.ndarray, np.float32, (2 * X).tolist())


def test_inputs_by_position_and_by_name(model):
    outputs = model.echo(X, np.int32([1, -2]), byte=[0, 255], flag=True)
    assert outputs._fields == ("x", "i", "flag", "byte")
    assert [each.dtype for each in outputs] == [np.float32, np.int64, np.bool_, np.uint8]
    assert [each.tolist() for each in outputs] == [X.tolist(), [1, -2], True, [0, 255]]
    assert model.pick(i=2, x=X[1]).y == 5
    assert repr(model.act) == "entry act(obs: f32[N <= 4, 3]) -> (action: f32[N <= 4, 2])"


def test_outputs_follow_the_bound_and_are_never_overwritten(model):
    assert [model.act(obs).action.shape for obs in (X, X[:1], X[0])] == [(2, 2), (1, 2), (1, 2)]
    first = model.double(X).y
    model.double(X + 1)
    assert first.tolist() == (2 * X).tolist()


def test_out_may_be_strided_and_may_be_an_input(model):
    x, tensor = X.copy(), torch.zeros(3, 2).T
    assert model.double(x, out=x).y is x
    assert model.double(x, out=[tensor]).y is tensor
    assert tensor.tolist() == (4 * X).tolist()


def test_an_entry_with_many_inputs():
    names = [f"x{i}" for i in range(40)]
    declared = ", ".join(f"{name}: f32[]" for name in names)
    model = polc.compile(source=f"entry f({declared}) {{\ny = {' + '.join(names)}\nreturn y\n}}")
    assert model.f(*range(40)).y == 780


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda m: m.update(X.T),
            polc.InvalidArgument,
            r"'obs' must be f32\[2, 3\], but is f32\[3, 2\]",
        ),
        (lambda m: m.update(X[0]), ValueError, r"but is f32\[3\]"),
        (lambda m: m.act(np.zeros((5, 3))), ValueError, "N <= 4"),
        (lambda m: m.act(np.zeros((0, 3))), ValueError, "N <= 4"),
        (lambda m: m.update("text"), ValueError, "input 'obs' must be f32"),
        (lambda m: m.update(None), ValueError, "input 'obs' must be f32"),
        (lambda m: m.update(X * 1j), ValueError, "complex"),
        (lambda m: m.update([[1, 2], [3]]), ValueError, "input 'obs'"),
        (lambda m: m.pick(X[0], 1.5), ValueError, "'i' must be i64, but it is float64"),
        (lambda m: m.pick(X[0], 3), IndexError, "out of range"),
        (lambda m: m.echo(X, [1, 2], True, [1, 256]), ValueError, "it holds 256"),
        (lambda m: m.echo(X, [1, 2], 2, [1, 2]), ValueError, "'flag' must be bool"),
        (lambda m: m.double(X, out=np.zeros((2, 3))), ValueError, "output 'y' must be f32"),
        (lambda m: m.double(X, out=np.broadcast_to(X, X.shape)), ValueError, "read-only"),
        (lambda m: m.update(), TypeError, "is missing the input 'obs'"),
        (lambda m: m.update(X, X), TypeError, "was given 2 inputs"),
        (lambda m: m.update(X, obs=X), TypeError, "two values"),
        (lambda m: m.update(observation=X), TypeError, "no input 'observation'"),
        (lambda m: m.update(X * np.nan), polc.NotFinite, "not finite"),
        (lambda m: m.load("missing.safetensors"), OSError, "missing.safetensors"),
        (lambda m: m.seed(-1), ValueError, "seed"),
        (lambda m: m.load_state_dict({"opt.lr": 1.0}), ValueError, "missing keys: net.0.weight"),
        (lambda m: m.load_state_dict({**m.state_dict(), "a": 1}), ValueError, "unexpected keys: a"),
        (
            lambda m: m.load_state_dict({"opt.lr": 1.0, "net.0.bias": X}, False),
            ValueError,
            "net.0.bias",
        ),
        (lambda m: m.state_dict("ne"), ValueError, "no state under 'ne'"),
    ],
)
def test_a_mistake_raises_and_changes_nothing(model, call, error, message):
    before = model.state_dict()
    with pytest.raises(error, match=message):
        call(model)
    harness.assert_same_bits(model.state_dict(), before)


def test_calls_keep_no_references(model):
    inputs = X.astype(np.float64), X.copy(), torch.tensor(X)
    counts = [sys.getrefcount(each) for each in inputs]
    for index in range(len(inputs)):
        output = weakref.ref(model.double(inputs[index]).y)
        with pytest.raises(polc.Error):
            model.pick(inputs[index], 0)
        assert output() is None
    gc.collect()
    assert [sys.getrefcount(each) for each in inputs] == counts


@pytest.mark.parametrize("way", ["dict", "file"])
def test_a_resumed_model_has_the_same_bits(model, way, tmp_path):
    model.update(X)
    model.act(X)
    other = polc.load(model.path, seed=5)
    if way == "dict":
        other.load_state_dict(model.state_dict())
    else:
        model.save(tmp_path / "state")
        other.load(tmp_path / "state")
    assert other.update(X).loss == model.update(X).loss
    assert other.act(X).action.tobytes() == model.act(X).action.tobytes()


def test_weights_move_between_modules(model):
    module = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2))
    wrapped = {f"module._orig_mod.{name}": value for name, value in module.state_dict().items()}
    assert model.load_state_dict(wrapped, module="net") == ([], [])
    other = polc.load(model.path, seed=5)
    other.copy_state(model, ["net"])
    torch.testing.assert_close(
        {name: torch.from_numpy(value) for name, value in other.state_dict("net").items()},
        dict(module.state_dict()),
    )
    assert other.update(X).loss == pytest.approx(module(torch.tensor(X)).square().mean().item())
    assert model.load_state_dict({"opt.lr": 0.5, "a": 1}, strict=False).unexpected_keys == ["a"]
    assert model.state_dict()["opt.lr"] == 0.5


def test_an_entry_outlives_its_model_and_may_hide_a_method(tmp_path):
    model = polc.compile(source="entry save(out: f32[]) {\n lambda = out + 1\n return lambda\n}")
    polc.Model.save(model, tmp_path / "state")
    entry = model.save
    del model
    gc.collect()
    assert entry(out=1) == (2,)


def test_other_threads_run_during_a_call():
    """With no forced switches, the other thread can run only if a call lets the GIL go."""
    model = polc.compile(source="entry f() {\n y = sum(exp(randn([100000])))\n return y\n}")
    go, has_run = threading.Event(), []
    thread = threading.Thread(target=lambda: has_run.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        assert any(model.f() and has_run for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_the_cache_is_keyed_by_content(tmp_path):
    folder = tmp_path / "a b#$"
    folder.mkdir()
    source, part = folder / "model.ir", folder / "part 1.ir"
    source.write_text('import "part 1.ir"\nconst A = 1\nentry f() {\n y = f32(A + B)\n return y\n}')
    part.write_text("const B = 10")
    first = polc.compile(source)
    made = first.path.stat()
    part.write_text("const B = 20")
    assert (first.f().y, polc.compile(source).f().y) == (11, 21)
    assert polc.compile(source, defines={"A": np.int64(2)}).f().y == 22
    part.write_text("const B = 10")
    again = polc.compile(folder.rename(tmp_path / "moved") / "model.ir")
    assert (again.path, again.path.stat().st_ino) == (first.path, made.st_ino)

    del first, again
    gc.collect()
    source = tmp_path / "moved/model.ir"
    path = polc.compile(source).path
    path.unlink()
    path.write_bytes(b"damaged")
    assert polc.compile(source).f().y == 11


def test_an_artifact_can_be_replaced_while_it_is_loaded(tmp_path):
    source, output = "const A = 1\nentry f() {\n y = f32(A)\n return y\n}", tmp_path / "m.so"
    models = [polc.compile(source=source, defines={"A": a}, output=output) for a in (1, 2)]
    assert [each.f().y for each in (*models, polc.load(output))] == [1, 2, 2]
    assert "m_f" in output.with_suffix(".h").read_text()


def test_errors_in_compiling_and_loading(tmp_path):
    with pytest.raises(polc.CompileError, match=r"model.ir:2:\d+: error: .*nope"):
        polc.compile(source="entry f() {\n y = nope\n return y\n}")
    with pytest.raises(polc.FileError, match="cannot read"):
        polc.compile(tmp_path / "missing.ir")
    with pytest.raises(polc.FileError, match="not a polc artifact"):
        polc.load(__file__)
    with pytest.raises(TypeError, match="no option named 'define'"):
        polc.compile(source=SOURCE, define={})
    with pytest.raises(ValueError, match="not 'tpu'"):
        polc.compile(source=SOURCE, device="tpu")


def test_it_imports_only_numpy():
    code = "import polc, sys; print({'torch', 'jax'} & set(sys.modules), polc.__version__)"
    version = harness.polc("--version").stdout.split()[1]
    assert harness.execute(sys.executable, "-c", code).stdout.split() == ["set()", version]


def test_supplements_may_be_left_out_and_are_then_zero():
    source = "module norm = running_norm(1)\nentry f(x: f32[1, 1]) { norm.update(x) }"
    model = polc.compile(source=source)
    for x in 0.1, 0.7, 0.3:
        model.f([[x]])
    state = model.state_dict()
    assert state["norm._mean_residual"] != 0 or state["norm._var_residual"] != 0
    model.load_state_dict({name: x for name, x in state.items() if "._" not in name})
    state = model.state_dict()
    assert state["norm._mean_residual"] == state["norm._var_residual"] == 0


def test_training_moves_on_after_a_skip(tmp_path):
    source = tmp_path / "replay.ir"
    source.write_text("""
        buffer rows: f32[1000] = where(arange(1000) == 500, nan, 1.0)
        param w: f32[] = 0
        optimizer opt = adam(w)
        entry train() { minimize(mean((w - rows[randint(1000, [8])]) ** 2), opt) }""")
    model, skipped = polc.compile(source, guard=True), 0
    for _ in range(2000):
        try:
            model.train()
        except polc.NotFinite:
            skipped += 1
            model.save(tmp_path / "evidence")
    assert 5 <= skipped <= 35
    assert model.state_dict()["opt.step"] == 2000 - skipped
    replay = harness.polc("run", source, "train", "--load", tmp_path / "evidence")
    assert "the state rows holds nan" in replay.stderr


def test_a_record_is_its_fields():
    model = polc.compile(source="entry f(r: record(a=f32[], b=i64[])) { r.b += 1; return r }")
    for result in model.f(0.5, 1), model.f(**{"r.b": 1, "r.a": 0.5}):
        assert (result.r_a, result.r_b) == (0.5, 2)


def test_a_record_is_a_mapping_or_an_earlier_output():
    model = polc.compile(
        source="""entry f(n: i64[], r: record(a=f32[], inner=record(t=i64[])), x: f32[]) {
          r.a += x; r.inner.t += n; return r, x
        }"""
    )
    result = model.f(1, {"inner": {"t": 5}, "a": 0.5}, 2.0)
    result = model.f(1, result.r, x=2.0)
    result = model.f(x=2.0, n=1, r={"a": result.r.a, "inner": result.r.inner})
    result = pickle.loads(pickle.dumps(result))
    assert (result.r.a, result.r.inner.t, result.r_inner_t, len(result)) == (6.5, 8, 8, 3)
    for arguments, keywords, message in [
        ((1, {"a": 0.5}, 2.0), {}, "is missing the input 'r.inner.t'"),
        ((1, {"a": 0.5, "b": 1}, 2.0), {}, "has no input 'r.b'"),
        ((1, result.r, 2.0), {"r": result.r}, "got two values for the input 'r.a'"),
    ]:
        with pytest.raises(TypeError, match=message):
            model.f(*arguments, **keywords)


def test_a_large_output_starts_a_cache_line_and_is_an_ordinary_array():
    model = polc.compile(source="entry f(x: f32[9000]) { y = x + 1; return y }")
    outputs = [model.f(np.zeros(9000, np.float32)).y for _ in range(8)]
    assert all(y.ctypes.data % 64 == 0 and y.flags.owndata for y in outputs)
    outputs[0].resize(20_000, refcheck=False)
    assert outputs[0].sum() == 9000
    assert np._core.multiarray.get_handler_name() == "default_allocator"
