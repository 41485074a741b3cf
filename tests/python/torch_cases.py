"""Tensor functions and layers for from_torch. Each group becomes one module."""

import math

import torch
from torch import nn
from torch.nn import functional as F


def assigned(x, index, value):
    x = x.clone()
    x[index] = value
    return x


def without_gradient(x):
    with torch.no_grad():
        scale = x.exp()
    return x * scale


# Each takes x: f32[3, 4, 6] and index: i64[3, 4] in [0, 4).
ELEMENTWISE = {
    "arithmetic": lambda x, i: (2 - x) * (x + 1) / (3 + x.abs()) - (-x) ** 2 + 2**x - x**3,
    "alpha": lambda x, i: torch.add(x, x.sin(), alpha=2) - torch.sub(x, 1, alpha=3),
    "division": lambda x, i: x // 0.7 + x % 0.3 + x.fmod(0.4) + x.div(0.3, rounding_mode="trunc"),
    "integers": lambda x, i: (i - 2) // 3 + (i - 2) % 3 + i * i - i**2 + (i & 1) + (i ^ 2) + ~i,
    "promotion": lambda x, i: i / 2 + i * 0.5 + (i > 1) * x[..., 0] + i.float().sqrt() + i.exp(),
    "stretch_both": lambda x, i: x[:, :, :1] * x[0, 0] + x[:, :1, :1] * x[0],
    "exp_log": lambda x, i: (
        x.exp().log1p() + x.expm1() + x.abs().log2() + x.abs().log10() + x.exp2()
    ),
    "roots": lambda x, i: x.abs().sqrt() + x.abs().rsqrt() + x.reciprocal() + x.abs() ** 1.5,
    "trigonometry": lambda x, i: x.cos() + x.tanh().tan() + x.atan() + x.atan2(x.flip(0) + 0.1),
    "arcs": lambda x, i: (0.9 * x.tanh()).asin() + 2 * (0.9 * x.sin()).acos(),
    "hyperbolic": lambda x, i: x.sinh() + x.cosh() + x.asinh() + (x * x + 2).acosh(),
    "atanh": lambda x, i: (0.9 * x.sin()).atanh() + x.erf() + x.erfc() * 2 + x.hypot(x + 1),
    "rounding": lambda x, i: x.floor() + x.ceil() + x.trunc() + x.sign() + x.frac(),
    "round_halves": lambda x, i: (i - 1.5).round() + x[..., 0].round(),
    "clamp": lambda x, i: (
        x.clamp(-0.5, 1) + x.clamp(min=0) + x.clamp(max=0.2) + x.clamp(x[0], x[0] + 1)
    ),
    "minimum": lambda x, i: torch.minimum(x, x[0] + 0.1) + torch.max(x, -x) + x.logaddexp(x * 2),
    "where": lambda x, i: torch.where(x > 0, x, 0.5) + torch.where(i[..., None] == 1, 1.0, x),
    "masks": lambda x, i: ((x > 0) & ~(x >= 1) | (x <= -1)) ^ (x != 0).logical_and(x < 0.5),
    "masked_fill": lambda x, i: x.masked_fill(i[..., None] > 2, -math.inf).exp(),
    "not_finite": lambda x, i: x.detach().log().nan_to_num() + (x / 0).isinf() + x.log().isfinite(),
    "signs": lambda x, i: x.fmax(x.log().detach()) + x.fmin(-x) + x.copysign(x.cos()),
    "digits": lambda x, i: x.round(decimals=1) * x.sum().item() + ((i << 2) >> 1)[..., None],
    "lerp": lambda x, i: x.lerp(x.cos(), 0.3) + x.addcmul(x, x, value=2) + x.square(),
    "casts": lambda x, i: (x * 3).long().float() + (x > 0).to(x.dtype) + x.double().float(),
    "bytes": lambda x, i: (i * 60).to(torch.uint8) + 100,
    "relus": lambda x, i: F.relu(x) + F.relu6(4 * x) + F.leaky_relu(x, 0.2) + F.leaky_relu(x),
    "elus": lambda x, i: F.elu(x) + F.selu(x) + F.celu(x, 0.5) + F.elu(x, 2.0),
    "smooth": lambda x, i: F.gelu(x) + F.gelu(x, approximate="tanh") + F.silu(x) + F.mish(x),
    "softplus": lambda x, i: F.softplus(x) + F.softplus(x, 2, 3) + F.logsigmoid(x) + F.softsign(x),
    "hard": lambda x, i: F.hardtanh(x) + F.hardswish(x) + F.hardsigmoid(x) + F.softshrink(x),
    "glu": lambda x, i: F.glu(x) + F.tanhshrink(x[..., :3]) + F.threshold(x[..., 3:], 0.1, 2.0),
    "in_place": lambda x, i: (x * 2).add_(1).clamp_(-1, 1).tanh_(),
    "detach": lambda x, i: x * x.detach() + without_gradient(x),
    "constants": lambda x, i: x * torch.tensor([1, 2, 3, 4, 5, 6.1]) + torch.tensor(0.1) + math.pi,
}

