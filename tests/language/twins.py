"""The library beside PyTorch. Each case is an expression of the language, and after `=>` the same
in Python, where the text differs. edge_values.py makes the inputs:

    x, y, w  f32[n]         i, j  i64[n]      u, v  u8[n]      m  bool[n]
    a, b     f32[n], from 0.05 to 20
    p        f32[n], positive                 k     i64[n], from -3 to 70
    r, s     f32[rows, 4]   q     i64[rows, 4]     c  i64[rows, 4], from 0 to 3
    keep     bool[rows, 4], never all false in a row
"""

import math

import numpy as np
import torch
from torch import distributions, nn
from torchrl.modules.functional import symexp, symlog
from torchrl.modules.models import model_based

# These must give PyTorch's value to the bit, but for the sign of a zero.
EXACT = """
x + y; x - y; x * y; x / y; -x; x % y; 7.0 % detach(x); x < y; x <= y; x == y; x != y
x % 0.1 => x % 0.10000000149011612
remainder(x, y); fmod(x, y); abs(x); sign(x); floor(x); ceil(x); trunc(x); round(x); square(x)
minimum(x, y); maximum(x, y); max(x, y); min(x, y); where(m, x, y); masked_fill(x, m, 2.0)
clamp(x, -1.0, 1.0); clamp(x, 1.0, -1.0); clip(x, y, w); clamp_min(x, 0.0); clamp_max(x, 2.0)
relu(x); relu6(x); hardtanh(x); isnan(x); isinf(x); isfinite(x); nan_to_num(x); detach(x) * y
nan_to_num(x, 1.0, 2.0, 3.0); x.bool(); clone(x); x.contiguous(); identity(x) => x
floor(log2(2.0 ** k)); floor(log10(10.0 ** (k % 11))) => (k % 11).float()
clamp(nan_to_num(x), -1e18, 1e18).long(); int(k * 0.5) => (k * 0.5).long()
"""

INTEGERS = """
i + j; i - j; i * j; -i; i // (j | 1 | 2 * (j == -1)); i % (j | 1); i % 7; i // -3; i < j; i == j
floor_divide(i, 5); remainder(i, -5); fmod(i, j | 1); i & j; i | j; i ^ j; ~i; i << 3; i >> 3
3 ** k; i ** k; pow(k % 3 - 1, j); i ** 3; u ** (v % 128); u + v; u - v; u * v; u // (v | 1)
u % (v | 1); -u; ~u; u + i; u * 0.5; m + m; m * i; i.float(); u.long(); abs(i); sign(i); sign(u)
floor(i); ceil(i); trunc(i); round(i); round(u); square(i); relu(i); nan_to_num(i); nan_to_num(u)
minimum(i, j); maximum(u, v); maximum(m, ~m); clamp(i, -5, 16777217); clamp(i, -0.5, 2.5)
clamp(u, 3, 200); hardtanh(i, -2, 2); relu6(i); isnan(i); isinf(i); isfinite(i); where(m, i, 0)
masked_fill(i, m, 2); masked_fill(i, m, 2.0); masked_fill(u, m, 7); masked_fill(m, i > 0, False)
sum(q, 1); prod(q, 1); cumsum(q, 1); cumprod(q, 1); amax(q, 1); amin(q, 1); argmax(q, 1)
argmin(q, 1); any(q, 1); all(q, 1); sum(keep, 1); prod(keep, 1); argmax(keep.long(), 1)
sort(q, dim=1)[0]; topk(q, 2)[0]; tril(q); pad(q, [1, 1], value=7); outer(i[:9], j[:9])
scatter_add(q, 1, c, q); searchsorted(sort(q)[0], q); one_hot(c, 4); full_like(i, 2.5)
max_pool2d(q[None], 2); max_pool2d(q[None], 2, padding=1)
"""

ELEMENTWISE = """
exp(x); expm1(x); log(x); log1p(x); log2(x); log10(x); sqrt(x); rsqrt(x); reciprocal(x); sin(x)
cos(x); tan(x); tanh(x); atanh(x); erf(x); sigmoid(x); logsigmoid(x); softplus(x); softsign(x)
softplus(x, 2.0, 5.0); leaky_relu(x); elu(x); elu(x, 2.0); selu(x); gelu(x); silu(x); mish(x)
gelu(x, approximate='tanh'); logaddexp(x, y); lerp(x, y, 0.25); lerp(x, y, w); pow(x, y); x ** 2
x ** 3; x ** 0.5; x ** -1; x ** -2; x ** 1.5; x ** 0; 2 ** x; x ** k; i / j; sqrt(i); log2(i)
detach(x) // detach(y); floor_divide(detach(x), 0.2)
"""

