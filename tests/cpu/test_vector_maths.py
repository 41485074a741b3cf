"""The error bounds that docs/performance.md states, on every instruction set."""

import math

import numpy as np
import pytest

COUNT = 1 << 16
TINY = np.finfo(np.float32).tiny

# The float64 function, and the most error allowed, in units in the last place.
FUNCTIONS = {
    "exp": (np.exp, 1.5),
    "expm1": (np.expm1, 2),
    "log": (np.log, 1.5),
    "log1p": (np.log1p, 2),
    "sin": (np.sin, 2),
    "cos": (np.cos, 2),
    "tanh": (np.tanh, 3),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 3),
    "erf": (np.vectorize(math.erf), 3),
    "sqrt": (np.sqrt, 0.5),
}
POWER_BOUND = 1.5
BASES = [2.0, 10.0, 0.5, 1.0, -3.0, 1e-30]  # A constant one may have code of its own.

MAGNITUDES = [0, 0.5, 1, 2, 3, np.pi, np.pi / 2, TINY, 3.4e38, np.inf, np.nan]
THRESHOLDS = [87.3, 87.4, 88.72, 88.73, 104, 1e5, 1.1e5]
SPECIALS = np.float32([sign * x for x in MAGNITUDES + THRESHOLDS for sign in (1.0, -1.0)])

SOURCE = "\n".join(
    [
        f"entry f(x: f32[{COUNT}], y: f32[{COUNT}]) {{",
        *(f"  {name}_x = {name}(x)" for name in FUNCTIONS),
        "  power = x ** y",
        f"  powers = stack([base ** x for base in {BASES}])",
        f"  return {', '.join(f'{name}_x' for name in FUNCTIONS)}, power, powers",
        "}",
    ]
)


def operands():
    """Every pair of special values, then a third each of all magnitudes, of 100 and of 2."""
    random = np.random.default_rng(0)
    third = COUNT // 3
    any_size = random.choice([-1, 1], COUNT) * 2.0 ** random.uniform(-126, 127, COUNT)
    x = np.concatenate([random.uniform(-100, 100, third), random.normal(0, 2, third), any_size])
    x, y = np.float32(x[:COUNT]), np.float32(random.normal(0, 4, COUNT))
    pairs = len(SPECIALS) ** 2
    x[:pairs], y[:pairs] = np.repeat(SPECIALS, len(SPECIALS)), np.tile(SPECIALS, len(SPECIALS))
    return x, y


def assert_within(actual, exact, bound, name):
    rounded = np.float32(exact)
    is_special = ~np.isfinite(rounded)
    np.testing.assert_array_equal(actual[is_special], rounded[is_special], err_msg=name)
    is_denormal = np.abs(exact) < TINY
    assert np.all(np.abs(actual[is_denormal]) <= TINY), name
    usual = ~is_special & ~is_denormal
    error = np.abs(actual[usual] - exact[usual]) / np.spacing(np.abs(rounded[usual]))
    assert error.max() <= bound, f"{name} is off by {error.max():.2f} units"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_error_bounds_and_special_values(run_on_each_cpu):
    x, y = operands()
    outputs, _ = run_on_each_cpu(SOURCE, "f", {"x": x, "y": y})
    for name, (function, bound) in FUNCTIONS.items():
        assert_within(outputs[f"{name}_x"], function(np.float64(x)), bound, name)
    assert_within(outputs["power"], np.float64(x) ** np.float64(y), POWER_BOUND, "power")
    for base, powers in zip(np.float32(BASES), outputs["powers"], strict=True):
        assert_within(powers, np.float64(base) ** np.float64(x), POWER_BOUND, f"{base} ** x")
