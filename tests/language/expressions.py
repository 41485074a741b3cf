"""Expressions that mean the same in the language and in PyTorch. A pair spells the second one
in Python, where the text differs."""

ELEMENTWISE = """
exp(x); expm1(x); log(p); log1p(p); log2(p); log10(p); sqrt(p); rsqrt(p); reciprocal(p); abs(x)
sin(x); cos(x); tan(x / 4); tanh(x); atanh(x / 4); sigmoid(x); logsigmoid(30 * x); erf(x)
floor(3 * x); ceil(3 * x); trunc(3 * x); round(k * 2.5); sign(k); square(x); pow(p, y)
relu(k); leaky_relu(k); leaky_relu(x, 0.2); elu(k); elu(100 * x, alpha=2.0); selu(x); gelu(x)
gelu(x, approximate='tanh'); silu(x); mish(x); softsign(x); hardtanh(k); relu6(6 * k)
softplus(100 * x); softplus(x, beta=2.0, threshold=1.0); clamp(k, -1.0, 1.0); clamp(x, min=0.1)
clamp(k, max=-k); clamp(x, 1.0, -1.0); clip(i, 1, 2); clamp_min(k, 0.0); clamp_max(k, 1.0)
minimum(k, -k); maximum(k, 2 * k); maximum(i, j); where(m, x, y); where(m, 1.0, v); where(m, 1, 0)
lerp(x, y, 0.3); lerp(x, y, 0.9); lerp(x, y, p); logaddexp(x, y); masked_fill(x, m, 2.0)
detach(x) * x; clone(x); x.contiguous(); x.long(); i.float(); x.bool(); abs(i - 2); relu(i - 2)
"""

OPERATORS = """
x + v; x - 1; 2 - x; x * y; x / p; 1 / p; -x; +x; detach(x) // 0.5; x % 0.5; x % -0.75
-x ** 2; 2 ** -x
x ** 2; x ** 3; p ** 0.5; p ** -1; p ** -0.5; p ** 1.7; x ** 0; x ** 1; k ** 5; i ** 3; i ** 0
i / 2; (i - 2) // 2; (i - 2) % 3; (i - 2) // (j + 1); i % -2; i * 0.5; i + x; -i; ~i; i << 3
(i - 2) >> 1; i & j; i | 4; i ^ j; m & (x > 0); m | (x > 0); m ^ (x > 0); ~m; m * x; m + m; m + 1
k == 0; k != 0; k < 1; k <= 1; k > 0; k >= 0; i == j; i < 1.5; m == (x > 0); u + u; u * 2; u / 255
u > 200; u + i; x[:, :1] * y[:1]; x[None] + v; x.sum() + v; x @ y.T; v @ y.T; x @ v; v @ v
z @ y.T; x @ z.mT; z @ z.mT; z[:, None] @ z.mT[None]; v @ z.mT; matmul(x.T, y); dot(v, v)
outer(v, x[:, 0]); x[:, :1] - v; z[..., None] * arange(5); where(m[:, :1], v, 0.0)
"""

SPECIAL_VALUES = """
isnan(s); isinf(s); isfinite(s); nan_to_num(s, 1.0, 2.0, 3.0); relu(s); leaky_relu(s); elu(s)
softplus(s); sigmoid(s); tanh(s); clamp(s, -1.0, 1.0); clamp(x, min=s); maximum(s, x); minimum(x, s)
amax(s, 1); amin(s, 1); argmax(s, 1); argmin(s, 1); logsumexp(s, 1); softmax(s, 1); cumsum(s, 1)
log_softmax(s, 1); logaddexp(s, s); s != s; s >= 0; argsort(s, dim=1); logsumexp(s[:, 1:2], 1)
searchsorted(arange(3.0), s); var(x[:1], 0); s.bool()
"""

REDUCTIONS = """
sum(z); sum(z, 1); sum(z, dim=[0, -1], keepdim=True); sum(m); sum(u, 0); sum(i, -1); mean(z)
mean(z, dim=(1, 2)); mean(x, 0, True); var(z); var(z, 1); var(z, dim=-1, correction=0)
var(x, 1, unbiased=False, keepdim=True); std(z); std(z, dim=[0, 2]); std(x * 0, 1); amax(k, 1)
amin(z, dim=[0, 1]); amax(z); amax(i, 0); amax(m, 1); argmax(k, 1); argmax(z); argmin(k, dim=0)
argmax(i, dim=-1, keepdim=True); max(x); min(x, y); max(k, dim=1)[0]; min(k, dim=0)[1]; any(m, 0)
all(m); prod(x, 1); prod(p); norm(x); norm(z, 1, 2); norm(x * 0); normalize(x); logsumexp(z, [0, 2])
logsumexp(100 * x, 1, keepdim=True); softmax(z, 1); softmax(100 * x, -1); log_softmax(100 * z, -1)
cumsum(z, 1); cumsum(flatten(z), 0); cumsum(m, -1); cumsum(i, 0); cumprod(p, 1); x.sum(axis=0)
"""

