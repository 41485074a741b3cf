"""Sorts, selections, shuffles and prefixes at lengths that reach each of their algorithms."""

import itertools
import re

import numpy as np
import pytest
import torch
from comparing import signature

from harness import assert_same_bits, polc, refusal

SPECIALS = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]


def float_keys(random, *shape):
    """With ties, and every value that has an order of its own."""
    keys = np.float32(random.normal(size=shape) * 10.0 ** random.integers(-3, 4, shape))
    keys = np.where(random.random(shape) < 0.3, np.round(keys), keys)
    return np.float32(np.where(random.random(shape) < 0.1, random.choice(SPECIALS, shape), keys))


def integer_keys(random, *shape):
    """Clusters that only their last bits tell apart, and the ends of the range."""
    centres = random.choice([-(2**63), -(2**40), 0, 2**62, 2**63 - 50], shape)
    return centres + random.integers(50, size=shape)


def evaluate(build, device, inputs, expressions):
    lines = [f"o{n} = {text}" for n, text in enumerate(expressions)]
    names = [f"o{n}" for n in range(len(lines))]
    source = "\n".join(
        [f"entry f({signature(inputs)}) {{", *lines, f"return {', '.join(names)} }}"]
    )
    outputs = build(source).run("f", inputs, device=device).outputs
    return [outputs[name] for name in names]


def test_sorts_are_stable_in_both_directions(build, device):
    random = np.random.default_rng(0)
    inputs = {
        "few": float_keys(random, 40, 7),
        "long": float_keys(random, 500),
        "rising": np.arange(60, dtype=np.float32),
        "wide": integer_keys(random, 2, 250),
        "flags": random.random((3, 64)) < 0.5,
    }
    cases = [
        *(("few", 1, 7, False), ("few", 0, 40, True), ("few", 0, 1, False)),
        *(("long", 0, 20, False), ("rising", 0, 3, True), ("wide", 1, 250, False)),
        *(("wide", 0, 2, True), ("flags", 1, 2, True)),
    ]
    texts = [f"topk({x}, {k}, {dim}, {str(down).lower()})[1]" for x, dim, k, down in cases]
    for actual, (x, dim, k, down) in zip(
        evaluate(build, device, inputs, texts), cases, strict=True
    ):
        order = torch.from_numpy(inputs[x]).argsort(dim=dim, descending=down, stable=True)
        np.testing.assert_array_equal(actual, order.narrow(dim, 0, k), f"{x}, {dim}, {k}")


def awkward_rows(random, length):
    """Each thins out differently under the digits of a selection."""
    ramp, close = np.arange(length), 1 + 1e-6 * random.integers(40, size=length)
    close[:3] = -1e30, 1e30, 1e-30
    rows = [float_keys(random, length), random.normal(size=length), close, ramp, -ramp]
    rows += [np.minimum(ramp, length - ramp), ramp % 2, np.full(length, 3), ramp * np.nan]
    rows.append(np.where(random.random(length) < 0.6, np.nan, ramp))
    return np.float32(rows)


def check_ranks(build, device, length):
    random = np.random.default_rng(length)
    inputs = {"x": awkward_rows(random, length), "i": integer_keys(random, length, 2)}
    orders = {"x": inputs["x"].argsort(1, kind="stable"), "i": inputs["i"].argsort(0, "stable").T}
    numbers, middle = (~np.isnan(inputs["x"])).sum(1), (length - 1) // 2
    ranks = {
        "median(x, 1)": np.where(numbers < length, numbers, middle),
        "nanmedian(x, 1)": np.maximum(numbers - 1, 0) // 2,
        f"kthvalue(x, {length})": length - 1,
        "kthvalue(i, 2, 0)": 1,
        "median(i, 0)": middle,
    }
    texts = [*(f"{text}[1]" for text in ranks), "nanquantile(x[1:], [0.5, 0.1, 0.11, 1.0], 1)"]
    *positions, quantiles = evaluate(build, device, inputs, texts)
    for actual, (text, rank) in zip(positions, ranks.items(), strict=True):
        order = orders[text[text.index("(") + 1]]
        np.testing.assert_array_equal(actual, order[np.arange(len(order)), rank], text)
    expected = torch.from_numpy(inputs["x"][1:]).nanquantile(torch.tensor([0.5, 0.1, 0.11, 1]), 1)
    np.testing.assert_allclose(quantiles, expected, rtol=1e-6, atol=1e-6)


