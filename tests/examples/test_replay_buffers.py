"""The library's replay buffers: what they keep, how often they give each row, and at what cost."""

import numpy as np
import pytest

MILLION = 1_000_000
DRAWS = 4096

COMMON = f"""
const CAPACITY = 5
const DRAWS = {DRAWS}

entry add(id: i64[N <= 64], x: f32[N, 2], flag: bool[N]) {{
  indices = memory.add([id, x, flag])
  size = memory.size()
  return indices, size
}}
"""

UNIFORM = f"""
{COMMON}
module memory = replay_buffer(CAPACITY, [0, zeros([2]), false])

entry draw() {{
  id, x, flag = memory.sample(DRAWS)
  return id, x, flag
}}
"""

PRIORITIZED = f"""
{COMMON}
module memory = prioritized_replay_buffer(CAPACITY, [0, zeros([2]), false], alpha=0.5, eps=0.0)

entry prioritize(indices: i64[N <= 64], priority: f32[N]) {{
  memory.update_priority(indices, priority)
  size = memory.size()
  return size
}}

entry draw() {{
  batch, indices, weights = memory.sample(DRAWS, beta=0.4)
  id, x, flag = batch
  return id, x, flag, indices, weights
}}
"""


class Buffer:
    """An instance whose state goes from call to call. Row i holds i, [i, -i] and i % 2 == 1."""

    def __init__(self, model, device, state=None):
        self.model, self.device, self.state = model, device, state

    def call(self, entry, **inputs):
        result = self.model.run(entry, inputs, device=self.device, state=self.state)
        self.state = result.state
        return result.outputs

    def add(self, ids):
        ids = np.int64(ids)
        return self.call("add", id=ids, x=np.float32([ids, -ids]).T, flag=ids % 2 == 1)

    def prioritize(self, priorities):
        indices, values = zip(*priorities, strict=True)
        self.call("prioritize", indices=np.int64(indices), priority=np.float32(values))

    def draw(self):
        drawn = self.call("draw")
        assert (drawn["x"] == np.float32([drawn["id"], -drawn["id"]]).T).all()
        assert (drawn["flag"] == (drawn["id"] % 2 == 1)).all()
        return drawn


def assert_frequencies(values, masses):
    """Each count lies within five deviations of what its mass leads one to expect."""
    assert set(values) <= set(masses)
    for value, mass in masses.items():
        share = mass / sum(masses.values())
        deviation = np.sqrt(len(values) * share * (1 - share))
        assert abs((values == value).sum() - len(values) * share) <= 5 * deviation, value


def assert_weights(drawn, masses):
    expected = [(masses[row] / min(masses.values())) ** -0.4 for row in drawn["id"]]
    np.testing.assert_allclose(drawn["weights"], expected, rtol=1e-5)


@pytest.mark.parametrize("source", [UNIFORM, PRIORITIZED], ids=["uniform", "prioritized"])
def test_keeps_the_last_rows_and_draws_them_evenly(build, device, source):
    buffer = Buffer(build(source), device)
    assert buffer.add([10, 11, 12])["size"] == 3
    assert_frequencies(buffer.draw()["id"], dict.fromkeys([10, 11, 12], 1))

    added = buffer.add([13, 14, 15, 16])
    assert added["indices"].tolist() == [3, 4, 0, 1]
    assert added["size"] == 5
    buffer.add(range(20, 32))  # More than it holds, in one call.
    assert_frequencies(buffer.draw()["id"], dict.fromkeys(range(27, 32), 1))


@pytest.mark.parametrize("source", [UNIFORM, PRIORITIZED], ids=["uniform", "prioritized"])
def test_an_empty_buffer_gives_an_error(build, device, source):
    done = build(source).command("run", device, "draw", check=False)
    assert done.returncode == 1
    assert "out of range" in done.stderr


def test_draws_follow_priorities(build, device):
    buffer = Buffer(build(PRIORITIZED, {"CAPACITY": 40}), device)
    buffer.add(range(35))
    buffer.prioritize([(3, 1e4), (3, 400), (17, -100), (34, 0.25), (20, np.nan)])
    masses = dict.fromkeys(range(35), 1) | {3: 20, 17: 10, 34: 0.5}
    buffer.add([35])
    masses[35] = 100  # The largest ever given, though a later one for that row replaced it.
    drawn = buffer.draw()
    assert (drawn["indices"] == drawn["id"]).all()
    assert_frequencies(drawn["id"], masses)
    assert_weights(drawn, masses)


def test_a_priority_for_a_missing_row_gives_an_error(build):
    buffer = Buffer(build(PRIORITIZED), "cpu")
    buffer.add([0, 1])
    with pytest.raises(pytest.fail.Exception, match="out of range"):
        buffer.prioritize([(2, 1.0)])


MILLION_ROWS = f"""
const BLOCK = 10000
module memory = prioritized_replay_buffer({MILLION}, [0], alpha=1.0, eps=0.0)

entry fill(priority: f32[]) {{
  rows = memory.size() + arange(BLOCK)
  memory.update_priority(memory.add([rows]), expand(priority, [BLOCK]))
  size = memory.size()
  return size
}}

entry draw(priority: f32[1]) {{
  memory.update_priority(tensor([0]), priority)
  batch, _, weights = memory.sample(100000, beta=0.5)
  id = batch[0]
  return id, weights
}}
"""


def test_a_million_rows_keep_their_shares_beside_a_huge_one(build):
    """Float32 counts in steps of 8 beyond 10^8, so a running sum would reach one row in eight."""
    model = build(MILLION_ROWS)
    filled = model.run("fill", {"priority": np.float32(1)}, repeat=100)
    assert filled.outputs["size"] == MILLION

    drawn = model.run("draw", {"priority": np.float32([1e8])}, state=filled.state).outputs
    is_huge = drawn["id"] == 0
    assert_frequencies(is_huge, {True: 1e8, False: MILLION - 1})
    small = drawn["id"][~is_huge]
    assert_frequencies(small // 100_000, dict.fromkeys(range(10), 1))
    assert_frequencies(small % 16, dict.fromkeys(range(16), 1))
    np.testing.assert_allclose(drawn["weights"], np.where(is_huge, 1e-4, 1), rtol=1e-5)


def test_small_priorities_return_when_large_ones_go(build):
    """A float32 tree that adds differences keeps the large one's rounding error for good."""
    buffer = Buffer(build(PRIORITIZED, {"CAPACITY": 40}), "cpu")
    buffer.add(range(3))
    buffer.prioritize([(0, 1e30), (1, 1e-20), (2, 9e-20)])
    buffer.prioritize([(0, 4e-20)])
    assert_frequencies(buffer.draw()["id"], {0: 2, 1: 1, 2: 3})


def elements_touched(part):
    """The sizes of all kernels under a part of `polc explain --json`, added up."""
    if isinstance(part, dict):
        return np.prod(part["axes"]) if "axes" in part else elements_touched(list(part.values()))
    return sum(map(elements_touched, part)) if isinstance(part, list) else 0


@pytest.mark.parametrize("source", [UNIFORM, PRIORITIZED], ids=["uniform", "prioritized"])
def test_no_entry_makes_a_pass_over_a_million_rows(build, compiled_device, source):
    model = build(source, {"CAPACITY": MILLION, "DRAWS": 64})
    for name, entry in model.explain(compiled_device)["entries"].items():
        assert 0 < elements_touched(entry[compiled_device]) < MILLION / 10, name
        assert entry["scratch_bytes"] < MILLION / 10, name