SHAPES = """
reshape(z, [4, -1]); z.view(-1, 2); flatten(z); flatten(z, 1); flatten(z, 0, 1); flatten(x.sum())
unflatten(z, -1, [2, -1]); squeeze(z[:1, :, :1]); squeeze(z[:1, :1], 1); squeeze(z, 0); t(x); z.mT
unsqueeze(x, -1); unsqueeze(x, 1); transpose(z, 0, -1); permute(z, [2, 0, 1]); movedim(z, 0, 2)
v.expand(3, -1); x[:, :1].expand([2, 3, 5]); v.expand_as(z); broadcast_to(v, [2, 4]); cat([x, y])
cat([x, i, y[:, :1]], dim=-1); stack([x, y]); stack([x, y, p], -1); chunk(z, 2, dim=-1)[1]
chunk(x, 2)[1]; split(x, [1, 3], 1)[1]; split(x, 3, dim=1)[1]; unbind(z, 1)[2]; narrow(z, 2, -3, 2)
flip(z, [0, 2]); roll(x, 1, 1); x.repeat(2, 1, 3); repeat_interleave(x, 2, 1); tril(x); triu(x, 1)
tril(x.repeat(1, 9), -1); triu(x.repeat(9, 1), -2); triu(x.repeat(9, 1), 9)
pad(x, [1, 2, 0, 1], value=3.0); z.unfold(2, 2, 1); zeros([2, 3]); ones(2, 3); full([2], 7); eye(3)
zeros_like(i); ones_like(x); full_like(x, 2); arange(4); arange(2, 11, 3); arange(1, 0, -0.25)
arange(3.0); linspace(-1, 1, 5); linspace(2, 3, 1); tensor([[1, 2], [3, 4]]); tensor([1, 2.5])
x * x.size(1) * x.shape[0] * x.ndim * x.dim() * len(z) * numel(v)
"""

INDEXING = """
z[1]; z[-1, 0]; z[..., 0]; z[:, 1:]; z[:, None]; z[None, ..., None, 1]; z[:, :-1, ::2]; z[:, 1:99]
x[j]; z[:, j]; z[..., i]; x[j[0, 0]]; x[[2, 0, -1]]; x[arange(3), i[:, 0]]; z[:, j, i]; z[1, j[0]]
z[j[0] % 2, :, i[0]]; x[j[:, :1], i[:1]]; gather(x, 1, i); gather(x, 0, j[:2, :3]); gather(i, -1, i)
index_select(z, 1, j[0]); one_hot(i, 5); scatter_add(x, 1, i, y); scatter_add(i, 0, j, i)
searchsorted(arange(-2.0, 3.0), k); searchsorted(arange(-2.0, 3.0), k, right=True)
scatter_add(z, 1, j[None, :2, :3], y[None, :2, :3])
searchsorted(cumsum(p, 1), 2 * p); bucketize(x, linspace(-1, 1, 8)); sort(flatten(z))[0]
sort(z, dim=1, descending=True)[1]; topk(x, 2)[0]; topk(x, 1, dim=0, largest=False)[1]
max_pool2d(z[None], 2); max_pool2d(z, [2, 3], 1, padding=1); avg_pool2d(z, 2, stride=1, padding=1)
"""

LOSSES = """
mse_loss(x, y); mse_loss(x, y, reduction='sum'); l1_loss(x, y); smooth_l1_loss(x, y)
smooth_l1_loss(x, y, beta=0.5, reduction='none'); huber_loss(x, y, delta=0.7)
cross_entropy(x, i[:, 0]); cross_entropy(x, softmax(y, 1)); dropout(x, 0.5, training=False)
binary_cross_entropy_with_logits(10 * x, sigmoid(y))
"""