def test_a_rank_is_that_of_the_stable_sort(build, device):
    check_ranks(build, device, 70)


@pytest.mark.parametrize("length", [5, 64, 1000, 4100, 150_000])
def test_ranks_at_each_length(build, length):
    check_ranks(build, "cpu", length)


def test_sorts_at_each_short_length(build):
    random = np.random.default_rng(4)
    inputs = {"x": awkward_rows(random, 70), "i": integer_keys(random, 10, 70)}
    cases = [(x, n, n % 3 == 0) for x in inputs for n in (*range(2, 10), 31, 62, 63, 64, 65, 70)]
    texts = [f"argsort({x}[:, :{n}], 1, {str(down).lower()})" for x, n, down in cases]
    for actual, (x, n, down) in zip(evaluate(build, "cpu", inputs, texts), cases, strict=True):
        order = torch.from_numpy(inputs[x])[:, :n].argsort(dim=1, descending=down, stable=True)
        np.testing.assert_array_equal(actual, order, f"{x}, {n}")


def test_long_sorts_and_selections_of_close_or_ordered_keys(build):
    random = np.random.default_rng(6)
    steps = random.integers(900, size=5000)
    rows = [steps, steps % 2, 2**63 - 1 - steps, -(2**63) + steps, np.sort(steps) * 9, steps * 3]
    inputs = {"i": np.int64([*rows, np.append(steps[1:], 5000)]), "x": awkward_rows(random, 5000)}
    cases = [(x, k, down) for x in inputs for k in (3, 40, 5000) for down in (False, True)]
    texts = [f"topk({x}, {k}, 1, {str(down).lower()})[1]" for x, k, down in cases]
    *orders, medians = evaluate(build, "cpu", inputs, [*texts, "median(i, 1)[1]"])
    for actual, (x, k, down) in zip(orders, cases, strict=True):
        order = torch.from_numpy(inputs[x]).argsort(dim=1, descending=down, stable=True)
        np.testing.assert_array_equal(actual, order[:, :k], f"{x}, {k}, {down}")
    np.testing.assert_array_equal(medians, inputs["i"].argsort(kind="stable")[:, 2499])


def test_a_long_sort_and_sum_have_the_same_bits_on_any_threads(build):
    random = np.random.default_rng(1)
    inputs = {"x": float_keys(random, 6, 30_000), "i": integer_keys(random, 100_000)}
    inputs["u"] = random.integers(-(2**63), 2**63 - 1, 200_000)
    inputs["p"] = np.float32(random.random(1_000_000))
    model = build(f"""entry f({signature(inputs)}) {{
        a, b, c, d = argsort(x), argsort(i), cumsum(p, 0), argsort(u)
        return a, b, c, d }}""")
    one, three = (model.run("f", inputs, flags=["--threads", n]).outputs for n in (1, 3))
    assert_same_bits(one, three)
    np.testing.assert_array_equal(one["a"], inputs["x"].argsort(kind="stable"))
    np.testing.assert_array_equal(one["b"], inputs["i"].argsort(kind="stable"))
    np.testing.assert_array_equal(one["d"], inputs["u"].argsort(kind="stable"))
    np.testing.assert_allclose(one["c"], inputs["p"].cumsum(dtype=np.float64), rtol=2e-7)


@pytest.mark.parametrize("work", ["randperm(1000000)", "argsort(x)", "median(x)"])
def test_a_sort_needs_memory_in_proportion_to_its_keys(build, compiled_device, work):
    model = build(f"entry f(x: f32[1000000]) {{ order = {work}; return order }}")
    plan = polc(model.path, "--emit", "plan", "--target", compiled_device).stdout
    assert sum(map(int, re.findall(r"(\d+) (?:scratch|local) bytes", plan))) < 64e6


