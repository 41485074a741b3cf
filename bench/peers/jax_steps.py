"""The benchmark's entries in JAX: pure functions of a state and a batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from bench.workloads import BATCH_COUNT, Workload

Params = dict[str, Array]
State = dict[str, Any]  # "params" and whatever else the step changes.
Result = tuple[State, tuple[Array, ...]]
Activation = Callable[[Array], Array]

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
GAMMA = 0.99
TAU = 0.005

DQN_ADAM = optax.adam(2.5e-4)
SAC_ADAM = optax.adam(3e-4)
PPO_ADAM = optax.adam(3e-4, eps=1e-5)
LSTM_ADAM = optax.adam(2.5e-4, eps=1e-5)
CELL_ADAM = optax.adam(1e-4)


def is_matrix(name: str) -> bool:
    """Whether the param is stored transposed, as [inputs, outputs], which XLA prefers."""
    return "weight" in name


def linear(params: Params, name: str, x: Array) -> Array:
    weight, bias = params[f"{name}.weight"], params[f"{name}.bias"]
    return x @ weight + (bias if weight.ndim == 2 else bias[:, None])


def mlp(params: Params, name: str, x: Array, activation: Activation) -> Array:
    x = activation(linear(params, f"{name}.0", x))
    x = activation(linear(params, f"{name}.2", x))
    return linear(params, f"{name}.4", x)


def select(params: Params, prefix: str) -> Params:
    return {name: value for name, value in params.items() if name.startswith(prefix)}


def pick(values: Array, index: Array) -> Array:
    return jnp.take_along_axis(values, index[..., None], -1)[..., 0]


def descend(state: State, adam: Any, prefix: str, grads: Params) -> State:
    updates, moments = adam.update(grads, state["moments"][prefix])
    stepped = optax.apply_updates(select(state["params"], prefix), updates)
    return state | {
        "params": state["params"] | stepped,
        "moments": state["moments"] | {prefix: moments},
    }


def gradient(
    loss: Callable[[Params], tuple[Array, Any]], params: Params, prefix: str
) -> tuple[Array, Any, Params]:
    """The loss, what it returns beside itself, and its gradient for the params under `prefix`."""
    differentiate = jax.value_and_grad(lambda part: loss(params | part), has_aux=True)
    (value, extra), grads = differentiate(select(params, prefix))
    return value, extra, grads


def soft_update(state: State) -> State:
    params = state["params"]
    moved = {
        name: value + TAU * (params[name.replace("q_target", "q")] - value)
        for name, value in select(params, "q_target").items()
    }
    return state | {"params": params | moved}


def dqn_update(
    state: State, obs: Array, action: Array, reward: Array, next_obs: Array, terminated: Array
) -> Result:
    next_value = mlp(state["params"], "q_target", next_obs, jax.nn.relu).max(-1)
    target = reward + GAMMA * next_value * ~terminated

    def q_loss(params: Params) -> tuple[Array, None]:
        return jnp.mean((pick(mlp(params, "q", obs, jax.nn.relu), action) - target) ** 2), None

    loss, _, grads = gradient(q_loss, state["params"], "q.")
    return soft_update(descend(state, DQN_ADAM, "q.", grads)), (loss,)


def sac_sample(
    params: Params, obs: Array, key: Array, activation: Activation
) -> tuple[Array, Array]:
    # XLA runs one tall matmul faster than a batch of short ones.
    head = mlp(params, "actor", obs.reshape(-1, obs.shape[-1]), activation)
    loc, log_std = jnp.split(head.reshape(*obs.shape[:-1], -1), 2, -1)
    log_std = log_std.clip(-5.0, 2.0)
    noise = jax.random.normal(key, loc.shape)
    raw = loc + jnp.exp(log_std) * noise
    log_jacobian = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))
    logp = -0.5 * noise**2 - log_std - HALF_LOG_2PI - log_jacobian
    return jnp.tanh(raw), logp.reshape(len(obs), -1).sum(1)


def sac_act(params: Params, key: Array, obs: Array) -> tuple[Array, tuple[Array]]:
    key, draw = jax.random.split(key)
    return key, (sac_sample(params, obs, draw, jax.nn.relu)[0],)


def sac_update(
    state: State,
    obs: Array,
    action: Array,
    reward: Array,
    next_obs: Array,
    terminated: Array,
    *,
    multi_agent: bool,
) -> Result:
    activation: Activation = jax.nn.leaky_relu if multi_agent else jax.nn.relu
    key, next_draw, draw = jax.random.split(state["key"], 3)
    alpha = jnp.exp(state["params"]["log_alpha"])

    def values(params: Params, critics: str, seen: Array, taken: Array) -> Array:
        joint = jnp.concatenate([seen, taken], -1).reshape(len(seen), -1)
        return mlp(params, critics, joint, activation)[..., 0]

    next_action, next_logp = sac_sample(state["params"], next_obs, next_draw, activation)
    next_q = values(state["params"], "q_target", next_obs, next_action).min(0)
    target = reward + GAMMA * (next_q - alpha * next_logp) * ~terminated

    def critic_objective(params: Params) -> tuple[Array, Array]:
        error = values(params, "q", obs, action) - target
        return (error**2).mean(1).sum(), error

    def actor_objective(params: Params) -> tuple[Array, Array]:
        new_action, logp = sac_sample(params, obs, draw, activation)
        return jnp.mean(alpha * logp - values(params, "q", obs, new_action).min(0)), logp

    q_loss, error, grads = gradient(critic_objective, state["params"], "q.")
    state = descend(state, SAC_ADAM, "q.", grads)
    actor_loss, logp, grads = gradient(actor_objective, state["params"], "actor.")
    state = descend(state, SAC_ADAM, "actor.", grads)
    state = descend(state, SAC_ADAM, "log_alpha", {"log_alpha": -jnp.mean(logp - action[0].size)})
    report = jnp.abs(error).max(0) if multi_agent else alpha
    return soft_update(state) | {"key": key}, (q_loss, actor_loss, report)


def ppo_advantages(
    params: Params,
    key: None,
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    done: Array,
) -> tuple[None, tuple[Array, Array]]:
    def step(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = row[0] + row[1] * later
        return advantage, advantage

    rows = reward + GAMMA * next_value * ~terminated - value, GAMMA * 0.95 * ~done
    _, advantage = jax.lax.scan(step, jnp.zeros_like(reward[0]), rows, reverse=True)
    return None, (advantage, advantage + value)


def ppo_minimize(
    state: State,
    adam: Any,
    evaluate: Callable[[Params], tuple[Array, Array, Array]],
    old_logp: Array,
    advantage: Array,
    value_target: Array,
) -> Result:
    """One clipped step. `evaluate` gives the log-probabilities, the values and the entropy."""
    advantage = (advantage - advantage.mean()) / jnp.maximum(advantage.std(ddof=1), 1e-6)

    def objective(params: Params) -> tuple[Array, tuple[Array, Array]]:
        logp, value, entropy = evaluate(params)
        ratio = jnp.exp(logp - old_logp)
        policy_loss = -jnp.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage).mean()
        value_loss = jnp.mean((value - value_target) ** 2)
        return policy_loss + 0.5 * value_loss - 0.01 * entropy, (policy_loss, value_loss)

    _, losses, grads = gradient(objective, state["params"], "")
    norm = optax.tree.norm(grads)
    grads = optax.tree.scale(jnp.minimum(0.5 / (norm + 1e-6), 1.0), grads)
    return descend(state, adam, "", grads), (*losses, norm)


def ppo_update(state: State, obs: Array, action: Array, *targets: Array) -> Result:
    def evaluate(params: Params) -> tuple[Array, Array, Array]:
        log_std = params["log_std"]
        z = (action - mlp(params, "actor", obs, jnp.tanh)) / jnp.exp(log_std)
        logp = (-0.5 * z**2 - log_std - HALF_LOG_2PI).sum(-1)
        value = mlp(params, "critic", obs, jnp.tanh)[..., 0]
        return logp, value, (log_std + 0.5 + HALF_LOG_2PI).sum()

    return ppo_minimize(state, PPO_ADAM, evaluate, *targets)


def lstm_input_gates(params: Params, obs: Array) -> Array:
    bias = params["agent.core.bias_ih_l0"] + params["agent.core.bias_hh_l0"]
    return jnp.tanh(linear(params, "agent.encoder", obs)) @ params["agent.core.weight_ih_l0"] + bias


def lstm_cell(
    params: Params, carry: tuple[Array, Array], step: tuple[Array, Array]
) -> tuple[tuple[Array, Array], Array]:
    gates, is_init = step
    h, c = (jnp.where(is_init[:, None], 0.0, part) for part in carry)
    i, f, g, o = jnp.split(gates + h @ params["agent.core.weight_hh_l0"], 4, -1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    h = jax.nn.sigmoid(o) * jnp.tanh(c)
    return (h, c), h


def lstm_heads(params: Params, y: Array) -> tuple[Array, Array]:
    log_probs = jax.nn.log_softmax(linear(params, "agent.logits", y))
    return log_probs, linear(params, "agent.value", y)[..., 0]


def lstm_act(
    params: Params, key: Array, obs: Array, h: Array, c: Array, is_init: Array
) -> tuple[Array, tuple[Array, ...]]:
    key, draw = jax.random.split(key)
    (h, c), _ = lstm_cell(params, (h[:, 0], c[:, 0]), (lstm_input_gates(params, obs), is_init))
    log_probs, value = lstm_heads(params, h)
    action = jax.random.categorical(draw, log_probs)
    return key, (action, pick(log_probs, action), value, h[:, None], c[:, None])


def lstm_update(
    state: State, obs: Array, h: Array, c: Array, is_init: Array, action: Array, *targets: Array
) -> Result:
    def evaluate(params: Params) -> tuple[Array, Array, Array]:
        steps = lstm_input_gates(params, obs.swapaxes(0, 1)), is_init.T
        _, ys = jax.lax.scan(partial(lstm_cell, params), (h[:, 0], c[:, 0]), steps)
        log_probs, value = lstm_heads(params, ys)
        entropy = -(jnp.exp(log_probs) * log_probs).sum(-1).mean()
        return pick(log_probs, action.T).T, value.T, entropy

    return ppo_minimize(state, LSTM_ADAM, evaluate, *targets)


def wide_cell_update(state: State, x: Array) -> Result:
    def loss(params: Params) -> tuple[Array, None]:
        of_state, of_input = jnp.split(params["cell.weight"], 2)

        def step(h: Array, gates: Array) -> tuple[Array, Array]:
            r, z, n = jnp.split(gates + h @ of_state, 3, -1)
            h += jax.nn.sigmoid(z) * (jnp.tanh(jax.nn.sigmoid(r) * n) - h)
            return h, h

        encoded = mlp(params, "enc", x, jax.nn.relu)
        gates = encoded @ of_input + params["cell.bias"]
        return jnp.square(jax.lax.scan(step, jnp.zeros_like(encoded[0]), gates)[1]).mean(), None

    value, _, grads = gradient(loss, state["params"], "")
    return descend(state, CELL_ADAM, "", grads), (value,)


@dataclass
class Peer:
    """`function(fixed, state, *batch)` gives the next state and the outputs."""

    function: Callable[..., tuple[Any, tuple[Array, ...]]]
    fixed: Params  # What the step only reads: passed in, as a trained policy would be.
    state: Any


def scanned(peer: Peer, steps: int) -> Callable[..., Any]:
    """As the peer's function, but it makes so many steps, on stacks of BATCH_COUNT batches."""

    def scan(fixed: Params, state: Any, *stacks: Array) -> Any:
        def body(carry: Any, index: Array) -> Any:
            return peer.function(fixed, carry, *(stack[index] for stack in stacks))

        return jax.lax.scan(body, state, jnp.arange(steps) % BATCH_COUNT)

    return scan