SPECIAL = """
asin(x); acos(x); atan(x); atan2(y, x); sinh(x); cosh(x); asinh(x); acosh(x); erfc(x); erfinv(x)
xlogy(x, y); sinc(clamp(x, -0.9, 0.9))
lgamma(x); digamma(x); polygamma(1, x); hypot(x, y); signbit(x); copysign(x, y); fmax(x, y)
fmin(x, y); hardsigmoid(x); hardswish(x)
"""

ORDERS = """
cummax(r, 1)[0]; cummin(r, 1)[1]; logcumsumexp(detach(r), 1); median(detach(r), 1)[0]; median(r[0])
nanmedian(detach(r), 1)[0]; median(q, 1)[0]; cummax(q, 1)[0]; scatter(r, 1, c, s)
scatter(q, 1, c, 7); scatter_reduce(r, 1, c, s, 'sum'); scatter_reduce(r, 1, c, s, 'amax')
scatter_reduce(q, 1, c, q, 'amin', include_self=False); logcumsumexp(clamp(r, -30.0, 30.0), 1)
"""

REDUCTIONS = """
sum(r, 1); mean(r, 1); var(r, 1); std(r, 1); std(r, 1, correction=0); amax(r, 1); amin(r, 1)
argmax(r, 1); argmin(r, 1); max(r, dim=1)[0]; min(r, dim=1)[0]; any(r, 1); all(r, 1); prod(r, 1)
cumsum(r, 1); cumprod(r, 1); logsumexp(r, 1); softmax(r, 1); log_softmax(r, 1); normalize(r)
norm(r, 2, 1); norm(r, 1, 1); norm(r, 0, 1); norm(r, 3, 1); norm(r, 0.5, 1); norm(r, -1, 1)
norm(r, inf, 1); norm(r, -inf, 1); matmul(r[:, None], s[..., None]); dot(r[0], s[0])
outer(r[:, 0], s[0]); sort(r)[0] => sort(r, stable=True)[0]; topk(detach(r), 2)[0]
argsort(r, descending=True) => argsort(r, descending=True, stable=True)
searchsorted(sort(nan_to_num(r))[0], s); searchsorted(sort(nan_to_num(r))[0], s, right=True)
bucketize(x, tensor([-1.0, 0.0, 0.0, 2.0])); max_pool2d(r[None], [1, 2]); avg_pool2d(r[None], 2)
max_pool2d(r[None], 2, padding=1)
"""

ARRANGEMENTS = """
reshape(r, [-1, 2]); r.view(-1); flatten(r); unflatten(r, 1, [2, 2]); squeeze(r[:, :1]); t(r)
unsqueeze(r, 1); transpose(r, 0, 1); permute(r, [1, 0]); movedim(r, 0, 1); r[:, :1].expand(-1, 3)
r[0].expand_as(s); broadcast_to(r[0], [2, 4]); r.repeat(1, 2); repeat_interleave(r, 2, 1)
cat([r, q], 1); stack([r, s]); chunk(r, 2, 1)[1]; split(r, 3, 1)[1]; unbind(r, 1)[2]; flip(r, [1])
narrow(r, 1, 1, 2); roll(r, -5, 1); pad(r, [1, 2], value=inf); r.unfold(1, 2, 1); tril(r); triu(r)
gather(r, 1, c); index_select(r, 1, c[0]); scatter_add(r, 1, c, s); zeros_like(r); ones_like(q)
full_like(r, nan); zeros([2]); ones(2); full([2], 2 ** 62); eye(2, 3); tensor([2 ** 62, 1])
arange(2 ** 53, 2 ** 53 + 3); arange(0, 2 ** 62 + 1, 2 ** 61); arange(0, 1, 0.1)
linspace(-1e30, 1e30, 5); linspace(0.1, 0.7, 7); dropout(r, 0.5, training=False)
dropout(r, 1.0); r * r.size(1) * r.dim(); r * numel(s); r * ndim(s) * shape(s)[1] => r * 2 * 4
"""

LOSSES = """
mse_loss(x, y, reduction='none'); l1_loss(x, y, reduction='none')
smooth_l1_loss(x, y, reduction='none', beta=0.5); huber_loss(x, y, reduction='none', delta=2.0)
binary_cross_entropy_with_logits(x, (k % 5) / 4, reduction='none')
cross_entropy(r, c[:, 0], reduction='none'); cross_entropy(r, c / 4, reduction='none')
masked_mean(r[0], keep[0]) => r[0][keep[0]].mean()
l1_distance(x, y) => l1_loss(x, y, reduction='none')
l2_distance(x, y) => mse_loss(x, y, reduction='none')
smooth_l1_distance(x, y) => smooth_l1_loss(x, y, reduction='none')
select_action(r, c[:, 0]) => gather(r, 1, c)[:, 0]
standardize(r[0]) => detach((r[0] - r[0].mean()) / r[0].std().clamp(min=1e-6))
"""

