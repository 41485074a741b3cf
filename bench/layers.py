"""Convolutions, pools and attention of many kinds, forward and backward, beside PyTorch eager."""

from collections.abc import Callable
from typing import Any

from bench.beside_eager import called, compare, load, signature
from bench.harness import Harness
from bench.report import Row, Table

# Each is text that both languages read, and the shapes of its x and w.
LAYERS: dict[str, tuple[str, list[int], list[int]]] = {
    "3 channels, 5 by 5": ("convolution(x, w, padding=2)", [32, 3, 32, 32], [3, 3, 5, 5]),
    "32 channels to 3": ("convolution(x, w, padding=1)", [16, 32, 32, 32], [3, 32, 3, 3]),
    "depthwise": ("convolution(x, w, padding=1, groups=64)", [32, 64, 16, 16], [64, 1, 3, 3]),
    "depthwise, stride 2": (
        "convolution(x, w, stride=2, groups=64)",
        [32, 64, 17, 17],
        [64, 1, 3, 3],
    ),
    "groups of 4": ("convolution(x, w, padding=1, groups=16)", [32, 64, 16, 16], [64, 4, 3, 3]),
    "groups of 16": ("convolution(x, w, padding=1, groups=4)", [32, 64, 16, 16], [64, 16, 3, 3]),
    "1-D, dilated by 16": ("convolution(x, w, dilation=16)", [16, 32, 256], [32, 32, 3]),
    "1-D, depthwise": ("convolution(x, w, padding=3, groups=128)", [16, 128, 256], [128, 1, 4]),
    "transposed to 3 channels": (
        "transposed_convolution(x, w, stride=2, padding=1)",
        [16, 32, 32, 32],
        [32, 3, 4, 4],
    ),
    "transposed, depthwise": (
        "transposed_convolution(x, w, stride=2, groups=32)",
        [16, 32, 16, 16],
        [32, 1, 4, 4],
    ),
    "max pool": ("max_pool2d(x * w, 3, 2, 1)", [16, 16, 64, 64], [1]),
    "bilinear upsampling": (
        "interpolate(x * w, scale_factor=2, mode='bilinear')",
        [16, 16, 32, 32],
        [1],
    ),
    "attention, 1,024 positions": (
        "scaled_dot_product_attention(x, w, w)",
        [2, 4, 1024, 32],
        [2, 4, 1024, 32],
    ),
    "attention, causal": (
        "scaled_dot_product_attention(x, w, w, is_causal=True)",
        [2, 4, 1024, 32],
        [2, 4, 1024, 32],
    ),
}


def _by_rank(kind: str) -> Callable[..., Any]:
    from torch.nn import functional

    return lambda x, w, **options: getattr(functional, f"{kind}{w.ndim - 2}d")(x, w, **options)


def _row(harness: Harness, text: str, *shapes: list[int]) -> Row:
    import torch

    x, w = (torch.randn(shape, requires_grad=True) for shape in shapes)
    names = vars(torch.nn.functional) | {
        "convolution": _by_rank("conv"),
        "transposed_convolution": _by_rank("conv_transpose"),
    }
    forward = eval(f"lambda x, w: {text}", names)
    inputs = {"x": x, "w": w, "g": torch.randn_like(forward(x, w))}
    model = load(
        harness,
        f"""entry f({signature(inputs)}) {{
          y = {text}
          dx, dw = grad(sum(y * g), [x, w])
          return y, dx, dw
        }}""",
    )
    return compare(
        harness,
        called(model.f, inputs),
        lambda: torch.autograd.grad(forward(x, w), [x, w], inputs["g"]),
    )


def layers(harness: Harness) -> Table:
    """Convolutions, pools and attention, forward and backward, beside PyTorch eager."""
    table = Table("Microseconds for the value and both gradients, on one core")
    for name, case in LAYERS.items():
        if name.startswith(tuple(harness.rows) or ""):
            table.rows.append({"layer": name, **_row(harness, *case)})
    return table