REDUCTIONS = {
    "sum": lambda x, i: x.sum() + x.sum((0, 2), keepdim=True) + x.sum(-1)[..., None] + i.sum(),
    "mean": lambda x, i: x.mean() + x.mean(0) + x.mean([1, 2], True) + (x > 0).sum(0),
    "deviation": lambda x, i: (
        x.std() + x.var(0) + x.std(1, False, True) + x.var(2, correction=2, keepdim=True)
    ),
    "var_mean": lambda x, i: sum(torch.var_mean(x, 1)) + sum(torch.std_mean(x, 1)),
    "extremes": lambda x, i: x.max() - x.min() + x.amax(1) + x.amin(1) + x.max(1).values,
    "positions": lambda x, i: (
        x.argmax(1) + x.argmin(1) + x.min(1).indices + x.argmax() + x.argmax(1, True)[:, 0]
    ),
    "any_all": lambda x, i: (x > 1).any(1) | (x > -1).all(1) & (x > 0).any(),
    "softmax": lambda x, i: x.softmax(1) + x.log_softmax(-1) + x.logsumexp(0) + F.softmin(x, 0),
    "cumulative": lambda x, i: x.cumsum(1) + x.cumprod(-1) + x.prod(0) + x[0, 0].prod(),
    "norms": lambda x, i: (
        x.norm(dim=1) + x.norm(1, 1) + x.norm(3, 1) + x.norm(math.inf, 1) + x.norm()
    ),
    "normalize": lambda x, i: F.normalize(x, dim=-1) + F.cosine_similarity(x, x.cos(), 0),
    "sorting": lambda x, i: x.sort(1).values + x.argsort(-1, descending=True) + x.median(0).values,
    "topk": lambda x, i: sum(x.topk(2)) + x.topk(2, largest=False).values + x.median(),
    "matmul": lambda x, i: x @ x.mT @ x + (x @ x[0, 0])[..., None] + torch.bmm(x[..., :4], x),
    "einsum": lambda x, i: torch.einsum("bij,bkj->ik", x, x) + torch.outer(x[0, :, 0], x[1, :, 0]),
    "addmm": lambda x, i: (
        torch.addmm(x[0, 0], x[1].T, x[2], beta=2, alpha=3) + x[0, 0].dot(x[0, 1])
    ),
    "attention": lambda x, i: F.scaled_dot_product_attention(x, x, x.cos(), is_causal=True),
    "distances": lambda x, i: torch.cdist(x, x.cos()) + torch.dist(x, x[0], 1),
    "logcumsumexp": lambda x, i: x.logcumsumexp(1),
    "losses": lambda x, i: F.mse_loss(x, x.cos()) + F.smooth_l1_loss(x, -x) + F.huber_loss(x, -x),
    "cross_entropy": lambda x, i: F.cross_entropy(x.flatten(0, 1), i.flatten()),
    "bucketize": lambda x, i: torch.bucketize(x, torch.linspace(-1, 1, 5)),
    "normal": lambda x, i: torch.distributions.Normal(x, x.exp()).log_prob(x.cos()),
    "categorical": lambda x, i: torch.distributions.Categorical(logits=x).entropy(),
}

SHAPES = {
    "views": lambda x, i: (
        x.view(x.size(0), -1).reshape(-1, 2, 6).flatten(0, 1).unflatten(1, (2, 3))
    ),
    "permute": lambda x, i: x.permute(2, 0, 1).transpose(0, -1).movedim(0, 1).contiguous(),
    "squeeze": lambda x, i: x[:, :1].unsqueeze(-1).squeeze().squeeze(0),
    "slices": lambda x, i: x[1:, ::2, -4:-1] + x[-1, 1, None, :3] + x.narrow(2, 1, 3)[:2, :2],
    "split": lambda x, i: x.chunk(2, -1)[1] + x.split([1, 3, 2], 2)[1] + x.chunk(4, 2)[2][..., :1],
    "unbind": lambda x, i: torch.stack(x.unbind(1)[::-1], -1),
    "cat": lambda x, i: torch.cat([x, i[..., None], x[..., :0]], -1),
    "repeat": lambda x, i: (
        x.repeat(2, 1, 2, 1) + x[0, :1].expand(8, -1) + x.repeat_interleave(2, 1)
    ),
    "flip_roll": lambda x, i: x.flip(0, 2) + x.roll(1, 1) + x.roll((1, -2), (0, 2)),
    "triangles": lambda x, i: (
        x.tril() + x.triu(1) + torch.eye(4, 6) + x.diagonal(1, 1, 2)[..., None]
    ),
    "pad": lambda x, i: F.pad(x, (1, 2, -1, 1), value=0.5) + F.pad(x, (2, 1), "reflect"),
    "pad_edges": lambda x, i: F.pad(x, (1, 2), "replicate") + F.pad(x, (2, 1), "circular"),
    "gather": lambda x, i: x.gather(2, i[..., None]) + x.gather(1, i[:2, :, None]).sum(0),
    "index": lambda x, i: x[:, i[0]] + x[..., [0, -1, 2, 2, 1, 3]] + x.index_select(1, i[1]),
    "index_pairs": lambda x, i: (
        x[torch.arange(3), i[:, 0]].sum(1) + x[[0, 1, 2], :, i[:, 1]].sum(1)
    ),
    "one_hot": lambda x, i: F.one_hot(i, 6) * x,
    "scatter": lambda x, i: (
        x.scatter(2, i[..., None], 2.0) + x.scatter_add(2, i[..., None], x[..., :1])
    ),
    "set_slice": lambda x, i: assigned(x, (slice(None), slice(1, 3)), 0) + assigned(x, 1, x[0]),
    "set_steps": lambda x, i: assigned(x, (..., slice(0, None, 2)), x[..., :3]),
    "set_mask": lambda x, i: assigned(x, x > 0, 1.5) + assigned(x, i == 1, 0),
    "set_index": lambda x, i: assigned(x, (torch.arange(3), i[:, 0]), x[:, 0] * 2),
    "make": lambda x, i: (
        torch.ones_like(x) + x.new_zeros(6) + torch.full((4, 1), 2) + torch.arange(1, 4, 0.5)
    ),
    "unfold": lambda x, i: x.unfold(2, 3, 2),
    "upsample": lambda x, i: (
        F.interpolate(x[None], scale_factor=2) + F.interpolate(x[None], (8, 12), mode="bilinear")
    ),
    "pixel_shuffle": lambda x, i: F.pixel_shuffle(x.permute(1, 0, 2), 2),
}


