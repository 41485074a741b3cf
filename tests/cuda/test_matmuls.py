"""The matmul kernels, at sizes that the small examples do not reach."""

import numpy as np
import pytest

import harness

# Rows, columns and k. The first are whole tiles, and the others leave part of each kind of tile.
WHOLE = [(256, 256, 128), (2048, 512, 32)]
RAGGED = [(1, 70, 130), (5, 300, 17), (131, 101, 75), (3000, 200, 12)]
LAYOUTS = ["nn", "nt", "tn", "tt"]


def product_entry(layout, m, n, k):
    a = ("a", f"{m}, {k}") if layout[0] == "n" else ("transpose(a, 0, 1)", f"{k}, {m}")
    b = ("b", f"{k}, {n}") if layout[1] == "n" else ("transpose(b, 0, 1)", f"{n}, {k}")
    return f"""
        entry {layout}_{m}_{n}_{k}(a: f32[{a[1]}], b: f32[{b[1]}], bias: f32[{n}]) {{
          c = {a[0]} @ {b[0]} + bias
          return c
        }}"""


def products(shapes):
    return "".join(product_entry(layout, *shape) for shape in shapes for layout in LAYOUTS)


@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
@pytest.mark.parametrize("schedule", ["rows", "layers"])
def test_partial_tiles(build, schedule, precision):
    model = build(products(RAGGED), flags=["--schedule", schedule, "--matmul", precision])
    model.check("cuda", "--steps", 1)


@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
def test_whole_tiles_are_coalesced_and_free_of_bank_conflicts(build, counted, precision):
    model = build(products(WHOLE), flags=["--schedule", "layers", "--matmul", precision])
    kernels = counted(model, "check", "--steps", 1, traffic=1)["kernels"]
    assert len(kernels) == len(WHOLE) * len(LAYOUTS)
    for name, kernel in kernels.items():
        assert kernel["shared_requests"] > 0, name
        assert kernel["shared_bank_conflicts"] == 0, name
        assert kernel["global_load_sectors"] == kernel["global_load_ideal_sectors"], name
        assert kernel["global_store_sectors"] == kernel["global_store_ideal_sectors"], name
        assert (kernel["mma"] > 0) == (precision != "highest"), name


def test_row_tiles_stream_weights_coalesced(build, counted):
    source = """
        module net = mlp(256, [256], 256)
        entry f(x: f32[8, 256]) {
          dx = grad(sum(net(x) ** 2), x)
          return dx
        }"""
    counters = counted(build(source, flags=["--schedule", "rows"]), "check", traffic=1)
    kernel = counters["kernels"]["e0_f_0"]
    assert kernel["shared_bank_conflicts"] == 0
    assert kernel["global_load_sectors"] == kernel["global_load_ideal_sectors"]


@pytest.mark.parametrize("schedule", ["layers", "cublas"])
@pytest.mark.parametrize(
    ("precision", "rounded"), [("highest", 1 + 2**-9 + 2**-12), ("high", 1 + 2**-9), ("medium", 1)]
)
def test_operands_are_rounded_as_allowed(build, schedule, precision, rounded):
    flags = ["--schedule", schedule, "--matmul", precision]
    model = build(product_entry("nt", 256, 256, 128), flags=flags)
    inputs = {
        "a": np.full((256, 128), 1 + 2**-9 + 2**-12, np.float32),
        "b": np.ones((256, 128), np.float32),
        "bias": np.full(256, 2**-16, np.float32),
    }
    product = model.run("nt_256_256_128", inputs, device="cuda").outputs["c"]
    assert (product == 128 * rounded + 2**-16).all()
    assert model.explain("cuda")["matmul"] == precision


@pytest.mark.parametrize("schedule", ["rows", "layers"])
def test_rows_past_a_bound_affect_nothing(build, schedule):
    source = """
        module net = mlp(36, [72], 40)
        optimizer opt = sgd(net, lr=0.1)
        entry update(x: f32[N <= 700, 36]) {
          y = net(x)
          minimize(mean(y ** 2), opt)
          return y
        }"""
    build(source, flags=["--schedule", schedule]).check("cuda")


@pytest.mark.parametrize(("cell", "width", "batch"), [("lstm", 128, 2), ("gru", 50, 141)])
def test_a_recurrence_keeps_its_weights_in_registers(build, counted, cell, width, batch):
    source = f"""
        const T = 4
        module core = {cell}(4, {width})
        entry f(x: f32[{batch}, T, 4], h: f32[{batch}, 1, {width}]) {{
          {"y, _, _ = core(x, h, h)" if cell == "lstm" else "y, _ = core(x, h)"}
          dx = grad(sum(y ** 2), x)
          return y, dx
        }}"""
    model = build(source, flags=["--schedule", "rows"])
    model.check("cuda", "--steps", 1)
    assert "held" in harness.polc(model.path, "--emit", "cuda", *model.flags).stdout
