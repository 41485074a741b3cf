"""Updates in plain PyTorch, through polc.jit and eagerly."""

import copy

import pytest
import torch
import torch.utils.checkpoint
from beside import beside_eager
from torch import nn, optim
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import polc


def mlp(n_in, n_out, activation=nn.Tanh):
    return nn.Sequential(nn.Linear(n_in, 16), activation(), nn.Linear(16, n_out))


def regression_batch(_):
    return torch.randn(8, 4), torch.randn(8, 2)


def descend(loss, opt):
    opt.zero_grad()
    loss.backward()
    opt.step()
    return loss.detach()


OPTIMIZERS = {
    "adam": lambda groups: optim.Adam(groups, lr=1e-2),
    "adam foreach": lambda groups: optim.Adam(groups, weight_decay=0.1, amsgrad=True, foreach=True),
    "adam tensor rate": lambda groups: optim.Adam(groups, lr=torch.tensor(1e-2)),
    "adamw": lambda groups: optim.AdamW(groups, lr=1e-2, weight_decay=0.5),
    "adamw fused": lambda groups: optim.AdamW(groups, lr=1e-2, amsgrad=True, fused=True),
    "rmsprop": lambda groups: optim.RMSprop(groups, momentum=0.9, centered=True, eps=1e-3),
    "rmsprop foreach": lambda groups: optim.RMSprop(groups, foreach=True, eps=1e-3),
    "sgd": lambda groups: optim.SGD(groups, lr=0.1, momentum=0.9, dampening=0.3),
    "sgd foreach": lambda groups: optim.SGD(groups, lr=0.1, weight_decay=0.1, foreach=True),
    "sgd fused": lambda groups: optim.SGD(groups, lr=0.1, momentum=0.9, nesterov=True, fused=True),
    "adagrad": lambda groups: optim.Adagrad(groups, lr_decay=0.1),
    "nadam": lambda groups: optim.NAdam(groups),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_with_groups_a_scheduler_and_clipping(name):
    def make():
        net = mlp(4, 2)
        groups = [{"params": net[0].parameters()}, {"params": net[2].parameters(), "lr": 3e-2}]
        opt = OPTIMIZERS[name](groups)
        scheduler = optim.lr_scheduler.ExponentialLR(opt, 0.8)

        def update(x, y):
            loss = functional.mse_loss(net(x), y)
            opt.zero_grad()
            loss.backward()
            norm = nn.utils.clip_grad_norm_(net.parameters(), 0.7)
            nn.utils.clip_grad_value_(net.parameters(), 0.2)
            opt.step()
            return {"loss": loss.item(), "norm": norm}

        def arguments(number):
            if number:
                scheduler.step()
            return regression_batch(number)

        return update, arguments, [net, opt]

    beside_eager(make)


def test_sac_with_twin_critics_under_vmap():
    def make():
        actor, skeleton = mlp(3, 4, nn.ReLU), mlp(5, 1, nn.ReLU).to("meta")
        critics, _ = torch.func.stack_module_state([mlp(5, 1, nn.ReLU) for _ in range(2)])
        targets = {name: weight.detach().clone() for name, weight in critics.items()}
        log_alpha = torch.zeros((), requires_grad=True)
        opts = [optim.Adam(each) for each in (critics.values(), actor.parameters(), [log_alpha])]

        def values(weights, obs, action):
            one = lambda member, x: torch.func.functional_call(skeleton, member, x)  # noqa: E731
            return torch.vmap(one, (0, None))(weights, torch.cat([obs, action], -1)).squeeze(-1)

        def sample(obs):
            loc, log_std = actor(obs).chunk(2, -1)
            normal = torch.distributions.Normal(loc, log_std.clamp(-5, 2).exp())
            action = (raw := normal.rsample()).tanh()
            return action, (normal.log_prob(raw) - torch.log(1 - action**2 + 1e-3)).sum(-1)

        def update(obs, action, reward, next_obs, done):
            alpha = log_alpha.exp().item()
            with torch.no_grad():
                next_action, logp = sample(next_obs)
                next_value = values(targets, next_obs, next_action).min(0).values - alpha * logp
                target = reward + 0.99 * ~done * next_value
            q_loss = descend((values(critics, obs, action) - target).square().mean(), opts[0])
            action, logp = sample(obs)
            loss = descend((alpha * logp - values(critics, obs, action).amin(0)).mean(), opts[1])
            descend(-(log_alpha.exp() * (logp.detach() - 2)).mean(), opts[2])
            for name, weight in critics.items():
                targets[name].data.copy_(0.1 * weight.data + 0.9 * targets[name].data)
            return q_loss, loss

        def arguments(_):
            obs, next_obs = torch.randn(2, 8, 3)
            return obs, torch.rand(8, 2), torch.randn(8), next_obs, torch.rand(8) < 0.3

        return update, arguments, [actor, critics, targets, log_alpha, opts]

    beside_eager(make, draws=True)


def supervised(make_net, loss_of, batch=regression_batch, **options):
    def make():
        net = make_net()
        opt = optim.SGD(net.parameters(), lr=0.05, momentum=0.5)
        return lambda *arguments: descend(loss_of(net, *arguments), opt), batch, [net, opt]

    return beside_eager(make, **options)


def test_a_gradient_penalty():
    def loss(net, x, y):
        x.requires_grad_()
        (slope,) = torch.autograd.grad(net(x).sum(), x, create_graph=True)
        return (net(x) - y).abs().mean() + (slope.norm(dim=1) - 1).square().mean()

    supervised(lambda: mlp(4, 2, nn.ELU), loss)


def test_a_straight_through_estimator_and_a_hook():
    class Round(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

        @staticmethod
        def backward(ctx, gradient):
            return -gradient

    def loss(net, x, y):
        h = 3 * net(x)
        h.register_hook(lambda gradient: 0.5 * gradient)
        hard = functional.one_hot(h.argmax(-1), 2) + h.softmax(-1) - h.softmax(-1).detach()
        return ((Round.apply(h) + hard) * y).mean()

    supervised(lambda: mlp(4, 2), loss)


@pytest.mark.parametrize("length", [5, 130])
def test_attention(length):
    attend = functional.scaled_dot_product_attention

    def loss(net, x, y):
        h = net(x)
        causal = attend(h, h, h, is_causal=True)
        biased = attend(x, x, x, attn_mask=h[:, None, :, 0], scale=0.3)
        total = ((causal - y) ** 2).mean() + biased.mean()
        if length > 5:
            return total
        return total + torch.autograd.grad(total, h, create_graph=True)[0].square().sum()

    def batch(_):
        return torch.randn(2, length, 4), torch.randn(2, length, 2)

    with sdpa_kernel(SDPBackend.MATH):  # Eager's other kernels have no second derivative.
        supervised(lambda: mlp(4, 2), loss, batch, steps=3)


def test_layers_of_many_kinds():
    def net():
        return nn.Sequential(
            nn.Conv2d(2, 4, 3, stride=2, padding=1),
            nn.BatchNorm2d(4),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2, 1),
            nn.ConvTranspose2d(4, 4, 2),
            nn.GroupNorm(2, 4),
            nn.AvgPool2d(2),
            nn.Flatten(2),
            nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, activation="gelu", batch_first=True),
            nn.AdaptiveAvgPool1d(2),
            nn.Flatten(),
            nn.SiLU(),
            nn.Linear(8, 3),
        )

    def loss(net, x, y):
        return functional.cross_entropy(net(x / 255), y, label_smoothing=0.1)

    def batch(_):
        return torch.randint(256, (5, 2, 8, 8), dtype=torch.uint8), torch.randint(3, (5,))

    supervised(net, loss, batch, steps=4)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(4, 6, num_layers=2, batch_first=True),
        lambda: nn.LSTM(4, 6, bias=False, proj_size=3, bidirectional=True),
        lambda: nn.GRU(4, 6, bidirectional=True),
        lambda: nn.RNN(4, 6),
    ],
)
def test_recurrent_layers_become_scans(layer):
    def loss(net, x):
        y, last = net(x)
        return y.square().mean() + last[-1].sin().mean()

    jitted = supervised(layer, loss, lambda _: (torch.randn(30, 30, 4),), steps=4)
    assert "scan(" in jitted.source
    assert jitted.source.count("tanh(") <= 4


