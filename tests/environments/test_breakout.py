"""Breakout beside gymnax's, exactly."""

import itertools
from functools import cache

import gymnax
import jax
import numpy as np

ENVS, STEPS = 8, 1100
DIRECTIONS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])  # dx and dy, as gymnax numbers them.
# The ball's x, y and direction, the paddle, whether the ball has just met a brick, and the action.
SITUATIONS = np.array(list(itertools.product(*map(range, (10, 9, 4, 10, 2, 3)))))
SOURCE = f"""
const N = {len(SITUATIONS)}
module env = breakout()
module envs = vector_env(env, {ENVS})

entry step(s: record(x=i64[N], y=i64[N], dx=i64[N], dy=i64[N], trail=i64[N], paddle=i64[N],
                     bricks=i64[N], in_wall=bool[N]), action: i64[N]) {{
  after, reward, terminated = env.step(s, action)
  return after, reward, terminated
}}

# The paddle follows the ball, but for a share of random moves that is 0 in the first game.
entry play() {{
  fn move(_, _) {{
    s = envs.episodes.state
    skilled = where(s.x + s.dx < s.paddle, 1, where(s.x + s.dx > s.paddle, 2, 0))
    is_wild = rand({ENVS}) < linspace(0, 1, {ENVS}) ** 2
    return none, envs.step(where(is_wild, randint(3, [{ENVS}]), skilled))
  }}
  _, seen = scan(move, none, length={STEPS})
  return seen
}}
"""
GAME, RULES = gymnax.make("Breakout-MinAtar")


def as_bits(brick_map):
    cells = np.asarray(brick_map).reshape(-1, 100)[:, :40].astype(np.int64)
    return cells @ 2 ** np.arange(40)


def as_ours(state):
    dx, dy = DIRECTIONS[state.ball_dir].T
    fields = {"x": state.ball_x, "y": state.ball_y, "dx": dx, "dy": dy, "paddle": state.pos}
    fields |= {"trail": 10 * state.last_y + state.last_x, "bricks": as_bits(state.brick_map)}
    return {name: np.int64(value) for name, value in fields.items()} | {"in_wall": state.strike}


@cache
def gymnax_in_every_situation():
    x, y, direction, paddle, strike, action = SITUATIONS.T
    random = np.random.default_rng(0)
    density = random.choice([0, 0.05, 0.5, 1], (len(x), 1, 1))
    bricks = np.zeros((len(x), 10, 10), np.float32)
    bricks[:, 1:4] = random.random((len(x), 3, 10)) < density
    before = gymnax.environments.minatar.breakout.EnvState(
        ball_x=x,
        ball_y=y,
        ball_dir=direction,
        pos=paddle,
        brick_map=bricks,
        strike=strike == 1,
        last_x=x,
        last_y=y,
        time=0 * x,
        terminal=x < 0,
    )
    step = jax.jit(jax.vmap(lambda *both: GAME.step_env(None, *both, RULES)[1:4]))
    return before, action, *jax.device_get(step(before, action))


def test_every_situation_has_gymnaxs_outcome(build, device):
    before, action, after, reward, terminated = gymnax_in_every_situation()
    inputs = {f"s.{name}": value for name, value in as_ours(before).items()}
    outputs = build(SOURCE).run("step", inputs | {"action": action}, device=device).outputs
    expected = {f"after.{name}": value for name, value in as_ours(after).items()}
    np.testing.assert_equal(outputs, expected | {"reward": reward, "terminated": terminated})


@jax.jit
def gymnaxs_games(actions, first_obs):
    """Plays one environment's actions. Of the two starts, it takes the one that polc drew."""
    starts_obs, starts = jax.vmap(GAME.reset)(jax.random.split(jax.random.key(0), 16))

    def step(carry, move):
        (state, is_over), (action, obs) = carry, move
        matches = (starts_obs == obs).all((1, 2, 3))
        state = jax.tree.map(
            lambda new, old: jax.numpy.where(is_over, new[matches.argmax()], old), starts, state
        )
        _, after, reward, terminated, truncated, info = GAME.step(jax.random.key(0), state, action)
        seen = {"obs": GAME.get_obs(state), "next_obs": info["final_observation"], "reward": reward}
        seen |= {"terminated": terminated, "truncated": truncated}
        return (after, terminated | truncated), seen

    anything = jax.tree.map(lambda each: each[0], starts)
    return jax.lax.scan(step, (anything, True), (actions, first_obs))[1]


def test_whole_games_are_gymnaxs(build):
    seen = build(SOURCE).run("play").outputs
    for i in range(ENVS):
        games = gymnaxs_games(seen["seen.action"][:, i], seen["seen.obs"][:, i])
        for name, expected in games.items():
            np.testing.assert_array_equal(seen[f"seen.{name}"][:, i], expected, name)
    assert seen["seen.truncated"].any() and seen["seen.terminated"].any()
    starts = seen["seen.obs"][1:][seen["seen.done"][:-1]]
    assert 0.35 < starts[:, 3, 0, 1].mean() < 0.65