PREFIXES = """
cumsum(x, 1); cumsum(x, 0); cumsum(long, 0); cumsum(x.t()[::2], 0); cumsum(i, 1); cumprod(i, 1)
cumprod(near, 1); cumprod(near, 0); prod(near, 1); prod(near, 0); prod(near[:1]); prod(i, 1)
cummax(x, 1)[0]; cummin(long, 0)[0]; cummax(i, 1)[1]; cummin(i, 0)[1]; flip(x, [1]); flip(long, [0])
prod(near[:1, :1].expand(3, 40), 1); roll(flip(x, [0, 1]), 5, 1)
"""


def test_prefixes_and_their_gradients_match_pytorchs(build, device):
    random = np.random.default_rng(2)
    near = 1 + 0.1 * random.normal(size=(21, 70))
    near[1, 0] = near[2, 69] = near[3, 10] = near[3, 30] = near[4, 30] = 0
    reals = {"x": random.normal(size=(19, 77)), "long": random.normal(size=2200), "near": near}
    inputs = {name: np.float32(x) for name, x in reals.items()}
    inputs["i"] = random.integers(-3, 4, (5, 96)) | 1
    tensors = {name: torch.tensor(x) for name, x in inputs.items()}
    tensors |= {name: tensors[name].double().requires_grad_() for name in reals}
    expected = {}
    for text in PREFIXES.replace("\n", ";").strip(";").split(";"):
        value = expected[text] = eval(text, vars(torch) | tensors)
        for name in set(reals) & set(compile(text.strip(), "", "eval").co_names):
            weighted = f"sum(flatten({text}) * cos(arange({value.numel()})))"
            total = eval(weighted, vars(torch) | tensors)
            expected[f"grad({weighted}, {name})"] = torch.autograd.grad(total, tensors[name])[0]
    for actual, text in zip(evaluate(build, device, inputs, expected), expected, strict=True):
        wanted = expected[text].detach().numpy()
        limit = 1e-5 * abs(wanted).max() if wanted.dtype == np.float64 else 0
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=limit, err_msg=text)


@pytest.mark.parametrize("length", [1, 45, 150])
def test_a_running_sum_over_a_bounded_dimension(build, device, length):
    model = build("""entry f(x: f32[N <= 150, 3]) {
        sums, order = cumsum(x, 0), argsort(x, 1)
        slopes = grad(sum(sums * x), x)
        return sums, slopes, order }""")
    x = np.float32(np.random.default_rng(3).integers(-9, 9, (length, 3)))
    outputs = model.run("f", {"x": x}, device=device).outputs
    np.testing.assert_array_equal(outputs["sums"], x.cumsum(0))
    np.testing.assert_array_equal(outputs["slopes"], x + x.sum(0))
    np.testing.assert_array_equal(outputs["order"], x.argsort(1, kind="stable"))


@pytest.mark.parametrize("length", [90, 1100])
def test_a_running_product_leaves_the_range_of_floats_and_returns(build, device, length):
    random = np.random.default_rng(5)
    x = np.float32(np.exp(0.05 * random.normal(size=(6, length))) * random.choice([-1, 1], length))
    x[0, 29:35], x[0, 62:68] = 1e30, 1e-30
    x[1, 29:35], x[1, 62:68] = 1e-30, 1e30
    x[2, 5], x[2, 32:] = 0, 3e38
    x[3, 40], x[3, 70], x[4, 50] = np.inf, 0, np.nan
    x[5] = np.where(np.arange(length) % 64 < 32, 8, 1 / 8)
    (actual,) = evaluate(build, device, {"x": x}, ["cumprod(x, 1)"])
    np.testing.assert_allclose(actual, torch.from_numpy(x).cumprod(1), rtol=1e-5, atol=1e-37)


