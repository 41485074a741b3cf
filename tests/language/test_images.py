"""Convolutions, pooling, padding and resizing against PyTorch's."""

import pytest
from beside_pytorch import assert_like_pytorch

import harness

# One for each way to compute a convolution, which the test GPU runs too.
FORMS = """
    convolution(X(2, 3, 7, 6), X(8, 3, 3, 2), X(8), [2, 1], [1, 0])
    convolution(X(2, 8, 5, 4), X(8, 8, 3, 3), X(8), padding=1)
    convolution(X(2, 3, 5, 9), X(2, 3, 3, 3), padding=1)
    convolution(X(2, 8, 5, 4), X(8, 1, 3, 3), X(8), padding=1, groups=8)
    convolution(X(2, 9, 5, 4), X(2, 9, 3, 3), padding=1)
    transposed_convolution(X(2, 4, 3, 2), X(4, 3, 4, 4), X(3), 2, 1)
"""
CONVOLUTIONS = """
    convolution(X(2, 4, 9), X(6, 2, 3), X(6), 2, 3, 2, 2)
    convolution(X(8, 11), X(8, 8, 3), padding='same', dilation=3)
    convolution(X(1, 16, 5, 5), X(16, 8, 3, 3), padding=1, groups=2)
    convolution(X(2, 16, 7, 6), X(24, 2, 3, 2), stride=2, padding=1, groups=8)
    convolution(X(2, 16, 4, 6), X(16, 2, 2, 3), padding=[3, 2], dilation=[1, 2], groups=8)
    convolution(X(2, 3, 6, 6), X(3, 1, 3, 3), padding=1, groups=3)
    convolution(X(2, 3, 8, 8), X(3, 3, 3, 3), stride=3, padding='valid')
    convolution(X(2, 9, 3, 3), X(2, 9, 1, 1), X(2))
    convolution(X(2, 4, 4, 3, 5), X(6, 2, 2, 2, 3), X(6), [2, 1, 1], 1, [2, 1, 1], 2)
    convolution(X(2, 8, 5, 4, 9), X(9, 8, 3, 3, 2), X(9), [2, 2, 1], [2, 0, 2], [1, 1, 3])
    convolution(X(1, 8, 1, 2, 17), X(8, 8, 3, 1, 3), stride=2, padding=[1, 0, 0])
    convolution(X(8, 3, 8, 8), X(16, 8, 3, 3, 3), padding=1)
    transposed_convolution(X(2, 4, 5), X(4, 3, 3), X(6), 3, 2, 1, 2, 2)
    transposed_convolution(X(5, 1, 1), X(5, 9, 3, 2), stride=2, output_padding=1)
    transposed_convolution(X(2, 8, 3, 3), X(8, 1, 4, 3), stride=2, padding=1, groups=8)
    transposed_convolution(X(1, 4, 2, 3, 2), X(4, 2, 3, 2, 2), X(4), 2, [1, 0, 1], [1, 0, 0], 2)
"""
POOLS = """
    max_pool2d(round(X(2, 8, 7, 6)), 3, 2, 1) + max_pool2d(X(2, 8, 7, 6), 3, 2, 1)
    max_pool2d(relu(X(2, 3, 7, 6) - 1) * 0 + X(2, 3, 1, 1), [3, 2], 2, 1, ceil_mode=true)
    max_pool1d(X(3, 11), 3, 2, 1, 2, true)
    max_pool3d(X(1, 8, 4, 5, 4), 2, 1, 1, [1, 2, 1])
    max_pool2d(round(X(2, 8, 5, 6)), 3, 2, 1, return_indices=true)[1]
    max_pool2d(log(relu(X(2, 5, 5) - 2)), 3, 1, 1, return_indices=true)[1]
    max_pool1d(sqrt(X(4, 9) + 0.5), 3, return_indices=true)[1]
    avg_pool2d(X(2, 8, 6, 4), 2)
    avg_pool1d(X(2, 3, 10), 3, 2, 1, true)
    avg_pool2d(X(2, 9, 5, 8), 3, 2, 1, true, false)
    avg_pool3d(X(2, 4, 3, 5), 2, padding=1, divisor_override=3)
    adaptive_avg_pool1d(X(2, 3, 7), 9)
    adaptive_avg_pool2d(X(2, 8, 7, 6), [3, none])
    adaptive_avg_pool3d(X(2, 4, 3, 5), [2, 1, 3])
    adaptive_max_pool1d(X(2, 7), 3)
    adaptive_max_pool2d(round(X(1, 8, 7, 6)), [4, 3], true)[1]
    adaptive_max_pool3d(X(2, 4, 3, 5), 2)
"""
RESIZES = """
    pad(X(2, 4, 5), [4, 2, 0, 3], 'reflect')
    pad(X(2, 4, 5), [7, -2, 1, 1], 'replicate')
    pad(X(2, 4, 5), [5, 1, -1, 2], 'circular')
    pad(X(2, 5), [3, -2], 'reflect')
    pad(X(2, 4, 5), [-1, 2, 1, -2], value=3.0)
    interpolate(X(2, 8, 3, 4), scale_factor=[2, 3])
    interpolate(X(1, 2, 14, 26), [46, 22])
    interpolate(X(1, 2, 7), scale_factor=1.7, mode='nearest-exact')
    interpolate(X(1, 2, 7), scale_factor=1.7, mode='linear')
    interpolate(X(2, 8, 3, 4), scale_factor=2, mode='bilinear')
    interpolate(X(2, 3, 5, 4), [3, 1], mode='bilinear', align_corners=true)
    interpolate(X(2, 3, 5, 4), [7, 3], mode='bicubic')
    interpolate(X(1, 2, 2, 3, 4), 3, mode='trilinear')
    interpolate(X(1, 2, 7, 6), 4, mode='area')
    pixel_shuffle(X(2, 8, 3, 2), 2)
    pixel_unshuffle(X(2, 6, 3), 3)
"""


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def test_each_form_of_convolution(build, device):
    assert_like_pytorch(build, device, lines(FORMS))


