"""Long scatters beside PyTorch's, at sizes that reach each way of dividing one on a GPU."""

import re

import numpy as np
import pytest
import torch
from comparing import signature

from harness import assert_same_bits, polc, require

MODES = ["replace", "sum", "prod", "amax", "amin"]


def scatter_text(mode, dim, index="i"):
    if mode == "replace":
        return f"scatter(x, {dim}, {index}, v)"
    return f"scatter_reduce(x, {dim}, {index}, v, '{mode}')"


def in_pytorch(mode, dim, inputs):
    x, i, v = (torch.from_numpy(inputs[name]) for name in "xiv")
    if mode != "replace":
        return x.scatter_reduce(dim, i.expand_as(v), v, mode)
    steps = torch.arange(v.shape[dim]).reshape([-1] + [1] * (v.ndim - dim - 1)).expand_as(v)
    last = torch.full(x.shape, -1).scatter_reduce(dim, i.expand_as(v), steps, "amax")
    return torch.where(last < 0, x, v.gather(dim, last.clamp(min=0)))


def crowded_indices(random, size, shape):
    """Runs of equal ones of every length, and the table's two ends."""
    indices = (size * random.random(shape) ** 12).astype(np.int64)
    indices.flat[-1] = size - 1
    return indices


def check_modes(build, device, inputs, dim, ports=None, modes=MODES):
    lines = [f"by_{mode} = {scatter_text(mode, dim, 'expand(i, shape(v))')}" for mode in modes]
    names = ", ".join(f"by_{mode}" for mode in modes)
    model = build(f"entry f({ports or signature(inputs)}) {{ {'; '.join(lines)}; return {names} }}")
    outputs = model.run("f", inputs, device=device).outputs
    for mode in modes:
        expected = in_pytorch(mode, dim, inputs)
        np.testing.assert_allclose(outputs[f"by_{mode}"], expected, rtol=2e-5, err_msg=mode)


@pytest.mark.parametrize(("size", "length"), [(50, 1100), (2000, 1024), (2000, 1030)])
def test_a_long_scatter_of_floats(build, device, size, length):
    random = np.random.default_rng(0)
    inputs = {
        "x": np.float32(1 + random.random(size)),
        "i": crowded_indices(random, size, length),
        "v": np.float32(np.exp(0.02 * random.normal(size=length))),
    }
    inputs["v"][-1] = np.nan
    check_modes(build, device, inputs, 0)


@pytest.mark.parametrize(("dim", "index_shape"), [(0, (1025, 1)), (1, (2, 1025))])
def test_a_long_scatter_of_integers_along_either_dim(build, device, dim, index_shape):
    random = np.random.default_rng(1)
    table, values = ((1500, 3), (1025, 3)) if dim == 0 else ((2, 1500), (2, 1025))
    inputs = {
        "x": random.integers(-9, 9, table),
        "i": crowded_indices(random, 1500, index_shape),
        "v": random.integers(-99, 99, values),
    }
    check_modes(build, device, inputs, dim, modes=["replace", "sum", "amin"])


@pytest.mark.parametrize("length", [1, 600, 1024])
def test_a_scatter_along_a_bounded_dimension(build, device, length):
    random = np.random.default_rng(2)
    inputs = {
        "x": random.integers(9, size=40),
        "i": crowded_indices(random, 40, length),
        "v": random.integers(99, size=length),
    }
    ports = "x: i64[40], i: i64[N <= 1024], v: i64[N]"
    check_modes(build, device, inputs, 0, ports, ["replace", "sum"])


@pytest.mark.parametrize("bad", [-1, 2000, 2**63 - 1])
def test_a_bad_index_in_a_long_scatter_is_an_error(build, device, bad):
    model = build("entry f(x: f32[2000], i: i64[1030]) { y = scatter(x, 0, i + 1, 1.0); return y }")
    inputs = {"x": np.zeros(2000, np.float32), "i": np.arange(1030)}
    inputs["i"][500] = bad - 1
    with pytest.raises(pytest.fail.Exception, match="out of range"):
        model.run("f", inputs, device=device)


RING = """buffer rows: f32[{capacity}, 2] = 0
entry f(x: f32[100, 2], start: i64[]) {{
  assign(rows[(start % {capacity} + arange(100)) % {capacity}], x)
  stored = rows
  return stored
}}"""


@pytest.mark.parametrize("capacity", [99, 100, 130])
def test_a_ring_keeps_its_last_rows(build, device, capacity):
    x, expected = np.float32(np.arange(200).reshape(100, 2)), np.zeros((capacity, 2))
    for step, row in enumerate(x):
        expected[(70 + step) % capacity] = row
    model = build(RING.format(capacity=capacity))
    outputs = model.run("f", {"x": x, "start": np.int64(70)}, device=device).outputs
    np.testing.assert_array_equal(outputs["stored"], expected)


def test_a_ring_whose_count_wraps_around_has_repeats(build, device):
    model = build("""entry f(v: f32[64], s: i64[]) {
      y = scatter_add(zeros([100]), 0, (s + arange(64)) % 100, v)
      return y
    }""")
    inputs = {"v": np.ones(64, np.float32), "s": np.int64(2**63 - 30)}
    expected = np.bincount((inputs["s"] + np.arange(64)) % 100, minlength=100)
    np.testing.assert_array_equal(model.run("f", inputs, device=device).outputs["y"], expected)


def test_a_sum_has_the_same_bits_on_any_threads(build):
    random = np.random.default_rng(3)
    inputs = {"x": np.zeros((64, 300), np.float32), "i": crowded_indices(random, 300, (64, 5000))}
    inputs["v"] = np.float32(random.normal(size=(64, 5000)))
    model = build(f"entry f({signature(inputs)}) {{ y = scatter_add(x, 1, i, v); return y }}")
    assert_same_bits(*(model.run("f", inputs, flags=["--threads", n]).outputs for n in (1, 3)))


@pytest.mark.parametrize("work", [*(scatter_text(mode, 0) for mode in MODES), "cumprod(v, 0)"])
@pytest.mark.parametrize("size", [100, 1_000_000])
def test_no_gpu_thread_goes_far_alone(build, work, size):
    require("cuda")
    ports = f"x: f32[{size}], i: i64[100000], v: f32[100000]"
    model = build(f"entry f({ports}) {{ y = {work}; return y }}")
    plan = polc(model.path, "--emit", "plan", "--target", "cuda").stdout
    assert max(map(int, re.findall(r"(\d+) ordered", plan)), default=0) <= 256
    assert sum(map(int, re.findall(r"(\d+) scratch bytes", plan))) < 16e6


def test_long_scatters_in_a_loop_a_gradient_and_state(build, compiled_device):
    build("""param table: f32[1200, 2] = randn([1200, 2])
    buffer seen: f32[1200] = 0
    entry f(rows: i64[2, 1024], x: f32[1024]) {
      best = scan(lambda c, i: [scatter_reduce(c, 0, i, x, "amax"), none], seen, rows)[0]
      assign(table, table - 0.1 * grad(sum(tanh(table[rows[0]])), table))
      assign(seen[rows[1]], x)
      return best
    }""").check(compiled_device, "--steps", 1)


def test_a_gpu_adds_to_a_replay_buffer_without_sorting(build):
    require("cuda")
    model = build("""module memory = replay_buffer(100000, [zeros(3)])
    entry f(x: f32[4096, 3]) { memory.add([x]) }""")
    plan = polc(model.path, "--emit", "plan", "--target", "cuda").stdout
    plan = plan[plan.index("entry f") :]
    assert "ordered" not in plan and plan.count("stage") <= 3
