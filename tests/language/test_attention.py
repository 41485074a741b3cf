"""Attention against PyTorch's, and what it costs as sequences grow."""

import pytest
from beside_pytorch import assert_like_pytorch

SHORT = [
    "X(2, 3, 5, 4), X(2, 3, 7, 4), X(2, 3, 7, 6)",
    "X(5, 4), X(3, 4), X(3, 2), is_causal=true, scale=0.7",
    "X(2, 3, 5, 4), X(2, 1, 3, 4), X(2, 1, 3, 4), X(2, 1, 5, 3) > 0.7",  # Some rows are all masked.
    "X(2, 5, 4), X(2, 3, 4), X(2, 3, 4), X(5, 3).masked_fill(X(5, 1) > 0, -inf)",
    "X(2, 6, 1, 4), X(2, 2, 7, 4), X(2, 2, 7, 3), X(6, 1, 7), enable_gqa=true",
]
LONG = [
    "X(2, 130, 4), X(2, 140, 4), X(2, 140, 3), is_causal=true",
    "X(1, 131, 4), X(1, 129, 4), X(1, 129, 3), X(131, 129).masked_fill(X(131, 1) > 1, -inf)",
]
MORE = [
    "X(2, 4, 384, 4), X(2, 2, 384, 4), X(2, 2, 384, 2), is_causal=true, enable_gqa=true",
    "X(150, 4), X(130, 4), X(130, 3), is_causal=true",
    "X(2, 2, 192, 4), X(2, 2, 130, 4), X(2, 2, 130, 4), X(2, 1, 1, 130) > 0",
    "X(2, 129, 4), X(1, 129, 4), X(1, 129, 4), X(2, 1, 129)",
]


def calls(arguments):
    return [f"scaled_dot_product_attention({each})" for each in arguments]


def test_attention_matches_pytorch(build, device):
    assert_like_pytorch(build, device, calls(SHORT + LONG + (MORE if device != "cuda" else [])))
