"""from_torch keeps every way to change or stop a gradient, or refuses it with its line."""

import math

import pytest
import torch
from importing import assert_close, assert_refused, assert_same_gradients, extended
from torch import nn
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import polc

X = torch.tensor([[1.0, -0.3, 2.6], [0.4, -1.7, 0.0]])


def function_of(forward, backward):
    """Its backward gets the gradient, the input and the output."""

    class Custom(Function):
        @staticmethod
        def forward(ctx, x):
            y = forward(x)
            ctx.save_for_backward(x, y)
            return y

        @staticmethod
        def backward(ctx, gradient):
            return backward(gradient, *ctx.saved_tensors)

    return Custom.apply


class Reverse(Function):
    @staticmethod
    def forward(x, strength):
        return x.view_as(x)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.strength = inputs[1]

    @staticmethod
    @once_differentiable
    def backward(ctx, gradient):
        return gradient.neg() * ctx.strength, None


class Several(Function):
    @staticmethod
    def forward(ctx, x, row):
        sign = x.sign()
        ctx.mark_non_differentiable(sign)
        return x * row, x + row, sign

    @staticmethod
    def backward(ctx, of_product, of_sum, _):
        return 3 * of_product + of_sum, of_product / 2 - of_sum


def zeroed_outside(gradient, x, _):
    gradient = gradient.clone()
    gradient[x.abs() > 1] = 0
    return gradient


def hooked(x, *hooks):
    y = x * 1
    earlier = y.sin()
    for hook in hooks if y.requires_grad else ():
        y.register_hook(hook)
    return earlier + y * y


def custom_rules(x):
    product, total, sign = Several.apply(x, x[0].cos())
    return {
        "straight": function_of(torch.round, lambda g, x, y: g)(x),
        "unmoved": function_of(lambda x: x, lambda g, x, y: -g)(x),
        "clipped": function_of(torch.sign, zeroed_outside)(x),
        "masked": function_of(torch.sign, lambda g, x, y: g.masked_fill(x < 0, 0) / 4)(x),
        "chosen": function_of(torch.floor, lambda g, x, y: torch.where(y > 0, g, 0.1 * g))(x),
        "blocked": x + function_of(torch.exp, lambda g, x, y: None)(x),
        "reversed": Reverse.apply(x, 0.3),
        "several": product * total + sign,
        "halved": hooked(x, lambda g: g / 2),
        "twice": hooked(x, lambda g: g * 3, lambda g: None, lambda g: -g),
        "checkpoint": checkpoint(torch.tanh, x * 2, use_reentrant=False),
        "unreached": x * function_of(torch.exp, lambda g, x, y: g.clamp(-1, 1))(x).detach(),
    }


def test_custom_functions_and_hooks():
    assert_same_gradients(custom_rules, X)


def test_a_custom_rule_has_its_own_derivative():
    imported = polc.from_torch(function_of(torch.exp, lambda g, x, y: g * y * 2), X)
    entry = "entry f(x: f32[2, 3]) {\n y = grad(sum(grad(sum(net(x)), x)), x)\n return y\n}"
    assert_close(extended(imported, entry).f(X).y, 4 * X.exp())


def clipping_hook(x):
    y = x * 2
    y.register_hook(lambda gradient: gradient.clamp(-1, 1))
    return y


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (clipping_hook, "y.register_hook("),
        (lambda x: function_of(torch.exp, lambda g, x, y: g * g)(x), "g * g"),
        (lambda x: function_of(torch.exp, lambda g, x, y: g + 1)(x), "g + 1"),
        (lambda x: function_of(torch.exp, lambda g, x, y: g.flip(0))(x), "g.flip"),
        (lambda x: function_of(torch.exp, lambda g, x, y: g / g.norm())(x), "g.norm"),
        (lambda x: function_of(torch.sum, lambda g, x, y: g * x)(x), "torch.sum"),
        (lambda x: function_of(torch.exp, lambda g, x, y: g.numpy())(x), "g.numpy"),
    ],
)
def test_a_rule_that_is_not_a_scaling_is_refused(function, line):
    assert_refused(function, X, "a gradient rule that", line)