NORMAL = "Independent(Normal(x, p), 1)"
RESPELT = [
    ("x[:, ::-1]", "flip(x, [1])"),
    ("x * [1, 2, 3, 4]", "x * arange(1, 5)"),
    ("tensor([x[0, 0], 2.0])", "stack([x[0, 0], tensor(2.0)])"),
    ("u8(i * 100) + u8(true)", "(i * 100).byte() + 1"),
    ("int(x) + i64(m)", "x.long() + m"),
    ("identity(f32(u))", "u.float()"),
    ("(x > 0) and not m", "(x > 0) & ~m"),
    ("x + rank_mean(y) + rank_sum(y) * rank_count()", "x + 2 * y"),
    ("argsort(k, descending=true)", "argsort(k, descending=True, stable=True)"),
    ("mse_loss(x, y, mask=m)", "mse_loss(x[m], y[m])"),
    ("smooth_l1_loss(x, y, mask=m)", "smooth_l1_loss(x[m], y[m])"),
    ("mse_loss(x, y, mask=m & ~m)", "x.sum() * 0"),
    ("mse_loss(x, 1.0, mask=m[:, :1])", "((x[m[:, 0]] - 1) ** 2).mean()"),
    ("sum([x, y, v])", "x + y + v"),
    ("masked_mean(x, m)", "x[m].mean()"),
    ("cross_entropy(x, i[:, 0], mask=m[:, 0])", "cross_entropy(x[m[:, 0]], i[m[:, 0], 0])"),
    ("clip_loss(x, y, k)", "clipped_objective(exp(x - detach(y)), detach(k))"),
    ("td0(x, y, m, 0.9)", "detach(x + 0.9 * y * ~m)"),
    ("standardize(x)", "detach((x - x.mean()) / x.std())"),
    ("standardize(x, mask=m)", "detach((x - x[m].mean()) / x[m].std() * m)"),
    ("log_prob(normal(x, p), y)", f"{NORMAL}.log_prob(y)"),
    ("normal(x, p).log_prob(z)", f"{NORMAL}.log_prob(z)"),
    ("entropy(normal(x, p[0]))", "Normal(x, p[0]).entropy().sum(-1)"),
    ("mode(normal(v, p))", "v.expand(3, 4)"),
    ("rsample(normal(x, p), noise=y)[0]", "x + p * y"),
    ("rsample(normal(x, p), noise=y)[1]", f"{NORMAL}.log_prob(x + p * y)"),
    ("sample(normal(x, p), noise=y)[0]", "detach(x + p * y)"),
    ("sample(normal(x, p), noise=y)[1]", f"{NORMAL}.log_prob(detach(x + p * y))"),
    (
        "kl_divergence(normal(x, p), normal(y, 2))",
        f"kl_divergence({NORMAL}, Independent(Normal(y, 2), 1))",
    ),
    ("mode(tanh_normal(x, p, 0, 4))", "2 + 2 * tanh(x)"),
    ("log_prob(tanh_normal(x, p, -4, 5), y)", "squashed(x, p, -4, 5).log_prob(y)"),
    ("rsample(tanh_normal(x, p, -1, 3), noise=y)[0]", "1 + 2 * tanh(x + p * y)"),
    (
        "rsample(tanh_normal(x, p), noise=y)[1]",
        "squashed(x, p, -1, 1).log_prob(tanh(x + p * y))",
    ),
    (
        "sample(tanh_normal(x, p), noise=y)[1]",
        "squashed(x, p, -1, 1).log_prob(detach(tanh(x + p * y)))",
    ),
    ("log_prob(categorical(z), i[:, 0])", "Categorical(logits=z).log_prob(i[:, 0])"),
    ("entropy(categorical(z))", "Categorical(logits=z).entropy()"),
    ("categorical(x, mask=m).probs", "softmax(where(m, x, -inf), -1)"),
    ("mode(categorical(x, mask=m))", "argmax(where(m, x, -inf), -1)"),
    (
        "kl_divergence(categorical(x), categorical(y))",
        "kl_divergence(Categorical(logits=x), Categorical(logits=y))",
    ),
    ("x * pi + nan_to_num(nan) + minimum(x, inf)", "x * pi + x"),
]


def _same(text):
    return [(item.strip(),) * 2 for line in text.strip().splitlines() for item in line.split(";")]


GROUPS = {
    "elementwise": _same(ELEMENTWISE),
    "operators": _same(OPERATORS),
    "special_values": _same(SPECIAL_VALUES),
    "reductions": _same(REDUCTIONS),
    "shapes": _same(SHAPES),
    "indexing": _same(INDEXING),
    "losses_and_distributions": _same(LOSSES) + RESPELT,
}
