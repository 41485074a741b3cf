"""An imported layer is right at other sizes than its example's, or does not compile there."""

import math

import pytest
import torch
from importing import assert_close, assert_refused, assert_same_outputs, entry_for, extended
from torch import nn

import polc


def assert_right_at(function, example, *shapes):
    imported = polc.from_torch(function, torch.ones(example))
    inputs = [torch.randn(shape) for shape in (example, *shapes)]
    model = extended(
        imported, "".join(entry_for(imported, [x], f"f{k}") for k, x in enumerate(inputs))
    )
    for k, x in enumerate(inputs):
        assert_same_outputs(model.entries[f"f{k}"], function, x)
    return imported


def test_slices_and_arithmetic_follow_the_sizes():
    def function(x):
        marked = x.clone()
        marked[:, 1] = 5
        return (
            x[:, :16].sum(1),
            x[:, -6:].mean(1) + x[:, -1] + x[:, 1::2].sum(1) + x[:7].sum(0).sum(0),
            x.sum() / min(len(x), 5) + len(x) // 10 + x.shape[1] % 2 + math.ceil(x.size(1) / 8),
            x.flatten(0, 1)[torch.arange(len(x))].sum(0) / x.numel(),
            marked,
        )

    assert_right_at(function, (2, 4), (1, 20), (13, 7))
    assert_right_at(function, (1, 4, 3), (12, 20, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if len(x) > 16 else -x,
        lambda x: x * 2 if x.shape[0] == 1 else x + 1 if x.size(0) % 2 else x,
        lambda x: x.sum(0) if len(x) == 4 else x.mean(0),
        lambda x: x.squeeze().sum(0),
    ],
)
def test_a_branch_on_a_size_becomes_an_if(function):
    assert_right_at(function, (4, 3), (1, 3), (16, 3), (17, 3), (100, 3))


@pytest.mark.parametrize(
    ("function", "shape", "message"),
    [
        (lambda x: x / math.log10(len(x)), [9, 3], r"only for 4 on axis 0 of x.*math\.log10"),
        (lambda x: sum(row for row in x), [9, 3], r"only for 4 on axis 0 of x.*for row in x"),
        (lambda x: x.split(16)[-1], [20, 3], r"only for other sizes.*x\.split\(16\)"),
        (lambda x: x if x.ndim == 2 else -x, [4, 3, 1], "only for a shape like"),
    ],
)
def test_any_other_size_is_refused(function, shape, message):
    imported = polc.from_torch(function, torch.ones(4, 3))
    with pytest.raises(polc.CompileError, match=message):
        extended(imported, entry_for(imported, [torch.ones(shape)]))


def test_later_axes_are_fixed_only_where_the_code_looks_at_shapes():
    imported = polc.from_torch(lambda x: x[..., :16].sum(-1), torch.ones(2, 2, 4))
    with pytest.raises(polc.CompileError, match="only for 4 on axis 2 of x"):
        extended(imported, entry_for(imported, [torch.ones(2, 2, 20)]))
    assert_right_at(nn.Sequential(nn.Linear(3, 4), nn.ELU()), (1, 3), (3,), (2, 5, 3))


def test_a_bounded_batch():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.head = nn.GRU(3, 4, batch_first=True), nn.Linear(4, 1)

        def forward(self, x):
            y = self.gru(x)[0].transpose(1, 2).reshape(len(x), 4, -1)[..., -1]
            return (self.head(y) / len(x)).squeeze() * 2

    module, x = Recurrent(), torch.randn(5, 7, 3)
    entry = "entry f(x: f32[N <= 8, 7, 3]) {\n y = net(x)\n return y\n}"
    model = extended(polc.from_torch(module, torch.zeros(1, 2, 3)), entry)
    assert_close(model.f(x).y, module(x))


def put(q, i, j):
    q = q.clone()
    q[i, j] = 1.0
    return q


def test_an_index_outside_its_own_axis_is_an_error():
    functions = {
        "read": lambda q, i, j: q[i, j],
        "write": put,
        "add": lambda q, i, j: q.index_put((i, j), q[0, :1], accumulate=True),
        "scatter": lambda q, i, j: q.scatter(1, j.abs()[None], q),
        "fill": lambda q, i, j: q.index_fill(1, j, 2.0),
        "select": lambda q, i, j: q[:, j[0]],
    }
    q, zero = torch.rand(2, 3), torch.tensor([0])
    imported = polc.from_torch(functions, dict.fromkeys(functions, (q, zero, zero)))
    for name, function in functions.items():
        assert_same_outputs(imported.entries[name], function, q, zero - 1, zero - 2)
        for i, j in ((0, 4), (0, 7), (1, -4)):
            with pytest.raises(polc.IndexOutOfRange):
                imported.entries[name](q, zero + i, zero + j)


def test_what_the_language_cannot_hold_is_refused_with_its_line():
    assert_refused(lambda x: x[:0].sum() + x, torch.ones(3), "no elements", "x[:0]")
    assert_refused(lambda x: x.view([1] * 8 + [3]) * 2, torch.ones(3), "limits", "[1] * 8")