DISTRIBUTIONS = """
log_prob(normal(x[:, None], p[:, None]), y[:, None]) => Normal(x, p).log_prob(y)
entropy(normal(x[:, None], p[:, None])) => Normal(x, p).entropy()
mode(normal(x, p)) => Normal(x, p).mode; rsample(normal(x, p), noise=y)[0] => x + p * y
sample(normal(x, p), noise=y)[0] => detach(x + p * y); mode(tanh_normal(x, p)) => tanh(x)
kl_divergence(normal(x[:, None], p[:, None]), normal(y[:, None], 2.0)) => \
    kl_divergence(Normal(x, p), Normal(y, 2.0))
log_prob(categorical(r), c[:, 0]) => Categorical(r).log_prob(c[:, 0])
entropy(categorical(r)) => Categorical(r).entropy()
categorical(r, keep).probs => softmax(where(keep, r, -inf), 1)
kl_divergence(categorical(r), categorical(s)) => kl_divergence(Categorical(r), Categorical(s))
kl_divergence(categorical(where(keep, r, -1e9)), categorical(r / 2, keep)) => \
    kl_divergence(Categorical(where(keep, r, -1e9)), Categorical(where(keep, r / 2, -inf)))
"""

# Which of equal elements gets the gradient is not defined, so it is compared where none are.
QUANTILES = """
quantile(detach(r), 0.3, 1); quantile(detach(r), 0.5, 1, True, interpolation='midpoint')
quantile(detach(r), 0.6, -1, interpolation='nearest'); nanquantile(detach(r), 0.7, 1)
quantile(detach(r), [0.2, 0.9], 1, interpolation='lower').T => \
    quantile(detach(r), tensor([0.2, 0.9]).to(r), 1, interpolation='lower').T
quantile(detach(r), 0.4, 1, interpolation='higher'); quantile(c * 1.0, 0.25)
quantile(c * 1.0, tensor([0.5]), keepdim=True); kthvalue(q, 2)[0]; kthvalue(detach(r), 3)[0]
quantile(tanh(nan_to_num(r)) + arange(4) / 77, 0.3, 1)
nanquantile(tanh(nan_to_num(r)) + arange(4) / 77, a[:3] / 20, 1).T
kthvalue(tanh(nan_to_num(r)) + arange(4) / 77, 2, keepdim=True)[0]
"""

ENCODINGS = """
symlog(x); symexp(x); exp2(x); frac(x); celu(x); celu(x, 0.5); glu(r)
safe_softmax(r, 1) => _safe_softmax(r, 1)
two_hot_encode(x, tensor([-7.0, -0.5, 0.0, 1.0, 1e9]))
two_hot_decode(r, tensor([-2.0, 0.0, 0.5, 3.0])); two_hot_decode(r[:, :3], tensor([1.0, 2.0, 4.0]))
two_hot_cross_entropy(clamp(r, -50.0, 50.0), s[:, 0], tensor([-2.0, 0.0, 0.5, 3.0]))
binary_cross_entropy(relu(k % 9 - 1) / 7 + 0 * p, (k % 5) / 4 + 0 * p, reduction='none')
"""

BETA_AND_ONE_HOT = """
log_prob(beta(a[:, None], b[:, None]), (k[:, None] % 9) / 8) => Beta(a, b).log_prob((k % 9) / 8)
entropy(beta(a[:, None], b[:, None])) => Beta(a, b).entropy()
mode(beta(a + 1, b)) => Beta(a + 1, b).mode; mode(beta(a, b + 1)) => Beta(a, b + 1).mode
kl_divergence(beta(a[:, None], 2.0), beta(1.5, b[:, None])) => \
    kl_divergence(Beta(a, 2.0), Beta(1.5, b))
log_prob(one_hot_categorical(r), one_hot(c[:, 0], 4)) => OneHot(r).log_prob(one_hot(c[:, 0], 4))
entropy(one_hot_categorical(r)) => OneHot(r).entropy()
mode(one_hot_categorical(c)) => OneHot(c * 1.0).mode.float()
kl_divergence(one_hot_categorical(tanh(r)), one_hot_categorical(tanh(s))) => \
    kl_divergence(OneHot(tanh(r)), OneHot(tanh(s)))
"""