class Functions(nn.Module):
    def __init__(self, functions):
        super().__init__()
        self.functions = functions

    def forward(self, x, index):
        return {name: function(x, index) for name, function in self.functions.items()}


def image_layers():
    """Each takes f32[2, 4, 7, 8]."""
    return {
        "conv": nn.Conv2d(4, 3, 3, stride=2, padding=1),
        "conv_pairs": nn.Conv2d(4, 3, (1, 3), stride=(2, 1), padding=(0, 1), bias=False),
        "conv_same": nn.Conv2d(4, 2, 3, padding="same", dilation=2),
        "conv_groups": nn.Conv2d(4, 6, 2, groups=2),
        "conv_reflect": nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
        "conv_1d": nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 5, stride=3, padding=2)),
        "conv_3d": nn.Sequential(nn.Unflatten(1, (1, 4)), nn.Conv3d(1, 2, 2)),
        "conv_transposed": nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1, groups=2),
        "resized": nn.Sequential(
            nn.Upsample(scale_factor=1.5, mode="bilinear"),
            nn.PixelShuffle(2),
            nn.Upsample((7, 9), mode="bicubic", align_corners=True),
            nn.ReflectionPad2d((1, 2, 0, 1)),
        ),
        "max_pool": nn.MaxPool2d(2),
        "max_pool_ceil": nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        "max_pool_1d": nn.Sequential(nn.Flatten(2), nn.MaxPool1d(3), nn.AvgPool1d(2)),
        "average": nn.AvgPool2d(2),
        "average_edges": nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        "adaptive": nn.Sequential(nn.AdaptiveAvgPool2d((3, 4)), nn.AdaptiveMaxPool2d(2)),
        "global_average": nn.AdaptiveAvgPool2d(1),
        "batch_norm": nn.BatchNorm2d(4),
        "group_norm": nn.GroupNorm(2, 4),
        "instance_norm": nn.InstanceNorm2d(4, affine=True),
        "layer_norm": nn.LayerNorm(8, eps=1e-3),
        "layer_norm_wide": nn.LayerNorm([7, 8], bias=False),
        "rms_norm": nn.RMSNorm(8),
        "prelu": nn.PReLU(4),
        "dropout": nn.Sequential(nn.Dropout(), nn.Dropout2d(), nn.Identity()),
        "weight_norm": nn.utils.parametrizations.weight_norm(nn.Linear(8, 2)),
    }


def sequence_layers():
    """Each takes f32[2, 5, 4]."""
    return {
        "lstm": nn.LSTM(4, 3, num_layers=2, batch_first=True),
        "lstm_both_ways": nn.LSTM(4, 3, num_layers=2, bidirectional=True, proj_size=2),
        "frozen_lstm": nn.LSTM(4, 3, bidirectional=True, proj_size=2).requires_grad_(False),
        "gru": nn.GRU(4, 3, bias=False),
        "gru_both_ways": nn.GRU(4, 3, batch_first=True, bidirectional=True),
        "rnn": nn.RNN(4, 3, nonlinearity="relu"),
        "lstm_cell": nn.Sequential(nn.Flatten(), nn.LSTMCell(20, 3)),
        "gru_cell": nn.Sequential(nn.Flatten(), nn.GRUCell(20, 3)),
        "transformer": nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
    }


class Layers(nn.ModuleDict):
    def forward(self, x):
        return {name: layer(x) for name, layer in self.items()}
