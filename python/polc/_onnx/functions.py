"""The library's functions that ONNX has an operator for.

A rule takes the function's arguments under their own names. It gives None where the operator
would not mean the same, and the primitives of the function then stand.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from polc._onnx import images
from polc._onnx.graph import Node
from polc._onnx.writer import Writer


def _plain(kind: str, w: Writer, _: Node, x: Node, **attrs: Any) -> str:
    return w.op(kind, w[x], **attrs)


def _elu(w: Writer, _: Node, x: Node, alpha: float | Node) -> str | None:
    return None if isinstance(alpha, Node) else w.op("Elu", w[x], alpha=float(alpha))


def _leaky_relu(w: Writer, _: Node, x: Node, negative_slope: float | Node) -> str | None:
    if isinstance(negative_slope, Node):
        return None
    return w.op("LeakyRelu", w[x], alpha=float(negative_slope))


def _softplus(w: Writer, _: Node, x: Node, beta: object, threshold: object) -> str | None:
    return w.op("Softplus", w[x]) if (beta, threshold) == (1, 20) else None


def _clamp(w: Writer, _: Node, x: Node, min: Any, max: Any) -> str | None:
    if not all(isinstance(limit, int | float) for limit in (min, max)):
        return None
    return w.op("Clip", w[x], w.floats(min), w.floats(max))


def _along_dim(kind: str, w: Writer, _: Node, x: Node, dim: object) -> str | None:
    return w.op(kind, w[x], axis=dim) if x.shape and isinstance(dim, int) else None


def _position(kind: str, w: Writer, _: Node, x: Node, dim: object, keepdim: bool) -> str | None:
    if not x.shape or not isinstance(dim, int):
        return None
    return w.op(kind, w[x], axis=dim, keepdims=int(keepdim))


def _standard_score(w: Writer, _: Node, x: Node, dim: Any, eps: object) -> str | None:
    dims = [dim] if isinstance(dim, int) else dim
    if not isinstance(dims, list) or not dims or not isinstance(eps, int | float):
        return None
    rank, sizes = len(x.shape), x.shape[-len(dims) :]
    if not sizes or {each % rank for each in dims} != set(range(rank - len(dims), rank)):
        return None
    ones = w.expand(w.floats(1), sizes)
    return w.op("LayerNormalization", w[x], ones, axis=-len(dims), epsilon=float(eps))


FUNCTIONS: dict[str, Callable[..., str | None]] = {
    "elu": _elu,
    "selu": partial(_plain, "Selu"),
    "gelu": partial(_plain, "Gelu"),
    "mish": partial(_plain, "Mish"),
    "softsign": partial(_plain, "Softsign"),
    "hardswish": partial(_plain, "HardSwish"),
    "hardsigmoid": partial(_plain, "HardSigmoid", alpha=1 / 6),
    "leaky_relu": _leaky_relu,
    "softplus": _softplus,
    "clamp": _clamp,
    "softmax": partial(_along_dim, "Softmax"),
    "log_softmax": partial(_along_dim, "LogSoftmax"),
    "argmax": partial(_position, "ArgMax"),
    "argmin": partial(_position, "ArgMin"),
    "standard_score": _standard_score,
    "convolution": images.convolution,
    "transposed_convolution": images.transposed_convolution,
    **{f"max_pool{count}d": partial(images.max_pool, count) for count in (1, 2, 3)},
    **{f"avg_pool{count}d": partial(images.avg_pool, count) for count in (1, 2, 3)},
}


def as_operator(w: Writer, node: Node) -> str | None:
    for call in node.calls:
        tensors = [each for each in call.arguments.values() if isinstance(each, Node)]
        is_usable = call.arguments.get("x") in tensors and all(
            tensor in w and tensor.dtype == "f32" for tensor in tensors
        )
        if is_usable and call.function in FUNCTIONS:
            name = FUNCTIONS[call.function](w, node, **call.arguments)
            if name:
                return name
    return None
