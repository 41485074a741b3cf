"""The functions that the tests' table of twins leaves out, written as that table writes them."""

from collections.abc import Callable
from typing import Any

from bench.beside_eager import Tensors

# Their values are not PyTorch's.
DRAWS = """
rand_like(x); randn_like(x); bernoulli(p); dropout(x, 0.5); randint(1000, shape(x)) => \
    randint(1000, x.shape)
rand(len(x)); randn(len(x))
randperm(len(x)); uniform(shape(r), -1.0, 1.0) => empty_like(r).uniform_(-1, 1)
xavier_uniform(shape(r)) => nn.init.xavier_uniform_(empty_like(r))
xavier_normal(shape(r)) => nn.init.xavier_normal_(empty_like(r))
kaiming_uniform(shape(r)) => nn.init.kaiming_uniform_(empty_like(r))
kaiming_normal(shape(r)) => nn.init.kaiming_normal_(empty_like(r))
orthogonal(shape(r)) => nn.init.orthogonal_(empty_like(r))
multinomial(chances, 1); multinomial(chances, 4); multinomial(chances, 4, True)
epsilon_greedy(r, 0.1) => \
    where(rand(len(r)) < 0.1, randint(r.shape[1], r.shape[:1]), argmax(r, 1))
sample(categorical(r))[1] => scored_draw(Categorical(r))
rsample(beta(a, b))[0] => Beta(a, b).rsample()
"""

IMAGES = """
convolution(line, taps1, padding=1) => conv1d(line, taps1, padding=1)
convolution(image, taps2, padding=1) => conv2d(image, taps2, padding=1)
convolution(volume, taps3, padding=1) => conv3d(volume, taps3, padding=1)
transposed_convolution(line, taps1, stride=2) => conv_transpose1d(line, taps1, stride=2)
transposed_convolution(image, taps2, stride=2) => conv_transpose2d(image, taps2, stride=2)
transposed_convolution(volume, taps3, stride=2) => conv_transpose3d(volume, taps3, stride=2)
max_pool1d(line, 2); max_pool2d(image, 3, 2, 1); max_pool3d(volume, 2)
avg_pool1d(line, 2); avg_pool2d(image, 3, 2, 1); avg_pool3d(volume, 2)
adaptive_max_pool1d(line, 5); adaptive_max_pool2d(image, 3); adaptive_max_pool3d(volume, 2)
adaptive_avg_pool1d(line, 5); adaptive_avg_pool2d(image, 3); adaptive_avg_pool3d(volume, 1)
interpolate(image, scale_factor=2); interpolate(image, scale_factor=2, mode='bilinear')
interpolate(image, scale_factor=1.5, mode='bicubic'); interpolate(image, 3, mode='area')
interpolate(line, scale_factor=2, mode='linear')
interpolate(volume, scale_factor=2, mode='trilinear')
pixel_shuffle(image, 2); pixel_unshuffle(image, 2); pad(image, [1, 2, 2, 1], 'reflect')
pad(image, [1, 2, 2, 1], 'replicate'); pad(image, [1, 2, 2, 1], 'circular')
"""

PRODUCTS = """
scaled_dot_product_attention(queries, keys, values)
scaled_dot_product_attention(queries, keys, values, is_causal=True)
einsum('bhqd,bhkd->bhqk', queries, keys); einsum('ij,ij->i', r, s); einsum('ij,ik->jk', r, s)
tensordot(r, s, [[1], [1]]); diagonal(r); trace(r); cdist(r, s); cdist(r[:64], s, 1)
standard_score(r, 1) => layer_norm(r, r.shape[1:])
"""

CELLS = """
paired(features, features); plain(steps)[0]; plain_cell(features); gated_cell(features)
memory_cell(features)[0]; batch_normed(features); renormed(features)
"""

