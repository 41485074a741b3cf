"""Matmuls in large tiles, which asynchronous copies fill."""

import json

import numpy as np
import pytest

import harness

PRECISIONS = ["highest", "high", "medium"]
# Rows, columns and k: whole tiles; parts of tiles, in vectors; and rows that no vector fits.
SHAPES = {"whole": (256, 128, 96), "ragged": (132, 200, 44), "unaligned": (131, 70, 75)}


def every_layout(name, m, n, k):
    return f"""
        entry {name}(a: f32[{m}, {k}], at: f32[{k}, {m}], b: f32[{k}, {n}], bt: f32[{n}, {k}],
                     bias: f32[{n}]) {{
          nn = a @ b + bias
          nt = a @ transpose(bt, 0, 1) + bias
          tn = transpose(at, 0, 1) @ b + bias
          tt = transpose(at, 0, 1) @ transpose(bt, 0, 1) + bias
          return nn, nt, tn, tt
        }}"""


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("tile", [128 * 64, 128 * 128])
def test_products_of_small_integers_are_exact(build, counted, scheduled, tile, precision):
    source = "".join(every_layout(name, *shape) for name, shape in SHAPES.items())
    flags = scheduled(source, tile_weights=0, smallest_tile=tile)
    model = build(source, flags=[*flags, "--matmul", precision])
    random = np.random.default_rng(0)
    for name, (m, n, k) in SHAPES.items():
        a, b, bias = (random.integers(-99, 99, size).astype("f") for size in [(m, k), (k, n), n])
        inputs = {"a": a, "at": a.T.copy(), "b": b, "bt": b.T.copy(), "bias": bias}
        for layout, product in model.run(name, inputs, device="cuda").outputs.items():
            assert (product == a @ b + bias).all(), (name, layout)

    kernel = counted(model, "run", "whole", traffic=1)["kernels"]["e0_whole_0"]
    assert kernel["blocks"] == 4 * 256 * 128 // tile
    assert kernel["async_copies"] == kernel["blocks"] * (128 + tile // 128) * 96 // (4 * 32)
    assert (kernel["mma"] > 0) == (precision != "highest")
    assert kernel["shared_bank_conflicts"] == 0
    assert kernel["global_load_sectors"] == kernel["global_load_ideal_sectors"]
    assert kernel["global_store_sectors"] == kernel["global_store_ideal_sectors"]


def test_bounds_batches_and_epilogues(build, scheduled):
    source = """
        module net = ensemble(2, mlp(36, [72], 40))
        optimizer opt = adam(net, lr=0.01)
        entry update(x: f32[N <= 300, 36]) {
          y = net(x)
          minimize(mean(y ** 2), opt)
          return y
        }"""
    build(source, flags=scheduled(source, tile_weights=0, smallest_tile=128 * 128)).check("cuda")


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_large_matmul_takes_them_and_spills_nothing(build, precision):
    model = build(every_layout("f", 4096, 4096, 100), flags=["--matmul", precision])
    options = *model.flags, "--target", "cuda", "--arch", "sm_80,sm_90,sm_120", "--json"
    facts = json.loads(harness.polc("explain", model.path, *options).stdout)
    (launch,) = facts["entries"]["f"]["cuda"]["launches"]
    assert launch["blocks"] == 4 * 4096 * 4096 // (128 * 128)
    for usage in launch["usage"].values():
        assert usage["spill_bytes"] == 0
        assert usage["registers"] <= 128, "two blocks share an SM"


def test_the_schedule_and_an_old_card_each_turn_them_off(build, scheduled):
    source = every_layout("f", 4096, 4096, 100)

    def copies(*flags):
        text = harness.polc(build(source).path, "--emit", "cuda", *flags).stdout
        return "start_copy<" in text

    assert copies(*scheduled(source, tile_weights=0))
    assert not copies(*scheduled(source, tile_weights=0, async_copies="false"))
    assert not copies(*scheduled(source, tile_weights=0), "--arch", "sm_75,sm_90")
