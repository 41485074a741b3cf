"""Inputs on which a plain formula goes wrong without a word, each with its right value."""

import math

import numpy as np
import pytest
from comparing import arrays, as_array, signature

from harness import save_tensors

INF, NAN = math.inf, math.nan

PRELUDE = """
    module normed = layer_norm(7)
    fn lies_within(x, low, high) { return all((x >= low) & (x <= high)) }
"""

# An expression, the operands that it takes as the inputs a, b and c, and its value.
CASES = [
    ("a % b", [[1e9, 4.5, -4.5], [7.0, INF, INF]], [6.0, 4.5, INF]),
    ("a % b", [0.9, 0.1], 0.099999964),
    ("a // b", [[2.0, 1.0], [0.2, 0.1]], [9.0, 9.0]),
    ("i64(log2(a))", [[8192.0, 2.0**-15, 2.0**127]], [13, -15, 127]),
    ("i64(log10(a))", [[10.0, 1000.0, 1e10]], [1, 3, 10]),
    ("3 ** a", [20], 3486784401),
    ("nan_to_num(a)", [16777217], 16777217),
    ("norm(a, -inf)", [[2.0, 5.0]], 2.0),
    ("grad(norm(a, 3), a)", [[0.0, 0.0]], [0.0, 0.0]),
    ("grad(norm(a, 0.5), a)", [[0.0, 4.0]], [0.0, 1.0]),
    ("std(a)", [[1e20, 3e20]], 1.4142136e20),
    ("cumprod(a, 0)", [[0.0, 1e30, 1e30]], [0.0, 0.0, 0.0]),
    ("prod(a)", [[1e-30, 1e30, 1e30]], 1e30),
    ("grad(huber_loss(a, 0.0), a)", [INF], 1.0),
    ("grad(clamp(a, -1, 1), a)", [NAN], 0.0),
    (
        "[standardize(a), standardize(a, a > 0), expand_as(var(a), a)]",
        [[100.1] * 7],
        [[0.0] * 7] * 3,
    ),
    ("normed(a)", [[1000000.1] * 7], [0.0] * 7),
    (
        "kl_divergence(categorical(a), categorical(b, c))",
        [[1.0, 2.0, -1e9], [2.0, 1.0, 0.0], [True, True, False]],
        0.4621172,
    ),
    ("lies_within(mode(tanh_normal(a, 1, 0.1, 0.7)), 0.1, 0.7)", [[-20.0, 20.0]], True),
    ("lies_within(sample(tanh_normal(a, 1, b, c))[0], b, c)", [[-20.0, 20.0], 0.1, 0.7], True),
    (
        "(lambda d: [rsample(d, noise=0)[1], log_prob(d, b + [1, 0])])(tanh_normal(a, 1, b, c))",
        [[0.0, 0.0], [-1.0, 3.0], [1.0, 3.0]],
        [-0.9189385] * 2,
    ),
    ("grad(clip_loss(a, b, 1.0), a)", [[-1.0, -1.0], [-101.0, -1.0]], [0.0, -0.5]),
    ("grad(clip_loss(a, b, 0.0), a)", [-1.0, -101.0], 0.0),
    ("grad(clip_loss(a, a, a), a)", [-2.0], 2.0),
    ("grad(a2c_loss(normal(a, 1), 0.0, a + 2, 1.0, 0.0)[0], a)", [[0.0]], [-2.0]),
    ("grad(ppo_loss(normal(a, 1), 0.0, a + 2, -2.9189385, 1.0, 0.0)[0], a)", [[0.0]], [-2.0]),
    ("grad(cql_lagrange_penalty(a, b, 0.0)[1], b)", [[1.0], 100.0], 0.0),
]


def test_expressions(build, device):
    inputs, lines = {}, []
    for n, (expression, operands, _) in enumerate(CASES):
        own = {f"{name}{n}": x for name, x in zip("abc", operands, strict=False)}
        inputs |= arrays(own)
        lambda_ = f"lambda {', '.join('abc'[: len(own)])}: tensor({expression})"
        lines.append(f"r{n} = ({lambda_})({', '.join(own)})")
    outputs = ", ".join(f"r{n}" for n in range(len(CASES)))
    source = [PRELUDE, f"entry f({signature(inputs)}) {{", *lines]
    model = build("\n".join([*source, f"return {outputs} }}"]))
    results = model.run("f", inputs, device=device).outputs
    for n, (expression, _, value) in enumerate(CASES):
        actual, expected = results[f"r{n}"], as_array(value)
        tolerance = 1e-6 if expected.dtype == np.float32 else 0
        np.testing.assert_allclose(actual, expected, tolerance, err_msg=expression, strict=True)


