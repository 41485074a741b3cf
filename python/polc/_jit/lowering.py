"""Operations as simpler ones, written in PyTorch. They run under the recorder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from polc._jit.numbers import node_of
from polc._jit.optimizers import FUSED

if TYPE_CHECKING:
    from polc._jit.recorder import Recorder

aten = torch.ops.aten
Lowering = Callable[..., Any]

# Their rules give only the results that a forward pass needs, or they write without saying so.
_ALWAYS_DECOMPOSED = {
    *("native_layer_norm", "native_group_norm", "native_dropout", "native_batch_norm"),
    *("_native_batch_norm_legit", "_native_batch_norm_legit_no_training", "cudnn_batch_norm"),
    "_batch_norm_with_update",
}
_TAKES_NUMBERS = {"Tensor", "number", "Optional[number]", "List[number]", "Optional[Tensor]"}


def with_pinned_sizes(func: OpOverload, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """Only operands may be symbolic; sizes and options may not."""

    def pinned(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [pinned(item) for item in value]
        return node.pinned() if (node := node_of(value)) else value

    args, kwargs = list(args), dict(kwargs)
    for position, name in _options(func):
        if position < len(args):
            args[position] = pinned(args[position])
        elif name in kwargs:
            kwargs[name] = pinned(kwargs[name])
    return args, kwargs


@cache
def _options(func: OpOverload) -> list[tuple[int, str]]:
    takes_sizes = func.overloadpacket in (aten.arange, aten.linspace, aten.linalg_vector_norm)
    return [
        (position, argument.name)
        for position, argument in enumerate(func._schema.arguments)
        if takes_sizes or str(argument.type) not in _TAKES_NUMBERS
    ]


@cache
def is_composite(func: OpOverload) -> bool:
    """Autograd takes these apart, but inference mode passes them on whole."""
    key = torch._C.DispatchKey
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    return bool(has_kernel(key.CompositeImplicitAutograd) and not has_kernel(key.CPU))


def has_dynamic_shape(func: OpOverload, args: Any) -> bool:
    if func.overloadpacket is aten.index:
        return any(each is not None and each.dtype in (torch.bool, torch.uint8) for each in args[1])
    return torch.Tag.dynamic_output_shape in func.tags


def required(recorder: Recorder, func: OpOverload) -> Lowering | None:
    """For an operation that is never recorded as it is."""
    name = func.overloadpacket.__name__
    if is_composite(func):
        return partial(func._op_dk, torch._C.DispatchKey.CompositeImplicitAutograd)
    if name in FUSED:
        return partial(FUSED[name], recorder.item)
    if name.startswith("_foreach_"):
        return partial(_for_each, recorder, func)
    if name in _ALWAYS_DECOMPOSED:
        return decomposition_table[func]
    return partial(_without_writing, recorder, func) if func._schema.is_mutable else None


def optional(func: OpOverload) -> Lowering | None:
    """For one that no rule takes."""
    if func.namespace == "prims":
        return getattr(func, "impl_aten", None)
    return _OWN.get(func.overloadpacket.__name__) or decomposition_table.get(func)


def _for_each(recorder: Recorder, func: OpOverload, *args: Any, **kwargs: Any) -> Any:
    name = func.overloadpacket.__name__.removeprefix("_foreach_")
    count = next(len(each) for each in args if isinstance(each, list | tuple))
    columns = [each if isinstance(each, list | tuple) else [each] * count for each in args]
    if name.startswith("addc") and len(args) == 4 and isinstance(args[3], Tensor):
        columns[3] = [recorder.item(each) for each in args[3]]
    results = [_one_of_each(name, *row, **kwargs) for row in zip(*columns, strict=True)]
    return None if name.endswith("_") else results


def _one_of_each(name: str, x: Any, *others: Any, **options: Any) -> Any:
    if name == "norm":
        return torch.linalg.vector_norm(x, *others, **options)
    if name.startswith("addc") and len(others) == 3:
        return getattr(x, name)(*others[:2], value=others[2])
    if name == "copy_":
        return x.copy_(others[0])
    name = name.replace("maximum", "clamp_min").replace("minimum", "clamp_max")
    return getattr(x, name)(*others, **options) if isinstance(x, Tensor) else others[0].__rpow__(x)


def _functional(func: OpOverload) -> Any:
    name = func.overloadpacket.__name__
    is_operator = name.startswith("__i")
    name = name.replace("__i", "__") if is_operator else name.removesuffix("_")
    return getattr(aten, f"{name}_functional", None) or getattr(aten, name, None)


def _without_writing(recorder: Recorder, func: OpOverload, *args: Any, **kwargs: Any) -> Any:
    """An operation that works in place, or into `out=`, computes its result and then writes it."""
    written = [each for each in func._schema.arguments if each.is_write]
    if all(each.kwarg_only for each in written):
        targets = [kwargs.pop(each.name) for each in written]
        results = func.overloadpacket(*args, **kwargs)
    elif len(written) == 1 and func._schema.arguments[0].is_write and _functional(func):
        targets = [args[0]]
        if func is aten.copy_.default:
            results = args[1]
        elif func is aten.zero_.default:
            results = torch.zeros_like(args[0])
        else:
            # Defaults arrive left out, and bernoulli(x) is not bernoulli(x, 0.5).
            left_out = [x for x in func._schema.arguments[len(args) :] if not x.kwarg_only]
            defaults = [x.default_value for x in left_out if x.name not in kwargs]
            results = _functional(func)(*args, *defaults, **kwargs)
    elif func in decomposition_table:
        return decomposition_table[func](*args, **kwargs)
    else:
        raise recorder.refuse(f"cannot translate {func}", "Call it outside the function.")
    for target, result in zip(targets, results if len(targets) > 1 else [results], strict=True):
        if not isinstance(result, Tensor):
            result = torch.full_like(target, result)
        if written[0].kwarg_only and not target.numel():
            target.set_(result.to(target.dtype))
        elif target.numel():
            source = (
                result
                if result.dtype == target.dtype
                else aten._to_copy(result, dtype=target.dtype)
            )
            recorder.write(target, aten.expand(source, target.shape))
    return tuple(targets) if len(targets) > 1 else targets[0]


def _random(x: Tensor, *bounds: Any, generator: torch.Generator | None = None) -> Tensor:
    low, high = bounds if len(bounds) == 2 else (0, bounds[0] if bounds else None)
    high = high if high is not None else 2 if x.dtype == torch.bool else _limit(x.dtype)
    return torch.randint(low, high, x.shape, generator=generator, dtype=x.dtype, device=x.device)


def _limit(dtype: torch.dtype) -> int:
    return 2**24 + 1 if dtype.is_floating_point else min(torch.iinfo(dtype).max + 1, 2**63 - 1)


def _to_the_maxima(count: int, gradient: Tensor, x: Tensor, indices: Tensor) -> Tensor:
    zeros = torch.zeros_like(x.flatten(-count))
    return zeros.scatter_add(-1, indices.flatten(-count), gradient.flatten(-count)).view(x.shape)


def _roll(x: Tensor, shifts: list[int], dims: Sequence[int] = ()) -> Tensor:
    rolled = x if dims else x.flatten()
    for shift, dim in zip(shifts, dims or [0], strict=True):
        size = rolled.shape[dim]
        rolled = torch.cat(rolled.split([size - shift % size, shift % size], dim)[::-1], dim)
    return rolled.view(x.shape)


def _from_resized(
    resize: Any, gradient: Tensor, sizes: list[int], input_shape: list[int], *options: Any
) -> Tensor:
    """Along each axis in turn, by the matrix that resizing an identity gives."""
    takes_corners = bool(options) and isinstance(options[0], bool)
    corners, scales = options[:takes_corners], [*options[takes_corners:], None, None, None]
    for axis, size in enumerate(sizes, 2):
        identity = torch.eye(input_shape[axis], device=gradient.device)[None]
        matrix = resize(identity, [size], *corners, scales[axis - 2])[0]
        gradient = (gradient.movedim(axis, -1) @ matrix.T).movedim(-1, axis)
    return gradient


_OWN: dict[str, Lowering] = {
    **{
        f"upsample_{name}_backward": partial(_from_resized, resize.default)
        for resize, names in (
            (aten.upsample_nearest1d, ("nearest1d", "nearest2d", "nearest3d")),
            (aten.upsample_linear1d, ("linear1d", "bilinear2d", "trilinear3d")),
        )
        for name in names
    },
    "roll": _roll,
    "random": _random,
    "adaptive_max_pool2d_backward": partial(_to_the_maxima, 2),
    "adaptive_max_pool3d_backward": partial(_to_the_maxima, 3),
}
