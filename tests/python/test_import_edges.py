"""Imported functions at zeros, ties, infinities, NaN and extreme magnitudes.

The library's own functions have this test in tests/language. These are the ones that a rule or one
of PyTorch's decompositions puts together.
"""

import math
import random

import numpy as np
import pytest
import torch
from importing import gradient_pairs
from operator_sweep import OPERATORS, outcome
from torch.nn import functional as F

import polc

SIZES = [0.0, 1e-10, 0.5, 1.0, 3.0, 4.0, 6.0, 100.0, 1e20, math.inf]
VALUES = torch.tensor([math.nan, *SIZES, *(-size for size in SIZES)])
X, Y = torch.cartesian_prod(VALUES, VALUES).T.clone()


def losses(*functions):
    return {
        each.__name__: lambda x, y, loss=each: loss(x, y, reduction="none") for each in functions
    }


def of_first(function):
    return lambda x, y: function(x)


def rows(x, y):
    return torch.stack([x, y, torch.ones_like(x)], 1)


UNARY = "asinh exp2 frac sgn sinc logit nan_to_num deg2rad square angle positive signbit"
ACTIVATIONS = "celu selu softshrink hardshrink tanhshrink softsign relu6 logsigmoid hardswish"
BINARY = "atan2 fmod remainder logaddexp2 xlogy hypot copysign fmax isclose true_divide"
FUNCTIONS = {
    **{name: of_first(getattr(torch, name)) for name in UNARY.split()},
    **{name: of_first(getattr(F, name)) for name in ACTIVATIONS.split()},
    **{name: getattr(torch, name) for name in BINARY.split()},
    **losses(F.mse_loss, F.l1_loss, F.huber_loss, F.smooth_l1_loss),
    "log_erfc": lambda x, y: x.clamp(max=8).erfc().log(),
    "bounded_logit": lambda x, y: x.logit(1e-3),
    "threshold": lambda x, y: F.threshold(x, 0.5, 2.0),
    "prelu": lambda x, y: F.prelu(x[None], y)[0],
    "digits": lambda x, y: x.clamp(-1e6, 1e6).round(decimals=1),
    "truncated": lambda x, y: x.div(y, rounding_mode="trunc"),
    "lerp": lambda x, y: x.lerp(y, 0.75),
    "clamp": lambda x, y: x.clamp(y, y + y.abs() + 1),
    "cross_entropy": lambda x, y: F.binary_cross_entropy(
        x.nan_to_num().clamp(0, 1).detach() + (x - x.detach()).nan_to_num(),
        (y > 0).float(),
        reduction="none",
    ),
    "with_logits": lambda x, y: F.binary_cross_entropy_with_logits(
        x, y.sigmoid(), reduction="none"
    ),
    "median": lambda x, y: rows(x, y).median(1).values,
    "whole_median": lambda x, y: x.median() + 0 * y,
    # Of two terms, since 1e20 - 1e20 + 1 depends on the order of a sum, which is not promised.
    "nansum": lambda x, y: torch.stack([x, y], 1).nansum(1),
    "kthvalue": lambda x, y: rows(x, y).detach().kthvalue(2).values,
    "distance": lambda x, y: torch.cdist(x.tanh()[:, None, None], y.tanh()[:, None, None], 3)[
        :, 0, 0
    ],
    "pooled": lambda x, y: F.max_pool1d(rows(x, y)[None], 2, ceil_mode=True)[0, :, 0],
}


def differences(name, actual, expected, is_compared=True):
    expected = expected.detach().numpy()
    is_alike = np.isclose(actual, expected, rtol=1e-4, atol=1e-6, equal_nan=True)
    return [
        f"{name}({X[at]:g}, {Y[at]:g}) is {actual[at]:g}, not {expected[at]:g}"
        for at in np.flatnonzero(is_compared & ~is_alike)[:3]
    ]


def test_values_and_gradients():
    """Gradients are compared where PyTorch's are finite, as are the operands."""

    def function(x, y):
        return {name: each(x, y) for name, each in FUNCTIONS.items()}

    imported = polc.from_torch(function, (X, Y))
    inputs = [X.clone().requires_grad_(), Y.clone().requires_grad_()]
    outputs, found = function(*inputs), []
    for actual, (name, expected) in zip(imported.forward(X, Y), outputs.items(), strict=True):
        found += differences(name, actual, expected)
    for name, actual, expected in gradient_pairs(imported, inputs, outputs.values()):
        is_compared = (X.isfinite() & Y.isfinite() & expected.isfinite()).numpy()
        found += differences(name, actual, expected, is_compared)
    assert not found, "\n".join(found)


REQUIRED = "addmm repeat index_put nn.functional.conv3d scatter_reduce.amax cummax lgamma"


@pytest.mark.parametrize("name", [*REQUIRED.split(), *random.Random(0).sample([*OPERATORS], 3)])
def test_a_sample_of_the_operator_sweep(name):
    kind, reason = outcome(name, seed=1)
    assert kind == "matches" if name in REQUIRED.split() else kind != "wrong", reason
