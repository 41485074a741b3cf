"""bench/models/whole_run.ir in JAX, laid out as PureJaxRL does it: scans within one jitted call,
environments under `vmap`, and Optax. It does without Flax and gymnax, as the GPU bundle must.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from bench.peers.jax_steps import Params, mlp, pick

ENVS, T, EPOCHS, MINIBATCHES, H = 4, 128, 4, 4, 64
LR, GAMMA, LAMBDA, CLIP = 2.5e-4, 0.99, 0.95, 0.2


class Cart(NamedTuple):
    obs: Array
    time: Array


class Rows(NamedTuple):
    obs: Array
    action: Array
    logp: Array
    value: Array
    advantage: Array
    target: Array


def reset(key: Array) -> Cart:
    return Cart(jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05), jnp.int32(0))


def step(key: Array, cart: Cart, action: Array) -> tuple[Cart, Array, Array]:
    """Gives the next state, whether the episode ended, and if so its return."""
    _, speed, angle, spin = cart.obs
    sine, cosine = jnp.sin(angle), jnp.cos(angle)
    thrust = (jnp.where(action == 1, 10.0, -10.0) + 0.05 * spin**2 * sine) / 1.1
    spin_rate = (9.8 * sine - cosine * thrust) / (0.5 * (4 / 3 - 0.1 * cosine**2 / 1.1))
    rates = jnp.stack([speed, thrust - 0.05 * spin_rate * cosine / 1.1, spin, spin_rate])
    moved = Cart(cart.obs + 0.02 * rates, cart.time + 1)
    done = (abs(moved.obs[0]) > 2.4) | (abs(moved.obs[2]) > math.radians(12)) | (moved.time >= 500)
    after = jax.tree.map(lambda new, old: jnp.where(done, new, old), reset(key), moved)
    return after, done, jnp.where(done, moved.time, 0)


def initial_params(key: Array) -> Params:
    params = {}
    for net, outputs, last_gain in (("actor", 2, 0.01), ("critic", 1, 1.0)):
        for i, shape, gain in (
            (0, (4, H), 2**0.5),
            (2, (H, H), 2**0.5),
            (4, (H, outputs), last_gain),
        ):
            key, own = jax.random.split(key)
            params[f"{net}.{i}.weight"] = jax.nn.initializers.orthogonal(gain)(own, shape)
            params[f"{net}.{i}.bias"] = jnp.zeros(shape[1])
    return params


def forward(params: Params, obs: Array) -> tuple[Array, Array]:
    logits = jax.nn.log_softmax(mlp(params, "actor", obs, jnp.tanh))
    return logits, mlp(params, "critic", obs, jnp.tanh)[:, 0]


def loss(params: Params, rows: Rows) -> Array:
    logits, value = forward(params, rows.obs)
    advantage = (rows.advantage - rows.advantage.mean()) / rows.advantage.std(ddof=1).clip(1e-6)
    ratio = jnp.exp(pick(logits, rows.action) - rows.logp)
    gain = jnp.minimum(ratio * advantage, ratio.clip(1 - CLIP, 1 + CLIP) * advantage)
    clipped = rows.value + (value - rows.value).clip(-CLIP, CLIP)
    error = jnp.maximum((value - rows.target) ** 2, (clipped - rows.target) ** 2)
    entropy = -(jnp.exp(logits) * logits).sum(1)
    return -gain.mean() + 0.25 * error.mean() - 0.01 * entropy.mean()


def collect(params: Params, carts: Cart, key: Array) -> tuple[Cart, Rows, Array, Array]:
    def act(carts: Cart, key: Array) -> tuple[Cart, tuple[Array, ...]]:
        keys = jax.random.split(key, ENVS + 1)
        logits, value = forward(params, carts.obs)
        action = jax.random.categorical(keys[0], logits)
        after, done, episode_return = jax.vmap(step)(keys[1:], carts, action)
        return after, (carts.obs, action, pick(logits, action), value, done, episode_return)

    def look_back(later: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[Any, Array]:
        (advantage, next_value), (value, done) = later, now
        advantage = 1 + GAMMA * ~done * (next_value + LAMBDA * advantage) - value
        return (advantage, value), advantage

    carts, history = jax.lax.scan(act, carts, jax.random.split(key, T))
    obs, action, logp, value, done, returns = history
    last = jnp.zeros(ENVS), forward(params, carts.obs)[1]
    _, advantage = jax.lax.scan(look_back, last, (value, done), reverse=True, unroll=16)
    columns = obs, action, logp, value, advantage, advantage + value
    rows = Rows(*(column.reshape(T * ENVS, *column.shape[2:]) for column in columns))
    return carts, rows, returns.sum(), done.sum()


def make_train(total_steps: int) -> Callable[[Params, Array], tuple[Params, tuple[Array, ...]]]:
    """From params and a key to the trained params, and each update's returns, episodes and loss."""
    updates = total_steps // (T * ENVS)
    adam = optax.adam(lambda count: LR * (1 - count // (EPOCHS * MINIBATCHES) / updates), eps=1e-5)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), adam)

    def learn(learner: Any, rows: Rows) -> tuple[Any, Array]:
        params, moments = learner
        value, grads = jax.value_and_grad(loss)(params, rows)
        changes, moments = optimizer.update(grads, moments)
        return (optax.apply_updates(params, changes), moments), value

    def update(carry: Any, key: Array) -> tuple[Any, tuple[Array, ...]]:
        def epoch(learner: Any, key: Array) -> tuple[Any, Array]:
            order = jax.random.permutation(key, T * ENVS).reshape(MINIBATCHES, -1)
            return jax.lax.scan(learn, learner, Rows(*(column[order] for column in rows)))

        (learner, carts), keys = carry, jax.random.split(key, EPOCHS + 1)
        carts, rows, returns, episodes = collect(learner[0], carts, keys[0])
        learner, losses = jax.lax.scan(epoch, learner, keys[1:])
        return (learner, carts), (returns, episodes, losses.mean())

    def train(params: Params, key: Array) -> tuple[Params, tuple[Array, ...]]:
        keys = jax.random.split(key, ENVS + updates)
        start = (params, optimizer.init(params)), jax.vmap(reset)(keys[:ENVS])
        ((params, _), _), curves = jax.lax.scan(update, start, keys[ENVS:])
        return params, curves

    return train


def compile_run(total_steps: int, seeds: int) -> Callable[[], tuple[Array, ...]]:
    """Compiles and initialises. The result trains, and waits. One seed goes without a `vmap`."""
    start, train, key = initial_params, make_train(total_steps), jax.random.key(0)
    if seeds > 1:
        start, train, key = jax.vmap(start), jax.vmap(train), jax.random.split(key, seeds)
    params = jax.block_until_ready(jax.jit(start)(key))
    compiled = jax.jit(train).lower(params, key).compile()
    return lambda: tuple(jax.block_until_ready(compiled(params, key))[1])