# The name of a module: its declaration, and its twin, whose weights it gets.
MODULES = {
    "dense": ("linear(4, 3)", lambda: nn.Linear(4, 3)),
    "deep": ("mlp(4, [3], 2)", lambda: nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 2))),
    "chain": ("sequential(linear(4, 2), tanh)", lambda: nn.Sequential(nn.Linear(4, 2), nn.Tanh())),
    "table": ("embedding(4, 2)", lambda: nn.Embedding(4, 2)),
    "normed": ("layer_norm(4)", lambda: nn.LayerNorm(4)),
    "rms": ("rms_norm(4)", lambda: nn.RMSNorm(4)),
    "grouped": ("group_norm(1, 2)", lambda: nn.GroupNorm(1, 2)),
    "batched": ("batch_norm(4)", lambda: nn.BatchNorm1d(4).eval()),
    "filters": ("conv2d(1, 2, 2)", lambda: nn.Conv2d(1, 2, 2)),
    "memory": ("lstm(2, 3)", lambda: nn.LSTM(2, 3, batch_first=True)),
    "gated": ("gru(2, 3)", lambda: nn.GRU(2, 3, batch_first=True)),
}
LAYERS = """
dense(r); deep(r); chain(r); table(c); normed(r); filters(r.view(-1, 1, 2, 2))
rms(r); grouped(r.view(-1, 2, 2)); batched(r, training=False) => batched(r)
memory(r.view(-1, 2, 2))[0]; gated(r.view(-1, 2, 2))[0]
"""

# Each steps a param by the gradients x, y and w.
OPTIMIZERS = {
    "adam(PARAM, lr=0.1)": lambda params: torch.optim.Adam(params, lr=0.1),
    "adamw(PARAM, amsgrad=true)": lambda params: torch.optim.AdamW(params, amsgrad=True),
    "sgd(PARAM, momentum=0.5)": lambda params: torch.optim.SGD(params, momentum=0.5),
    "radam(PARAM)": torch.optim.RAdam,
    "rmsprop(PARAM)": torch.optim.RMSprop,
    "rmsprop(PARAM, centered=true)": lambda params: torch.optim.RMSprop(params, centered=True),
}

# Why each of the other names has no case here.
WITHOUT_TWIN = {
    "it works at compile time, on what is not a tensor": """
        len range list str error assert record getattr hasattr dtype max_size enumerate zip reversed
        startswith endswith expect_shape
        """,
    "it gives no value": "print",
    "it binds or writes state, or makes a loop": """
        copy alias ensemble parameters assign reset apply_gradients custom_optimizer
        soft_update scan rank_count rank_sum rank_mean""",
    "it takes a module or a function: see test_vmap.py, test_functional.py and test_records.py": """
        tree_map vmap functional_call named_parameters member""",
    "test_images.py and test_attention.py compare it with PyTorch's, on shapes of its own": """
        conv1d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution
        transposed_convolution max_pool1d max_pool3d avg_pool1d avg_pool3d adaptive_max_pool1d
        adaptive_max_pool2d adaptive_max_pool3d adaptive_avg_pool1d adaptive_avg_pool2d
        adaptive_avg_pool3d interpolate pixel_shuffle pixel_unshuffle
        scaled_dot_product_attention""",
    "it is a way to state a gradient, which the special functions use": "with_gradient",
    "its draws are not PyTorch's: test_random_streams.py has their distributions": """
        rand randn rand_like randn_like randint randperm uniform bernoulli xavier_uniform
        xavier_normal kaiming_uniform kaiming_normal orthogonal epsilon_greedy""",
    "its twin is in TorchRL, and tests/parity compares the two": """
        batch_renorm td0 gae vtrace clip_loss normal_params tanh_normal_policy q_function
        multi_agent temperature_loss sac_critic_loss sac_actor_loss discrete_sac_critic_loss
        discrete_sac_actor_loss crossq_critic_loss crossq_actor_loss td3_critic_loss td3_actor_loss
        cql_critic_loss cql_gap cql_lagrange_penalty cql_cloning_loss discrete_cql_loss
        iql_critic_loss iql_value_loss iql_actor_loss a2c_loss ppo_loss dqn_loss bandit_loss
        c51_values c51_project c51_loss""",
    "its twin is in Gymnasium or gymnax, and tests/environments compares the two": """
        cartpole pendulum acrobot mountain_car breakout vector_env rollout episode_returns""",
    "it needs operands of many shapes, which test_einsum.py gives both": """
        einsum tensordot diagonal trace cdist""",
    "test_library_layers.py or test_optimizers.py compares it, or a layer that it makes up": """
        bilinear rnn rnn_cell gru_cell lstm_cell recurrence standard_score muon""",
    "its draws are not PyTorch's: test_draws.py has their distribution": "multinomial",
    "test_returns.py or test_trajectory_replay.py compares it with TorchRL's or SB3's": """
        lambda_return n_step_return reward_norm n_step_replay_buffer sequence_replay_buffer""",
    "PyTorch has nothing like it: tests/examples checks it": """
        running_norm replay_buffer prioritized_replay_buffer""",
}


