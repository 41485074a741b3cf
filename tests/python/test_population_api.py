import pickle

import numpy as np
import pytest

import polc
from harness import assert_same_bits

SOURCE = """
module net = mlp(3, [8], 1)
optimizer opt = adam(net, lr=0.01)
entry update(x: f32[4, 3]) {
  loss = mean(net(x + randn([4, 3])) ** 2)
  minimize(loss, opt)
  return loss
}
entry act(x: f32[B <= 6, 3]) {
  y = net(x)
  return y
}
"""
X = np.random.default_rng(0).normal(size=(4, 4, 3)).astype("f4")


def trained(**options):
    model = polc.compile(source=SOURCE, population=4, seed=10, **options)
    model.update(X)
    return model


def member_state(model, member):
    return {name: np.asarray(value[member]) for name, value in model.state_dict().items()}


def test_every_tensor_gains_the_members():
    model = trained()
    assert (model.population, polc.compile(source=SOURCE).population) == (4, None)
    assert model.act(X[:, :2]).y.shape == (4, 2, 1)
    assert model.state_dict()["polc.seed"].tolist() == [10, 11, 12, 13]
    model.seed(2)
    assert model.state_dict()["polc.seed"].tolist() == [2, 3, 4, 5]
    with pytest.raises(polc.InvalidArgument, match=r"must be f32\[4, 4, 3\]"):
        model.update(X[0])


def test_a_copy_takes_everything_but_the_random_streams():
    model = trained()
    before = [member_state(model, member) for member in range(4)]
    model.act(X)
    model.copy_member(1, 3)
    assert_same_bits(member_state(model, 1), {**before[3], "polc.seed": before[1]["polc.seed"]})
    assert_same_bits(member_state(model, 0), before[0])
    y = model.act(X[[0, 0, 0, 0]]).y
    assert y[1].tolist() == y[3].tolist() != y[0].tolist()
    model.copy_member(0, 2, "net")
    assert_same_bits(
        member_state(model, 0),
        {name: before[2 if name.startswith("net.") else 0][name] for name in before[0]},
    )


def test_a_member_goes_on_alone_and_comes_back():
    model, single = trained(), polc.compile(source=SOURCE)
    single.copy_from(model, member=2)
    assert single.update(X[2]).loss == model.update(X).loss[2]
    assert_same_bits(single.state_dict(), member_state(model, 2))
    model.copy_from(single, into=0)
    assert_same_bits(member_state(model, 0), {**single.state_dict(), "polc.seed": np.int64(10)})
    with pytest.raises(polc.InvalidArgument, match="members 0 to 3, and not 4"):
        single.copy_from(model, member=4)
    with pytest.raises(polc.InvalidArgument, match="a single model, so it has no member 1"):
        single.copy_from(model, into=1)


def test_checkpoints_and_pickles_hold_all_members(tmp_path):
    model, resumed = trained(), polc.compile(source=SOURCE, population=4)
    model.save(tmp_path / "all")
    resumed.load(tmp_path / "all")
    for each in (copies := [resumed, pickle.loads(pickle.dumps(model)), model]):
        each.update(X)
    for each in copies:
        assert_same_bits(each.state_dict(), model.state_dict())
    polc.compile(source=SOURCE).save(tmp_path / "one")
    with pytest.raises(polc.InvalidArgument, match="copy that to a member"):
        model.load(tmp_path / "one")


def test_the_guard_skips_only_the_member_that_met_a_nan():
    model, healthy = trained(guard=True), trained(guard=True)
    before, poisoned = member_state(model, 1), X.copy()
    poisoned[1, 0, 0] = np.nan
    with pytest.raises(polc.NotFinite, match="member 1: ") as caught:
        model.update(poisoned)
    assert caught.value.members == (1,)
    assert (
        caught.value.outputs.loss[[0, 2, 3]].tolist() == healthy.update(X).loss[[0, 2, 3]].tolist()
    )
    del before["polc.calls.update"]
    assert_same_bits({name: member_state(model, 1)[name] for name in before}, before)
    assert_same_bits(member_state(model, 2), member_state(healthy, 2))
