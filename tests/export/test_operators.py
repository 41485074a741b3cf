"""Each function that becomes one of ONNX's own operators, with settings for which it must not."""

import re

import pytest
from exported import Exported, assert_close

from polc._onnx.functions import FUNCTIONS

# The operator, or None where primitives must stand; and what gives it from `x`.
CASES = [
    ("Elu", "elu(x, 0.123456789)"),
    (None, "elu(x, x)"),
    ("Selu", "selu(x)"),
    ("Gelu", "gelu(x)"),
    ("Gelu", "gelu(x, 'tanh')"),
    ("Mish", "mish(x)"),
    ("Softsign", "softsign(x)"),
    ("HardSwish", "hardswish(3 * x)"),
    ("HardSigmoid", "hardsigmoid(3 * x)"),
    ("LeakyRelu", "leaky_relu(x, 0.2)"),
    ("Softplus", "softplus(30 * x)"),
    (None, "softplus(x, 2, 1)"),
    ("Clip", "clamp(x, -0.5, 1)"),
    (None, "clamp(x, x / 2, 1)"),
    (None, "clamp(i64(3 * x), -1, 1)"),
    ("Softmax", "softmax(x, 0)"),
    ("LogSoftmax", "log_softmax(x, -2)"),
    ("ArgMax", "argmax(floor(x), 1, keepdim=true)"),
    ("ArgMin", "argmin(floor(x), -1)"),
    ("LayerNormalization", "standard_score(x, [-1, 2], 1e-3)"),
    (None, "standard_score(x, 1)"),
    ("Conv", "convolution(x, w, b, [2, 1], [1, 2], [1, 2], 2)"),
    ("Conv", "convolution(x, w[:, :, :2], padding='same', dilation=[3, 1], groups=2)"),
    ("Conv", "convolution(x[0, :2, 0], w[:, :, 0], b, 2)"),
    ("Conv", "convolution(x[:, none], w[:, none], b, padding=1)"),
    ("ConvTranspose", "transposed_convolution(x, w, b, 2, 1, [1, 0], 2, [1, 2])"),
    (None, "transposed_convolution(x, w, output_padding=1, dilation=2)"),
    ("MaxPool", "max_pool1d(x[:, 0], 3, 2, 1, 2)"),
    ("MaxPool", "max_pool2d(x, [2, 3], padding=1)"),
    ("MaxPool", "max_pool3d(x[:, none], 2)"),
    (None, "max_pool2d(x, 3, 2, ceil_mode=true)"),
    ("AveragePool", "avg_pool1d(x[0, 0], 3, 2, 1)"),
    ("AveragePool", "avg_pool2d(x, 3, 2, 1, count_include_pad=false)"),
    ("AveragePool", "avg_pool3d(x[:, none], 2, padding=1)"),
    (None, "avg_pool2d(x, 2, divisor_override=3)"),
    (None, "movedim(team(x), 0, 1)"),
    ("Elu", "scan(lambda c, y: [elu(c + y), none], 0 * x[:, 0], x, dim=1)[0]"),
    (None, "scaled_dot_product_attention(x, 2 * x, x + 1, is_causal=true) + sin(x)"),
]
DECLARATIONS = """
param w: f32[4, 2, 3, 3] = randn([4, 2, 3, 3]) / 4
param b: f32[4] = randn([4])
module team = ensemble(2, sequential(conv2d(4, 2, 3), elu, lambda y: softmax(y, 1)))
"""


def source_of(expressions):
    lines = "".join(f"  y{i} = {text}\n" for i, text in enumerate(expressions))
    names = ", ".join(f"y{i}" for i in range(len(expressions)))
    return f"{DECLARATIONS}entry f(x: f32[N <= 3, 4, 6, 7]) {{\n{lines}  return {names}\n}}"


@pytest.mark.parametrize(("operator", "expression"), CASES)
def test_a_function_means_the_same_in_onnx(build, operator, expression):
    exported = Exported(build(source_of([expression])), "f")
    inputs = exported.random_inputs()
    expected = exported.model.run("f", inputs, device="reference").outputs
    assert_close(exported.run("onnx", inputs), expected)
    assert not operator or f'op_type: "{operator}"' in str(exported.onnx.graph.node)


def test_they_all_mean_the_same_in_c(build):
    exported = Exported(build(source_of([text for _, text in CASES])), "f", optimisation="-O0")
    inputs = exported.random_inputs()
    expected = exported.model.run("f", inputs, device="reference").outputs
    assert_close(exported.run("c", inputs), expected)


def test_every_function_has_a_case():
    assert {re.match(r"\w+", text)[0] for operator, text in CASES if operator} >= FUNCTIONS.keys()