def in_range(r):
    """Whether the product of any of a row's elements is."""
    exponents = np.log10(np.where(r == 0, 1, abs(r)))
    return (exponents.clip(min=0).sum(1) < 37) & (exponents.clip(max=0).sum(1) > -37)


def has_square_in_range(r):
    return (abs(r).max(1) < 1e18) & (abs(r).max(1) > 1e-16)


# Where a case that starts with these words differs on purpose, as docs/library.md lists.
DIFFERENCES = {
    ("prod(r", "cumprod(r"): lambda r: ~in_range(r),
    ("norm(r, 2", "normalize", "normed", "rms", "grouped"): lambda r: (
        ~has_square_in_range(r) & (r != 0).any(1)
    ),
    ("clip(",): lambda x, y, w: np.isnan(x) | np.isnan(y) | np.isnan(w) | (y == w),
    ("polygamma",): lambda x: (x <= 0) & (x == np.floor(x)),
    ("logsumexp",): lambda r: (abs(r.max(1)) > 1e8) & np.isfinite(r.max(1)),
    ("kl_divergence(categorical(r",): lambda s: ~(np.ptp(s, axis=1) < 80),
    ("kl_divergence(categorical(w",): lambda r: ~(np.ptp(r, axis=1) < 160) | (r.min(1) < -1e8),
}

# The size of the terms that may cancel, in a case that starts with these words.
TERMS = {
    ("sum(r", "mean(r", "cumsum(r", "dense", "deep", "filters"): lambda r: abs(r).sum(1),
    ("matmul",): lambda r, s: abs(r * s).sum(1),
    ("lgamma", "digamma", "polygamma"): lambda: 4,
    ("log_prob(beta", "entropy(beta", "kl_divergence(beta"): lambda a, b: 4 * (2 + a + b),
    ("two_hot",): lambda: 1,
    ("gelu",): lambda x: np.minimum(abs(x), 6),
    ("lerp(x, y, w",): lambda x, y, w: (abs(x) + abs(y)) * (1 + abs(w)),
    ("logaddexp", "logsumexp", "logcumsumexp", "log_prob", "entropy", "kl_", "cross_"): lambda: 1,
}

# These have a finite gradient at some points where PyTorch's is NaN.
STEADIER = (
    *("logaddexp", "logcumsumexp", "cumprod", "norm(", "copysign", "polygamma", "scatter_reduce"),
    *("entropy", "kl_divergence", "log_prob(normal"),
)

PYTORCH = {
    **vars(torch),
    **vars(nn.functional),
    "kl_divergence": distributions.kl_divergence,
    "Normal": lambda loc, scale: distributions.Normal(loc, scale, validate_args=False),
    # Left to normalise large logits itself, it loses the logarithm of their sum.
    "Categorical": lambda r: distributions.Categorical(None, r.log_softmax(1), validate_args=False),
    "OneHot": lambda r: distributions.OneHotCategorical(
        None, r.log_softmax(1), validate_args=False
    ),
    "Beta": lambda a, b: distributions.Beta(a, b, validate_args=False),
    **{name: value for name, value in vars(model_based).items() if name.startswith("two_hot_")},
    "symlog": symlog,
    "symexp": symexp,
    "inf": math.inf,
}


def cases(text):
    """Pairs of the language's text and Python's."""
    items = [item for line in text.strip().splitlines() for item in line.split(";")]
    return [(item.split("=>")[0].strip(), item.split("=>")[-1].strip()) for item in items]


GROUPS = {
    "exact": cases(EXACT),
    "integers": cases(INTEGERS),
    "elementwise": cases(ELEMENTWISE),
    "special": cases(SPECIAL),
    "orders": cases(ORDERS),
    "reductions": cases(REDUCTIONS),
    "arrangements": cases(ARRANGEMENTS),
    "losses": cases(LOSSES),
    "distributions": cases(DISTRIBUTIONS),
    "quantiles": cases(QUANTILES),
    "encodings": cases(ENCODINGS),
    "beta_and_one_hot": cases(BETA_AND_ONE_HOT),
    "layers": cases(LAYERS),
}