def test_numbers_divide_as_in_python(build):
    pairs = [(1e9, 7.0), (0.9, 0.1), (2.0, 0.2), (-2.0, 0.2), (7, -2.5)]
    results = ", ".join(f"[{a} // {b}, {a} % {b}]" for a, b in pairs)
    model = build(f"entry f() {{ y = tensor([{results}, [log2(8192), log10(1000)]]); return y }}")
    expected = np.float32([*(divmod(a, b) for a, b in pairs), (13, 3)])
    assert model.run("f", device="reference").outputs["y"].tolist() == expected.tolist()


def test_products_over_a_bounded_dimension(build, host_device):
    model = build("entry f(x: f32[N <= 5, 2]) { a, b = cumprod(x, 0), prod(x, 0); return a, b }")
    outputs = model.run("f", arrays({"x": [[2.0, 0.0], [3.0, 5.0]]}), device=host_device).outputs
    assert (outputs["a"].tolist(), outputs["b"].tolist()) == ([[2, 0], [6, 0]], [6, 0])


DRAWS = """
    entry choose(logits: f32[2, 3], mask: bool[2, 3]) {
      action, _ = sample(categorical(logits, mask))
      return action
    }
    entry greedy(logits: f32[2, 3], mask: bool[2, 3]) {
      action = mode(categorical(logits, mask))
      return action
    }
    entry squash(low: f32[2], high: f32[2]) {
      action = mode(tanh_normal(zeros(2), 1, low, high))
      return action
    }
    entry integers(low: i64[], high: i64[]) {
      fixed, given = randint(6000000000000000000, [4000]), randint(low, high, [4000])
      return fixed, given
    }
"""
NOTHING = "a categorical has nothing to choose from"


@pytest.mark.parametrize(
    ("entry", "inputs", "message"),
    [
        ("choose", {"logits": [[0.0] * 3] * 2, "mask": [[True] * 3, [False] * 3]}, NOTHING),
        ("greedy", {"logits": [[0.0] * 3] * 2, "mask": [[True] * 3, [False] * 3]}, NOTHING),
        ("choose", {"logits": [[0, NAN, 0]] * 2, "mask": [[False, True, True]] * 2}, NOTHING),
        ("squash", {"low": [0.0, 2.0], "high": [1.0, 1.0]}, "a low above its high"),
        ("integers", {"low": 0, "high": 0}, "randint needs low below high"),
    ],
)
def test_an_impossible_draw_is_an_error(build, device, tmp_path, entry, inputs, message):
    path = save_tensors(tmp_path / "inputs", arrays(inputs))
    done = build(DRAWS).command("run", device, entry, "--inputs", path, "--no-trace", check=False)
    assert done.returncode == 1
    assert message in done.stderr
    assert "model.ir:" in done.stderr


def test_a_masked_nan_is_no_error(build, device):
    inputs = arrays({"logits": [[NAN, 0, 0]] * 2, "mask": [[False, False, True]] * 2})
    assert build(DRAWS).run("choose", inputs, device=device).outputs["action"].tolist() == [2, 2]


@pytest.mark.parametrize(("low", "high"), [(3, 9), (5, 3 * 2**61 + 5), (-(2**63), 3 * 2**61)])
def test_integers_are_even_over_any_range(build, device, low, high):
    outputs = (
        build(DRAWS).run("integers", arrays({"low": low, "high": high}), device=device).outputs
    )
    for name, first, count in ("fixed", 0, 6 * 10**18), ("given", low, high - low):
        offsets = [value - first for value in outputs[name].tolist()]
        assert min(offsets) >= 0 and max(offsets) < count
        for thirds in [3 * x // count for x in offsets], [x % 3 for x in offsets]:
            assert np.bincount(thirds) / 4000 == pytest.approx([1 / 3] * 3, abs=0.03)


CLIPPED = """
    param a: f32[] = 0
    param b: f32[2] = 0
    optimizer opt = sgd([a, b], lr=1)
    entry f(g: f32[3]) {
      norm = minimize(a * g[0] + sum(b * g[1:]), opt, max_grad_norm=1)
      return norm
    }
"""


@pytest.mark.parametrize("flags", [[], ["--guard"]], ids=["plain", "guarded"])
@pytest.mark.parametrize("size", [10, 1e19, 1e36])
def test_a_gradient_of_any_size_is_clipped(build, device, flags, size):
    inputs = {"g": np.float32([3, 4, 0]) * np.float32(size)}
    result = build(CLIPPED, flags=flags).run("f", inputs, device=device)
    assert result.outputs["norm"] == pytest.approx(5 * size, rel=1e-6)
    assert [result.state["a"], *result.state["b"]] == pytest.approx([-0.6, -0.8, 0], rel=1e-6)
