"""Arguments, results, memory, draws, the cache and the saved form."""

import collections
import copy
import dataclasses
import importlib
import io
import random
import subprocess

import pytest
import torch
from beside import assert_same, beside_eager
from torch import nn, optim

import harness
import polc

Pair = collections.namedtuple("Pair", ["first", "second"])


@dataclasses.dataclass
class Batch:
    obs: torch.Tensor
    scale: float


def learner():
    net = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 1))
    opt = optim.Adam(net.parameters(), lr=1e-2)

    def update(obs, target):
        loss = (net(obs) - target).square().mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
        return {"loss": loss.detach()}

    return update, lambda _: (torch.randn(6, 3), torch.randn(6, 1)), [net, opt]


def test_containers_numbers_and_types_go_in_and_out():
    def step(batch, pairs, *, mean, label):
        counts = pairs[0].first.int() + pairs[1]["n"]
        total = batch.obs.float().sum() * batch.scale + mean
        return Pair(Batch(total, batch.scale + 1), [counts, counts.sum().item(), label, None])

    jitted = polc.jit(step)
    for number in range(3):
        batch = Batch(torch.randn(4, 6, dtype=torch.float64)[:, ::2].T, 0.5 * number)
        arguments = batch, [Pair(torch.rand(2) < 0.5, None), {"n": number}]
        keywords = {"mean": torch.randn(()), "label": "x"}
        found, expected = jitted(*arguments, **keywords), step(*arguments, **keywords)
        assert_same(
            [vars(found.first), found.second[:2]], [vars(expected.first), expected.second[:2]]
        )
        assert (type(found), type(found.second[1]), found.second[2:]) == (Pair, int, ["x", None])
    assert jitted._recorded == 2


def test_arguments_are_edited_in_place():
    def step(batch, position):
        batch["x"][position] = 7.0
        batch["x"][:, 1].mul_(2)
        batch["y"] = batch.pop("z") + batch["x"][position]

    def arguments(number):
        return {"x": torch.randn(3, 8)[:, 2:4], "z": torch.randn(2)}, torch.tensor(number % 3)

    beside_eager(lambda: (step, arguments, []), steps=3)


def random_view(x, rng):
    for _ in range(rng.randint(1, 4)):
        if not x.ndim:
            break
        axis = rng.randrange(x.ndim)
        size, before = x.shape[axis], (slice(None),) * axis
        start = rng.randrange(size)
        x = rng.choice(
            [
                x.movedim(axis, 0),
                x.select(axis, start),
                x[(*before, slice(start, rng.randint(start + 1, size), rng.randint(1, 3)))],
                x.unsqueeze(axis),
                x.view(-1) if x.is_contiguous() else x,
                x.unflatten(axis, (2, -1)) if size % 2 == 0 else x,
                x.diagonal(0, 0, -1) if x.ndim > 1 else x,
            ]
        )
    return x


def test_any_view_can_be_read_and_written():
    def make():
        state = [torch.randn(4, 6, 5), torch.randn(5, 4, 6).permute(1, 2, 0)]

        def step(x):
            rng, results = Choices(), []
            for at in range(60):
                base = state[at % 2] if at % 3 else x.permute(2, 0, 1) * 2
                view = random_view(base, rng)
                results += [view + 1, view[None].expand(2, *view.shape) + 1]
                view.mul_(-1).add_(torch.arange(view.numel()).view(view.shape))
                results += [base.unfold(1, 3, 1).sum(-1)] if at % 3 == 0 else []
            return results

        return step, lambda _: (torch.randn(4, 6, 5),), state

    beside_eager(make, steps=2)


class Choices:
    """The same at every run, so that the step is."""

    def __init__(self):
        self.numbers = list(NUMBERS)

    def randrange(self, count):
        return self.numbers.pop() % count

    def randint(self, low, high):
        return low + self.randrange(high - low + 1)

    def choice(self, items):
        return items[self.randrange(len(items))]


NUMBERS = tuple(random.Random(0).sample(range(10**6), 2000))


def test_state_is_shared_with_the_users_tensors():
    update, batch, (net, _) = learner()
    alias, jitted = net[0].weight.data[1], polc.jit(update)
    array = net[2].bias.detach().numpy()
    for number in range(3):
        before = alias.clone()
        jitted(*batch(number))
        assert torch.equal(alias, net[0].weight[1]) and not torch.equal(alias, before)
        assert array[0] == net[2].bias.item()
    copied = jitted._last()._machine._copied[0]
    assert [each.data_ptr() for each in copied] == [net[2].bias.data_ptr()]
    del jitted
    torch.save(net.state_dict(), file := io.BytesIO())
    assert_same(torch.load(io.BytesIO(file.getvalue())), net.state_dict())


def test_a_graph_from_before_a_call_cannot_use_the_new_weights():
    update, batch, (net, _) = learner()
    jitted = polc.jit(update)
    jitted(*batch(0))
    stale = net(batch(0)[0]).sum()
    jitted(*batch(1))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()