@pytest.mark.parametrize(
    "cases", [CONVOLUTIONS, POOLS, RESIZES], ids=["convolutions", "pools", "resizes"]
)
def test_arguments_mean_what_they_do_in_pytorch(build, host_device, cases):
    assert_like_pytorch(build, host_device, lines(cases))


def test_a_bounded_batch_an_ensemble_and_a_second_derivative(build):
    build("""fn net() {
      return sequential(conv2d(2, 2, 3, padding=1), conv_transpose2d(2, 8, 2, stride=2),
                        conv2d(8, 8, 3, padding=1, groups=8), lambda x: max_pool2d(x, 3, 2, 1))
    }
    module nets = ensemble(2, net())
    entry f(x: f32[N <= 3, 2, 4, 4]) {
      dx = grad(sum(nets(x) ** 2), x)
      dw = grad(sum(dx ** 2), parameters(nets)[0])
      return dx, dw
    }""").check("cpu", "--steps", 1)


def test_bytes_bounded_channels_and_volumes_under_two_vmaps(build):
    build("""entry f(pixels: u8[2, 3, 4, 4], line: f32[C <= 5, 4], x: f32[2, 2, 8, 3, 2, 9],
                     w: f32[8, 8, 2, 2, 2], volumes: f32[N <= 3, 8, 2, 2, 9]) {
      larger = interpolate(pixels, scale_factor=2, mode="bilinear")
      longer = interpolate(line[none], size=9, mode="linear")[0]
      mapped, some = vmap(vmap(lambda a: convolution(a, w)))(x), convolution(volumes, w)
      return larger, longer, mapped, some
    }""").check("cpu")


def test_a_transposed_convolution_multiplies_no_zeros(build):
    model = build("""module m = conv_transpose2d(32, 16, 4, stride=2, groups=2)
    entry f(x: f32[2, 32, 5, 5]) {
      dx, dw = grad(sum(m(x) ** 2), [x, m.weight])
      return dx, dw
    }""")
    assert model.explain()["entries"]["f"]["matmul_flops"] == 3 * 2 * (2 * 25) * 32 * 8 * 16


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("conv2d(x, x, 1)", "this is a layer"),
        ("convolution(x, ones(4, 2, 3, 3), groups=3)", "3 does not divide 4"),
        ("convolution(x, ones(4, 3, 3, 3))", "is 3, found"),
        ("convolution(x, ones(4, 4, 3, 3), ones(3))", "a bias for each of 4 channels"),
        ("convolution(x, ones(4, 4, 3, 3), dilation=3)", "spans 7 does not fit"),
        ("convolution(x, ones(4, 4, 3, 3), stride=0)", "stride needs an integer of at least 1"),
        ("transposed_convolution(x, ones(4, 4, 3, 3), output_padding=1)", "below the stride"),
        ("pad(x, [5, 0], 'reflect')", "by at most 4"),
        ("max_pool2d(x, 9)", "spans 9 does not fit"),
        ("interpolate(x, 3, mode='linear')", "bilinear"),
        ("scaled_dot_product_attention(x, x, x, ones(5, 4))", "attn_mask must be"),
        ("scaled_dot_product_attention(x, x[:, :3], x[:, :3], enable_gqa=true)", "divides"),
    ],
)
def test_bad_arguments_are_named(build, call, message):
    model = build(f"entry f(x: f32[2, 4, 5, 5]) {{\n y = {call}\n return y\n}}")
    assert message in harness.refusal(model.path, "--emit", "graph")