# Time runs along the columns.
TARGETS = """
td0(r, s, ends, 0.99) => detach(where(ends, r, r + 0.99 * s))
gae(r, s, s, ends, ends, 0.99, 0.95, 1)[0] => \
    over_time(vec_generalized_advantage_estimate, 0.99, 0.95, s, s, r, ends)[0]
lambda_return(r, s, ends, ends, 0.99, 0.95, 1) => \
    over_time(vec_td_lambda_return_estimate, 0.99, 0.95, s, r, ends)
vtrace(r, s, s, ends, ends, r, s, 0.99, 1)[0] => \
    over_time(vtrace_advantage_estimate, 0.99, r, s, s, s, r, ends)[0]
clip_loss(x, y, w) => clipped_objective(x, detach(y), detach(w))
"""

GROUPS = {
    "draws": DRAWS,
    "images": IMAGES,
    "products": PRODUCTS,
    "cells": CELLS,
    "targets": TARGETS,
}

# The tests compare these with the exact answer, which takes less work.
OWN_TWINS = {"floor(log10(10.0 ** (k % 11)))"}

WIDTH = 32  # Of what the modules take.


def modules() -> dict[str, tuple[str, Callable[[], Any]]]:
    """The name of a module: its declaration, and its twin."""
    from torch import nn
    from torchrl.modules import BatchRenorm1d

    n = WIDTH
    return {
        "paired": (f"bilinear({n}, {n}, 8)", lambda: nn.Bilinear(n, n, 8)),
        "plain": (f"rnn({n}, {n})", lambda: nn.RNN(n, n, batch_first=True)),
        "plain_cell": (f"rnn_cell({n}, {n})", lambda: nn.RNNCell(n, n)),
        "gated_cell": (f"gru_cell({n}, {n})", lambda: nn.GRUCell(n, n)),
        "memory_cell": (f"lstm_cell({n}, {n})", lambda: nn.LSTMCell(n, n)),
        "batch_normed": (f"batch_norm({n})", lambda: nn.BatchNorm1d(n)),
        "renormed": (f"batch_renorm({n})", lambda: BatchRenorm1d(n)),
    }


def optimizers() -> dict[str, Callable[[Any], Any]]:
    import torch

    return {"muon(PARAM)": torch.optim.Muon}


def inputs(rows: int, columns: int) -> Tensors:
    """Each has about as many elements as a matrix of that shape."""
    import torch

    batch, channels, side = rows // 32, max(columns // 8, 8), 8 if rows < 256 else 16
    shapes = {
        "line": (batch, channels, side * side),
        "image": (batch, channels, side, side),
        "volume": (batch, channels, 4, side // 2, side // 2),
        **{f"taps{n}": (channels, channels, *[3] * n) for n in (1, 2, 3)},
        **dict.fromkeys(("queries", "keys", "values"), (batch // 2, 4, side * side // 2, WIDTH)),
        "features": (rows * columns // WIDTH, WIDTH),
        "steps": (rows * columns // WIDTH // side, side, WIDTH),
    }
    return {
        **{name: torch.randn(shape) for name, shape in shapes.items()},
        "chances": torch.rand(rows, columns),
        "ends": torch.rand(rows, columns) < 0.02,
    }


def scope() -> dict[str, Any]:
    """What the twins name, beside PyTorch's own functions."""
    import torch
    from torchrl.objectives.value import functional

    def scored_draw(distribution: Any) -> Any:
        return distribution.log_prob(distribution.sample())

    def over_time(estimate: Callable[..., Any], *arguments: Any) -> Any:
        with torch.no_grad():
            return estimate(*(x[..., None] if torch.is_tensor(x) else x for x in arguments))

    def clipped_objective(logp: Any, old_logp: Any, advantage: Any) -> Any:
        ratio = torch.exp(logp - old_logp)
        return -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()

    estimates = {name: f for name, f in vars(functional).items() if name.endswith("_estimate")}
    return estimates | {f.__name__: f for f in (scored_draw, over_time, clipped_objective)}