def test_cells_in_a_python_loop():
    def loss(cells, x, y):
        state = None
        for _ in range(5):
            state = cells[0](x, state)
            x = cells[1](state[0], x)
        return (x[:, :2] - y).square().mean()

    supervised(lambda: nn.ModuleList([nn.LSTMCell(4, 6), nn.GRUCell(6, 4, bias=False)]), loss)


def test_torch_cond_becomes_an_if():
    def loss(net, x, y):
        h = net[0](x)
        sides = lambda h: net[2](h.tanh()), lambda h: (-h[:, :2].abs() * y[0, 0]).sqrt()
        return (torch.cond(y[0, 0] > 0, *sides, (h,)) - y).square().mean()

    def by_python(net, x, y):
        h = net[0](x)
        chosen = net[2](h.tanh()) if y[0, 0] > 0 else (-h[:, :2].abs() * y[0, 0]).sqrt()
        return (chosen - y).square().mean()

    net = mlp(4, 2)
    twin = copy.deepcopy(net)

    def gradients(loss_of, net, *batch):
        value = loss_of(net, *batch)
        return value.detach(), torch.autograd.grad(
            value, [*net.parameters()], materialize_grads=True
        )

    jitted = polc.jit(gradients)
    for number in range(6):
        x, y = regression_batch(number)
        y[0, 0] = (-1) ** number
        torch.testing.assert_close(jitted(loss, net, x, y), gradients(by_python, twin, x, y))
    assert "  if " in jitted.source
    assert jitted._recorded == 1


def test_other_habits_of_updates():
    def make():
        net, target = mlp(4, 2), mlp(4, 2)
        opt, memory, cursor = (
            optim.SGD(net.parameters(), lr=0.1),
            torch.zeros(16, 4),
            torch.tensor(0),
        )

        def update(x, y, rate):
            for group in opt.param_groups:
                group["lr"] = 0.1 * rate
            memory[(cursor + torch.arange(8)) % 16] = x
            cursor.add_(5)
            net[2].requires_grad_(False)
            h = net[2](torch.utils.checkpoint.checkpoint(net[:2], memory[::2], use_reentrant=False))
            net[2].requires_grad_(True)
            error = (h - y + target(x).detach()).abs()
            error[y > 1] = 0.0
            loss = descend(error.mean() * torch.tensor(rate), opt)
            mixed = {k: 0.5 * (v + target.state_dict()[k]) for k, v in net.state_dict().items()}
            target.load_state_dict(mixed)
            return loss

        return update, lambda n: (*regression_batch(n), 1 - n / 10), [net, target, memory, cursor]

    beside_eager(make, steps=4, programs=2)
