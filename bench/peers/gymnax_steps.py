"""bench/models/breakout_steps.ir with gymnax."""

from collections.abc import Callable
from typing import Any

import gymnax
import jax
from jax import Array


def compile_breakout(envs: int, steps: int) -> Callable[[], tuple[Array, ...]]:
    """The result plays on from where it stopped, and waits."""
    game, _ = gymnax.make("Breakout-MinAtar")

    def step(carry: Any, _: None) -> tuple[Any, tuple[Array, ...]]:
        key, obs, state = carry
        key, for_action, for_step = jax.random.split(key, 3)
        action = jax.random.randint(for_action, (envs,), 0, game.num_actions)
        keys = jax.random.split(for_step, envs)
        next_obs, state, reward, terminated, truncated, _ = jax.vmap(game.step)(keys, state, action)
        return (key, next_obs, state), (obs, action, reward, terminated | truncated)

    key = jax.random.key(0)
    carry = jax.jit(lambda: (key, *jax.vmap(game.reset)(jax.random.split(key, envs))))()
    scan = jax.jit(lambda carry: jax.lax.scan(step, carry, length=steps)).lower(carry).compile()

    def play() -> tuple[Array, ...]:
        nonlocal carry
        carry, seen = jax.block_until_ready(scan(carry))
        return tuple(seen)

    return play