def _trainer(update: Callable[..., Result], params: Params, adam: Any, *prefixes: str) -> Peer:
    moments = {prefix: adam.init(select(params, prefix)) for prefix in prefixes}
    state: State = {"params": params, "moments": moments}
    if "log_alpha" in params:
        state["key"] = jax.random.PRNGKey(0)
    return Peer(lambda _, *arguments: update(*arguments), {}, state)


def make_peer(workload: Workload) -> Peer:
    params = {
        name: jnp.array(value.swapaxes(-1, -2) if is_matrix(name) else value)
        for name, value in workload.weights().items()
    }
    match f"{workload.model}.{workload.entry}":
        case "sac.act":
            return Peer(sac_act, select(params, "actor."), jax.random.PRNGKey(0))
        case "ppo_lstm.act":
            return Peer(lstm_act, params, jax.random.PRNGKey(0))
        case "ppo.advantages":
            return Peer(ppo_advantages, {}, None)
        case "dqn.update":
            return _trainer(dqn_update, params, DQN_ADAM, "q.")
        case "ppo.update":
            return _trainer(ppo_update, params, PPO_ADAM, "")
        case "ppo_lstm.update":
            return _trainer(lstm_update, params, LSTM_ADAM, "")
        case "wide_cell.update":
            return _trainer(wide_cell_update, params, CELL_ADAM, "")
        case "sac.update" | "masac.update":
            update = partial(sac_update, multi_agent=workload.model == "masac")
            return _trainer(update, params, SAC_ADAM, "q.", "actor.", "log_alpha")
    raise KeyError(f"{workload.name} has no JAX peer")