def test_a_zero_outweighs_factors_that_overflow(build, device):
    x = np.full((3, 40), 1e30, np.float32)
    x[:, 7] = 0
    x[1, 0], x[2, 0] = np.inf, np.nan
    np.testing.assert_array_equal(
        evaluate(build, device, {"x": x}, ["prod(x, 1)"])[0], [0, *[np.nan] * 2]
    )


def test_every_short_permutation_is_as_likely(build):
    draws = 24_000
    model = build(f"""entry f() {{
        orders = scan(lambda _, i: [none, randperm(4)], none, arange({draws}))[1]
        return orders }}""")
    orders, counts = np.unique(model.run("f", {}).outputs["orders"], axis=0, return_counts=True)
    assert orders.tolist() == [list(order) for order in itertools.permutations(range(4))]
    assert ((counts - draws / 24) ** 2).sum() / (draws / 24) < 50  # Chi-square: p is 0.001.


def test_a_long_permutation_favours_no_place(build):
    size, parts = 100_000, 10
    order = build(f"entry f() {{ o = randperm({size}); return o }}").run("f", {}).outputs["o"]
    np.testing.assert_array_equal(np.sort(order), np.arange(size))
    counts, even = np.histogram2d(order, np.arange(size), parts)[0], size / parts**2
    assert ((counts - even) ** 2).sum() / even < 126  # Chi-square: p is 0.001.


def test_a_permutation_is_the_same_on_every_device(build, compiled_device):
    model = build("""entry f(x: f32[N <= 40]) {
        long, bounded = randperm(700), randperm(N)
        short = vmap(lambda _: randperm(3))(arange(50))
        return long, bounded, short }""")
    orders, expected = (
        model.run("f", {"x": np.zeros(23, np.float32)}, device=device).outputs
        for device in (compiled_device, "reference")
    )
    for name, order in orders.items():
        assert (np.sort(order) == np.arange(order.shape[-1])).all()
        np.testing.assert_array_equal(order, expected[name], name)


def test_normal_draws_are_box_and_mullers(build, device):
    """A draw's stream follows from its place in the entry, so these two have the same bits."""
    drawn = (
        build(f"entry f() {{ x = {text}; return x }}").run("f", {}, device=device).outputs["x"]
        for text in ("randn(20000)", "randint(2 ** 32, [20000])", "rand(20000)")
    )
    normal, low_bits, fraction = drawn
    radius = np.sqrt(-2 * np.log(1 - np.float64(fraction)))
    turns = (low_bits % 2**23 + 0.25) / 2**23  # Its last bit is lost, which is worth 2e-7 radians.
    assert (abs(normal - radius * np.cos(2 * np.pi * turns)) <= 6e-7 * radius).all()


@pytest.mark.parametrize("k", [0, 5])
def test_a_selection_must_fit(build, k):
    model = build(f"entry f(x: f32[4]) {{ y = topk(x, {k})[0]; return y }}")
    assert f"cannot take {k} elements from dim 0" in refusal(model.path, "--emit", "plan")


def test_a_selection_orders_denormals_as_the_sort_does(build):
    x = np.float32(np.random.default_rng(0).permutation(5000) * 1e-42)
    model = build("entry f(x: f32[5000]) { middle = median(x, 0)[1]; return middle }")
    assert model.run("f", {"x": x}, device="cpu").outputs["middle"] == np.argsort(x)[2499]


def test_quantiles_of_a_bounded_number_of_fractions(build, host_device):
    x, q = np.float32(np.random.default_rng(0).normal(size=50)), np.float32([0.1, 0.5, 0.77])
    model = build("""entry f(x: f32[50], q: f32[N <= 5]) {
      linear, lower = quantile(x, q), nanquantile(x, q, interpolation="lower")
      return linear, lower
    }""")
    for method, found in model.run("f", {"x": x, "q": q}, device=host_device).outputs.items():
        np.testing.assert_allclose(found, np.quantile(x, q, method=method), atol=1e-6)