def test_two_functions_train_the_same_weights():
    def make(wrap):
        torch.manual_seed(0)
        update, batch, state = learner()
        steps = wrap(update), wrap(lambda obs, target: update(obs, -target)), update
        return [steps[number % 3](*batch(number)) for number in range(9)], state

    assert_same(make(polc.jit), make(lambda step: step))


@pytest.mark.parametrize("name", ["roll", "nn.functional.interpolate.bilinear", "addcdiv", "lerp"])
def test_pytorchs_samples_of_an_operator(name, monkeypatch):
    monkeypatch.syspath_prepend(harness.ROOT / "tests" / "python")
    assert importlib.import_module("jit_sweep").outcome(name) == ("matches", "")


def test_draws_follow_the_seed_of_pytorch():
    def draw(x):
        weights = torch.tensor([1.0, 3.0]).expand(len(x), 2)
        dropped = nn.functional.dropout(x, 0.25)
        return (
            torch.randn_like(x),
            torch.empty_like(x).uniform_(2, 4),
            weights.multinomial(1),
            dropped,
        )

    jitted, ones = polc.jit(draw), torch.ones(20_000)
    runs = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        runs.append([jitted(ones), jitted(ones)])
    assert_same(runs[0], runs[1], atol=0)
    assert not torch.equal(runs[0][0][0], runs[0][1][0])
    assert not torch.equal(runs[0][0][0], runs[2][0][0])
    normal, uniform, chosen, dropped = runs[0][0]
    found = [normal.mean(), normal.std(), uniform.mean(), chosen.float().mean(), dropped.var()]
    assert found == pytest.approx([0, 1, 3, 0.75, 1 / 3], abs=0.03)


def test_dropout_at_its_default_rate_keeps_half():
    dropped = polc.jit(nn.Dropout())(torch.ones(20_000))
    assert dropped.unique().tolist() == [0, 2]
    assert dropped.mean() == pytest.approx(1, abs=0.05)


def test_recording_does_not_move_the_users_generator():
    generator = torch.Generator()
    jitted, draws = polc.jit(lambda: torch.randn(3, generator=generator)), []
    for _ in range(2):
        generator.manual_seed(1)
        draws.append(jitted())
    assert torch.equal(*draws)


def test_methods_nesting_and_inference_mode():
    class Policy(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = torch.compile(nn.Linear(3, 2))

        @polc.jit
        def logits(self, obs):
            return self.net(obs).log_softmax(-1)

        @polc.jit
        def act(self, obs):
            return self.logits(obs.reshape(-1, 3).contiguous()).argmax(-1)

    obs = torch.randn(5, 3)
    for policy in (Policy(), Policy()):
        with torch.inference_mode():
            assert torch.equal(policy.act(obs), policy.net._orig_mod(obs).argmax(-1))


def test_the_same_step_is_found_in_the_cache(monkeypatch):
    update, batch, _ = learner()
    polc.jit(update)(*batch(0))
    monkeypatch.setattr(subprocess, "run", None)
    update, batch, _ = learner()
    assert polc.jit(update)(*batch(0))["loss"] > 0


def test_a_saved_step_goes_on_without_pytorch(tmp_path):
    update, batch, (net, opt) = learner()
    jitted = polc.jit(update)
    with pytest.raises(polc.Error, match="call the function first"):
        jitted.save(tmp_path)
    for number in range(3):
        opt.param_groups[0]["lr"] = 0.1 / (1 + number)
        jitted(*batch(number))
    jitted.save(tmp_path / "saved")
    assert (tmp_path / "saved/model.ir").read_text() == jitted.source
    assert "model_step_in" in (tmp_path / "saved/model.h").read_text()
    model = polc.load(tmp_path / "saved/model.so")
    model.load(tmp_path / "saved/model.safetensors")
    for number in range(3):
        obs, target = batch(number)
        loss = model.step(obs=obs, target=target).loss
        assert loss == pytest.approx(update(obs, target)["loss"].item(), rel=1e-4)
    assert_same(torch.from_numpy(model.state_dict()["net_0_weight"]), net[0].weight.detach())
    opt.load_state_dict(copy.deepcopy(opt.state_dict()))
    with pytest.raises(polc.Error, match=r"opt\.state has been replaced"):
        jitted.save(tmp_path)


def test_weights_and_batches_of_any_kind_may_be_arguments():
    class Rows:
        def __init__(self):
            self.obs, self.size = torch.randn(4, 3), 4

    def step(weights, rows):
        weights["w"].grad = None
        (rows.obs @ weights["w"]).square().sum().div(rows.size).backward()
        with torch.no_grad():
            weights["w"] -= 0.1 * weights["w"].grad

    torch.manual_seed(0)
    sides = [{"w": torch.ones(3, requires_grad=True)} for _ in range(2)]
    jitted = polc.jit(step)
    for rows in [Rows() for _ in range(5)]:
        jitted(sides[0], rows)
        step(sides[1], rows)
        assert_same(*([each["w"], each["w"].grad] for each in sides))
    assert jitted._recorded == 2
