"""What the tests of from_torch share."""

import re

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import polc

TYPES = {torch.bool: "bool", torch.uint8: "u8", torch.int64: "i64", torch.int32: "i64"}


def assert_close(actual, expected, name=""):
    expected = expected.detach().numpy()
    assert actual.shape == expected.shape, name
    assert actual.dtype.kind == expected.dtype.kind, name
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5, err_msg=name)


def assert_same_outputs(entry, function, *inputs):
    outputs = entry(*tree_leaves(inputs))
    for name, actual, expected in zip(
        outputs._fields, outputs, tree_leaves(function(*inputs)), strict=True
    ):
        assert_close(actual, expected, name)


def extended(imported, text):
    model = polc.compile(source=imported.source + text)
    if imported.state_dict() or "buffer " in imported.source:
        model.copy_state(imported, "net")
    return model


def declared(inputs):
    """As an entry's inputs x0, x1 and so on; and as the arguments that pass them on."""
    kinds = [f"x{k}: {TYPES.get(x.dtype, 'f32')}{list(x.shape)}" for k, x in enumerate(inputs)]
    return ", ".join(kinds), ", ".join(f"x{k}" for k in range(len(inputs)))


def entry_for(imported, inputs, name="other"):
    """The text of an entry that calls the layer on tensors like these."""
    (signature, arguments), outputs = declared(inputs), [x.name for x in imported.forward.outputs]
    results = ", ".join(f"y_{output}" for output in outputs)
    return f"entry {name}({signature}) {{\n {results} = net({arguments})\n return {results}\n}}\n"


def weights_like(y):
    return 1 + torch.arange(y.numel()).reshape(y.shape) % 3


def gradient_pairs(imported, inputs, outputs, wanted=None):
    """Yields a name, polc's gradient and PyTorch's, of a weighted sum of each output by each input.

    `outputs` are PyTorch's, of the same `inputs`. `wanted` may limit the pairs of their positions.
    """
    names = [x.name for x in imported.forward.outputs]
    signature, arguments = declared(inputs)
    lines, expected = [f"{', '.join(f'y_{name}' for name in names)} = net({arguments})"], {}
    for at, (name, y) in enumerate(zip(names, outputs, strict=True)):
        loss = f"sum(y_{name} * (1 + reshape(arange({y.numel()}), {list(y.shape)}) % 3))"
        for k, x in enumerate(inputs):
            if x.requires_grad and y.is_floating_point() and (wanted is None or (at, k) in wanted):
                lines.append(f"d_{name}_{k} = grad({loss}, x{k})")
                total = (y * weights_like(y)).sum() + 0 * x.nan_to_num(0, 0, 0).clamp(-1, 1).sum()
                (expected[f"d_{name}_{k}"],) = torch.autograd.grad(total, x, retain_graph=True)
    if expected:
        body = "\n".join([*lines, f"return {', '.join(expected)}"])
        model = extended(imported, f"entry gradients({signature}) {{\n{body}\n}}")
        actual = model.gradients(*(x.detach() for x in inputs))
        yield from zip(expected, actual, expected.values(), strict=True)


def assert_same_gradients(function, *inputs):
    """And the same values."""
    imported = polc.from_torch(function, inputs)
    assert_same_outputs(imported.forward, function, *inputs)
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    pairs = list(gradient_pairs(imported, inputs, tree_leaves(function(*inputs))))
    assert pairs
    for name, actual, expected in pairs:
        assert_close(actual, expected, name)
    return imported


def assert_refused(function, inputs, message, line):
    """`line` is a part of the Python that the error must show."""
    with pytest.raises(polc.UnsupportedOperation, match=message) as raised:
        polc.from_torch(function, inputs)
    assert re.search(rf'File ".*test_\w+.py", line \d+.*\n.*{re.escape(line)}', str(raised.value))