def test_a_module_hook_is_refused():
    module = nn.Linear(3, 1)
    module.register_full_backward_hook(lambda module, inputs, outputs: None)
    assert_refused(module, X, "backward hook", "register_full_backward_hook")


def test_the_gradients_of_params():
    class Critic(nn.Module):
        def __init__(self):
            super().__init__()
            self.hooked, self.held, self.clamped = (nn.Linear(3, 3, bias=False) for _ in range(3))
            self.hooked.weight.register_hook(lambda gradient: gradient / 4)

        def forward(self, x):
            self.clamped.weight.data.clamp_(-0.2, 0.2)
            self.held.requires_grad_(False)
            y = self.held(checkpoint(self.clamped, self.hooked(x), use_reentrant=True))
            self.held.requires_grad_(True)
            return y + self.held(x)

    module = Critic()
    entry = """
    optimizer opt = sgd(net, lr=1.0)
    entry update(x: f32[2, 3]) { minimize(sum(net(x)), opt) }"""
    model = extended(polc.from_torch(module, X), entry)
    model.update(X)
    module(X).sum().backward()
    torch.optim.SGD(module.parameters(), lr=1.0).step()
    for name, actual in model.state_dict("net").items():
        assert_close(actual, module.state_dict()[name], name)


def written_after_detach(x):
    y = (x * 1).detach()
    y += 1
    return y * x


def written_under(mode, write):
    def function(x):
        y = x * 1
        with mode():
            write(y)
            z = y * 2
            z += 1
        return y * x + z.clone() * x

    return function


def shared_storage(x):
    y = x * 1
    alias, row = y.detach(), y[0].detach()
    row.mul_(3)
    y[1] += x[0]
    alias[:, 0] += x[:, 1]
    return y * x + alias * x.cos() + row


def through_data(x):
    y, z = x * 1, x * 2
    y.data.clamp_(-1, 1)
    z.data = z.data.round()
    return y * x + z * z + x.data * x


def nested_modes(x):
    with torch.no_grad():
        same, stopped = x.float(), x.T.T
        with torch.enable_grad():
            kept = x.exp()
    return same * x + stopped * x + kept * x + (x * 2).detach_().sin_() * x


def test_writes_to_tensors_without_gradient():
    functions = [written_after_detach, shared_storage, through_data, nested_modes]
    functions += [
        written_under(mode, write)
        for mode in (torch.no_grad, torch.inference_mode)
        for write in (lambda y: y.clamp_(-1, 1), lambda y: y[0].zero_(), nn.ReLU(inplace=True))
    ]
    assert_same_gradients(lambda x: [function(x) for function in functions], X)


def test_attention_with_a_query_that_has_no_keys():
    layer = nn.MultiheadAttention(4, 2, batch_first=True)
    allowed = torch.tensor([[False] * 3, [True, False, True], [True] * 3])

    def attend(x):
        heads, bias = x.view(2, 3, 2, 2).transpose(1, 2), torch.where(allowed, 0, -math.inf)
        return (
            F.scaled_dot_product_attention(x, x, x, allowed),
            F.scaled_dot_product_attention(heads, heads, heads, bias),
            layer(x, x, x, attn_mask=~allowed, need_weights=False)[0],
        )

    assert_same_gradients(attend, torch.randn(2, 3, 4))


def test_the_first_of_tied_maxima_gets_the_gradient():
    def pools(x):
        return (
            F.max_pool1d(x[0], 2),
            *F.max_pool1d(x[0], 3, 2, 1, return_indices=True),
            F.max_pool2d(x, 2, ceil_mode=True),
            *F.max_pool2d(x, 2, 1, 1, dilation=2, return_indices=True),
            F.max_pool3d(x, 2),
            F.adaptive_max_pool1d(x[0], 3),
            *F.adaptive_max_pool2d(x, (2, 3), return_indices=True),
            F.adaptive_max_pool3d(x, (1, 2, 7)),
        )

    x = torch.randint(2, (2, 2, 5, 7), generator=torch.Generator().manual_seed(0)).float()
    assert_same_gradients(pools, x.where(x > 0, -math.inf).where(torch.arange(7) < 4, x))
