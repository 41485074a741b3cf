"""Rules for the operations behind layers. They call a layer of polc's library where one fits."""

from typing import Any

from polc._torch.expression import Expr, binary, call_module, lib
from polc._torch.members import Members, non_defaults
from polc._torch.rule import Unsupported, rule
from polc._torch.rules_shape import permute


def _plus(value: Expr, bias: Expr | None) -> Expr:
    return value + bias if bias else value


def _affine(value: Expr, weight: Expr | None, bias: Expr | None) -> Expr:
    return _plus(value * weight if weight else value, bias)


@rule("linear")
def linear(x: Expr, weight: Expr, bias: Expr | None, members: Members) -> Expr:
    if path := members.library_layer("linear", [weight, bias]):
        return call_module(path, x)
    return _plus(x @ permute(weight, range(weight.ndim)[::-1]), bias)


@rule("native_dropout")
def dropout(x: Expr, p: float, train: bool | None) -> list[Expr]:
    return [x if train is False else lib.dropout(x, p)]


def _moments(x: Expr, dims: Any, eps: float, keepdim: bool = False) -> list[Expr]:
    """The mean and the reciprocal deviation, which a norm gives beside its result."""
    return [lib.mean(x, dims, keepdim), lib.rsqrt(lib.var(x, dims, False, keepdim) + eps)]


@rule("native_layer_norm")
def layer_norm(
    x: Expr,
    normalized_shape: list[int],
    weight: Expr | None,
    bias: Expr | None,
    eps: float,
    members: Members,
) -> list[Expr]:
    dims = list(range(-len(normalized_shape), 0))
    path = members.library_layer("layer_norm", [weight, bias], eps)
    y = call_module(path, x) if path else _affine(lib.standard_score(x, dims, eps), weight, bias)
    return [y, *_moments(lib.detach(x), dims, eps, keepdim=True)]


def _per_channel(value: Expr | None, ndim: int) -> Expr | None:
    """[C] as [1, C, 1, ...]."""
    return lib.reshape(value, [1, -1] + [1] * (ndim - 2)) if value and ndim > 2 else value


@rule("native_group_norm")
def group_norm(
    x: Expr,
    weight: Expr | None,
    bias: Expr | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> list[Expr]:
    groups = lib.reshape(x, [N, group, -1])
    normal = lib.reshape(lib.standard_score(groups, -1, eps), lib.shape(x))
    y = _affine(normal, _per_channel(weight, x.ndim), _per_channel(bias, x.ndim))
    return [y, *_moments(groups, -1, eps)]


@rule("_native_batch_norm_legit_no_training")
@rule("_native_batch_norm_legit", "_native_batch_norm_legit_functional")
def batch_norm(
    x: Expr,
    weight: Expr | None,
    bias: Expr | None,
    momentum: float,
    eps: float,
    running_mean: Expr | None = None,
    running_var: Expr | None = None,
    training: bool = False,
) -> list[Expr | None]:
    """The last two of its five results are the new running statistics."""
    dims = [0, *range(2, x.ndim)]
    if training:
        normal = lib.standard_score(x, dims, eps)
    else:
        mean, var = (_per_channel(each, x.ndim) for each in (running_mean, running_var))
        normal = (x - mean) / lib.sqrt(binary(var, "+", eps))
    y = _affine(normal, _per_channel(weight, x.ndim), _per_channel(bias, x.ndim))
    if training and running_mean and running_var:
        running_mean = running_mean + momentum * (lib.mean(x, dim=dims) - running_mean)
        running_var = running_var + momentum * (lib.var(x, dim=dims) - running_var)
    moments = _moments(lib.detach(x), dims, eps) if training else [None, None]
    return [y, *moments, running_mean, running_var]


@rule("scaled_dot_product_attention")
def attention(
    x: Expr,
    key: Expr,
    value: Expr,
    attn_mask: Expr | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Expr:
    options = non_defaults(
        attn_mask=(attn_mask, None),
        dropout_p=(dropout_p, 0),
        is_causal=(is_causal, False),
        scale=(scale, None),
        enable_gqa=(enable_gqa, False),
    )
    return lib.scaled_dot_product_attention(x, key, value, **options)


def _scanned(
    kind: str, x: Expr, states: list[Expr], weights: list[Expr], has_biases: bool, reverse: bool
) -> list[Expr]:
    """One direction of one layer, over [B, T, F]: its outputs, then its last states."""
    names = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * has_biases, "weight_hr"]
    given = dict(zip(names, weights, strict=False))
    return lib.recurrence(kind, x, states, **given, reverse=reverse).unpack(1 + len(states))


def _register_recurrent(kind: str) -> None:
    @rule(kind)
    def recurrent(
        x: Expr,
        hx: Expr | list[Expr],
        params: list[Expr],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        members: Members,
        batch_first: bool | None = None,
    ) -> list[Expr]:
        if batch_first is None:
            raise Unsupported("on a packed sequence")
        states = hx if isinstance(hx, list) else [hx]
        drops = train and dropout > 0 and num_layers > 1
        y = x if batch_first else lib.transpose(x, 0, 1)
        if not drops and (path := members.library_layer(kind, params, (num_layers, bidirectional))):
            swapped = [lib.transpose(state, 0, 1) for state in states]
            y, *last = call_module(path, y, *swapped).unpack(1 + len(states))
            finals = [lib.transpose(state, 0, 1) for state in last]
            return [y if batch_first else lib.transpose(y, 0, 1), *finals]

        directions = 1 + bidirectional
        width = len(params) // (num_layers * directions)
        ends = []
        for layer in range(num_layers):
            source, outputs = lib.dropout(y, dropout) if drops and layer else y, []
            for at in range(layer * directions, (layer + 1) * directions):
                starts = [state.subscript(0, str(at)) for state in states]
                weights = list(params[at * width : (at + 1) * width])
                y, *last = _scanned(kind, source, starts, weights, has_biases, at % directions == 1)
                outputs.append(y)
                ends.append(last)
            y = lib.cat(outputs, dim=-1) if bidirectional else y
        finals = [lib.stack(list(each)) for each in zip(*ends, strict=True)]
        return [y if batch_first else lib.transpose(y, 0, 1), *finals]


for _kind in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    _register_recurrent(_kind)
