"""bench/models/transformer.ir in PyTorch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers.torch_steps import Adam, Agent, Compile, Outputs, Step
from bench.workloads import Arrays

HEADS = 4
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


class Blocks(Agent):
    """The buffers that a model's blocks keep their caches in are named by `CACHES`."""

    CACHES = ("kc", "vc")

    def __init__(self, weights: Arrays, root: str) -> None:
        super().__init__(weights, "cpu")
        self.caches = {
            name: self.state.pop(name).detach()
            for name in list(self.state)
            if name.endswith(self.CACHES)
        }
        self.blocks = [
            name.removesuffix(".qkv.bias")
            for name in self.state
            if name.startswith(root) and name.endswith(".qkv.bias")
        ]

    def layer_norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.state[f"{name}.weight"], self.state[f"{name}.bias"]
        return functional.layer_norm(x, weight.shape, weight, bias)

    def attention(self, name: str, x: Tensor, attend: Attend) -> Tensor:
        parts = self.linear(f"{name}.qkv", x).unflatten(-1, (3, HEADS, -1))
        return attend(*parts.permute(2, 0, 3, 1, 4)).transpose(1, 2).flatten(2)

    def feed_forward(self, name: str, x: Tensor) -> Tensor:
        return self.linear(f"{name}.2", functional.gelu(self.linear(f"{name}.0", x)))

    def over_cache(self, name: str, position: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """`position` has one for each environment."""
        keys, values = (self.caches[f"{name}.{cache}"] for cache in self.CACHES)
        places = position[:, None, None, None].expand_as(k)
        keys.scatter_(2, places, k)
        values.scatter_(2, places, v)
        is_written = torch.arange(keys.shape[2]) <= position[:, None, None, None]
        return functional.scaled_dot_product_attention(q, keys, values, is_written)


class Transformer(Blocks):
    def __init__(self, weights: Arrays) -> None:
        super().__init__(weights, "net.")
        self.opt = Adam(self.params("net."), lr=1e-4, weight_decay=1e-2)
        self.places = self.state["net.pos.weight"]
        self.position = torch.zeros(1, dtype=torch.int64)

    def forward(self, obs: Tensor, places: Tensor, attend: Callable[[str], Attend]) -> Tensor:
        x = self.linear("net.emb", obs) + places
        for name in self.blocks:
            attended = self.attention(name, self.layer_norm(f"{name}.ln1", x), attend(name))
            x = x + self.linear(f"{name}.proj", attended)
            x = x + self.feed_forward(f"{name}.ff", self.layer_norm(f"{name}.ln2", x))
        return self.linear("net.head", x)

    def over_sequence(self, obs: Tensor) -> Tensor:
        causal = partial(functional.scaled_dot_product_attention, is_causal=True)
        return self.forward(obs, self.places[: obs.shape[1]], lambda _: causal)

    @torch.no_grad()
    def act(self, obs: Tensor) -> Outputs:
        position = self.position.clone()
        self.position.copy_((position + 1) % len(self.places))
        places = self.places[position]
        y = self.forward(obs[:, None], places, lambda x: partial(self.over_cache, x, position))
        return (y[:, 0],)

    @torch.no_grad()
    def fwd(self, obs: Tensor) -> Outputs:
        return (self.over_sequence(obs),)

    def update(self, obs: Tensor, action: Tensor) -> Outputs:
        loss = functional.mse_loss(self.over_sequence(obs), action)
        self.opt.minimize_clipped(loss, 0.25)
        return (loss.detach(),)


def make_step(weights: Arrays, entry: str, compile: Compile) -> Step:
    step: Step = compile(getattr(Transformer(weights), entry))
    return step
