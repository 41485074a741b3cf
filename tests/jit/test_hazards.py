"""What a trace could freeze is refused with its line and a fix, or else follows Python."""

import collections
import copy
import inspect
import itertools
import multiprocessing
import queue
import random
import sys
import threading
import time
import types

import numpy as np
import pytest
import torch
from beside import assert_same, beside_eager
from torch import nn, optim
from torch.utils.checkpoint import checkpoint

import polc

CALLS = 0
SCALE = 1.0


class Agent:
    total = 0

    def __init__(self):
        self.net = nn.Linear(3, 1)
        self.opt = optim.Adam(self.net.parameters())
        self.scheduler = optim.lr_scheduler.StepLR(self.opt, 2)
        self.steps, self.sum, self.log, self.stats = 0, 0.0, [], {"n": 0}
        self.ticks, self.rng, self.array = itertools.count(), np.random.default_rng(0), np.zeros(2)
        self.count, self.batches = torch.zeros(()), iter(range(99))
        self.queue = queue.Queue()

    def learn(self, x):
        loss = self.net(x).square().mean()
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()
        return loss.detach()


def counts_in_an_attribute(agent, x, loss):
    agent.steps += 1  # here


def counts_in_a_global(agent, x, loss):
    global CALLS
    CALLS += 1  # here


def counts_in_its_class(agent, x, loss):
    Agent.total += 1  # here


def counts_in_a_dict(agent, x, loss):
    agent.stats["n"] += 1  # here


def counts_in_an_array(agent, x, loss):
    agent.array[0] += 1  # here


def counts_with_an_iterator(agent, x, loss):
    return loss * next(agent.ticks)  # here


def takes_from_an_iterator(agent, x, loss):
    return loss if next(agent.batches) < 50 else -loss  # here


def adds_up_an_item(agent, x, loss):
    agent.sum += loss.item()  # here


def appends_to_a_list(agent, x, loss):
    agent.log.append(loss)  # here


def puts_in_a_queue(agent, x, loss):
    agent.queue.put(loss)  # here


def steps_a_scheduler(agent, x, loss):
    agent.scheduler.step()  # here


def branches_on_an_item(agent, x, loss):
    if loss.item() > 1:  # here
        agent.learn(x)


def branches_on_a_tensor(agent, x, loss):
    if agent.count % 2 == 0:  # here
        agent.learn(x)


def hides_the_branch(agent, x, loss):
    try:
        return bool(loss > 1)  # here
    except RuntimeError:
        return None


def converts_to_float(agent, x, loss):
    return float(loss)  # here


def converts_to_a_list(agent, x, loss):
    return x.tolist()  # here


def converts_to_numpy(agent, x, loss):
    return np.mean(np.asarray(x))  # here


def compares_tensors(agent, x, loss):
    return torch.equal(x, -x)  # here


def selects_by_a_mask(agent, x, loss):
    return len(x[x > 0])  # here


def draws_in_python(agent, x, loss):
    return loss if random.random() < 0.999 else -loss  # here


def draws_in_numpy(agent, x, loss):
    return loss if np.random.rand() < 0.999 else -loss  # here


def draws_from_a_generator(agent, x, loss):
    return loss if agent.rng.random() < 0.999 else -loss  # here


def reads_the_clock(agent, x, loss):
    return loss if time.time() > 0 else -loss  # here


def prints(agent, x, loss):
    print("step")  # here


def seeds(agent, x, loss):
    torch.manual_seed(0)  # here


def draws_the_same_again(agent, x, loss):
    with torch.random.fork_rng():
        noise = torch.randn(3)
    return noise - torch.randn(3)  # here


def checkpoints_dropout(agent, x, loss):
    checkpoint(nn.Dropout(), agent.net(x), use_reentrant=False).sum().backward()  # here


def replaces_data(agent, x, loss):
    agent.net.bias.data = agent.net.bias.data * 0.5  # here


def computes_in_float64(agent, x, loss):
    return x.double().sum(0)  # here


def factorises(agent, x, loss):
    return torch.linalg.eigvalsh(x.T @ x)  # here


HAZARDS = [
    each
    for each in list(globals().values())
    if inspect.isfunction(each) and "# here" in inspect.getsource(each)
]


@pytest.mark.parametrize("hazard", HAZARDS, ids=lambda each: each.__name__)
def test_a_hazard_is_refused_with_its_line_and_changes_nothing(hazard):
    agent = Agent()
    before = copy.deepcopy([agent.net, agent.opt, agent.steps, agent.log, agent.stats, CALLS])
    with pytest.raises(polc.Error) as refused:
        polc.jit(lambda x: hazard(agent, x, agent.learn(x)))(torch.randn(4, 3))
    lines, first = inspect.getsourcelines(hazard)
    number = first + next(at for at, line in enumerate(lines) if "# here" in line)
    *_, fix = message = str(refused.value).splitlines()
    assert f'  File "{__file__}", line {number}, in {hazard.__name__}' in message
    assert fix.endswith(".") and not fix.startswith(" ")
    assert_same([agent.net, agent.opt, agent.steps, agent.log, agent.stats, CALLS], before)


def changing(change, programs):
    """Ten steps of an agent that `change(agent, number)` alters between them."""

    def make():
        net = nn.Sequential(nn.Linear(3, 4, False), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1))
        agent = types.SimpleNamespace(net=net, opt=optim.Adam(net.parameters(), lr=0.01, eps=1e-3))
        vars(agent).update(weight=torch.ones(()), gamma=0.9, power=2, table=np.ones(3, np.float32))
        vars(agent).update(config={"shift": 0.0}, loss_coef=1.0, unread=[])

        def update(x):
            y = agent.net(x * torch.as_tensor(agent.table)) * agent.weight + agent.config["shift"]
            loss = (agent.gamma * y.abs() ** agent.power).mean() * getattr(
                agent, "_".join(["loss", "coef"])
            )
            agent.opt.zero_grad()
            (SCALE * loss).backward()
            agent.opt.step()
            return loss.detach()

        def arguments(number):
            change(agent, number)
            return (torch.randn(6, 3),)

        return update, arguments, [agent.net, agent.opt]

    return beside_eager(make, programs=programs)


def reloads(agent, number):
    if number == 3:
        agent.saved = copy.deepcopy([agent.net.state_dict(), agent.opt.state_dict()])
    if number == 6:
        agent.net.load_state_dict(agent.saved[0])
        agent.opt.load_state_dict(agent.saved[1])


def replaces_memory(agent, number):
    if number == 5:
        nn.utils.vector_to_parameters(torch.linspace(-1, 1, 25), agent.net.parameters())


def hooks(agent, number):
    if number == 3:
        agent.net[0].register_forward_hook(lambda module, inputs, output: -output)
    if number == 6:
        agent.net[3].weight.register_hook(lambda gradient: -gradient)


def rescales(agent, number):
    global SCALE
    SCALE = 1.0 + number


CHANGES = {
    "a tensor is rebound": (lambda agent, n: setattr(agent, "weight", torch.tensor(1.0 + n)), 3),
    "a tensor is edited": (lambda agent, n: agent.net[0].weight.data.mul_(0.9), 1),
    "a float": (lambda agent, n: setattr(agent, "gamma", 0.9**n), 2),
    "an integer": (lambda agent, n: setattr(agent, "power", 2 + n % 3), 2),
    "an item": (lambda agent, n: agent.config.update(shift=0.1 * n), 2),
    "a computed name": (lambda agent, n: setattr(agent, "loss_coef", 1.0 + n), 2),
    "a global": (rescales, 2),
    "an array": (lambda agent, n: agent.table.fill(1 + n // 5), 2),
    "the mode": (lambda agent, n: agent.net.train(n % 2 == 0), 2),
    "a layer is frozen": (lambda agent, n: agent.net[0].requires_grad_(n < 5), 3),
    "a layer is replaced": (lambda agent, n: n == 5 and agent.net.__setitem__(2, nn.ReLU()), 2),
    "something unread": (lambda agent, n: agent.unread.append(n), 1),
    "load_state_dict": (reloads, 2),
    "new memory": (replaces_memory, 2),
    "hooks": (hooks, 3),
    "shared memory": (lambda agent, n: n == 4 and agent.net.share_memory(), 1),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_calls_is_seen(name):
    changing(*CHANGES[name])


def test_a_change_is_seen_in_pythons_own_objects_and_through_an_import(monkeypatch):
    shared, event, module = multiprocessing.Value("d"), threading.Event(), types.ModuleType("rates")
    settings, chain = collections.UserDict(rate=0.0), collections.ChainMap({"rate": 0.0})
    module.__file__, module.RATE = __file__, 0.0
    monkeypatch.setitem(sys.modules, "rates", module)

    @polc.jit
    def total(x):
        from rates import RATE

        return x + (shared.value + event.is_set() + settings["rate"] + chain["rate"] + RATE)

    changes = [
        lambda: None,
        lambda: setattr(shared, "value", 1.0),
        event.set,
        lambda: settings.update(rate=1.0),
        lambda: chain.update(rate=1.0),
        lambda: setattr(module, "RATE", 1.0),
    ]
    for count, change in enumerate(changes):
        change()
        assert total(torch.zeros(())) == count


def test_cycled_betas_and_a_mode_that_the_step_sets_do_not_keep_compiling():
    def make():
        net = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 1))
        opt = optim.Adam(net.parameters())
        scheduler = optim.lr_scheduler.OneCycleLR(opt, 0.1, total_steps=20)

        def update(x):
            opt.zero_grad()
            net.train()(x).square().mean().backward()
            opt.step()

        def arguments(number):
            assert net[0].training
            net.eval()
            if number:
                scheduler.step()
            return (torch.randn(6, 3),)

        return update, arguments, [net, opt]

    beside_eager(make, programs=2)


def test_a_step_that_uses_up_a_list_is_refused():
    rollout = [torch.ones(3)]

    @polc.jit
    def finish():
        total = torch.stack(rollout).sum()
        rollout.clear()
        return total

    with pytest.raises(polc.Error, match=r"changes rollout.*fails when it runs again"):
        finish()
    assert len(rollout) == 1


def test_gradients_go_back_through_arguments_that_share_a_graph():
    def gradient(wrap):
        torch.manual_seed(0)
        encoder, agent = nn.Linear(3, 6), Agent()
        learn = wrap(lambda mean, scale: agent.learn(mean * scale))
        for _ in range(3):
            learn(*encoder(torch.randn(4, 3)).tanh().chunk(2, -1))
        return encoder

    assert_same(gradient(polc.jit), gradient(lambda step: step))


def test_an_argument_computed_from_the_steps_own_params_is_refused():
    encoder, agent = nn.Linear(3, 3), Agent()
    agent.opt.add_param_group({"params": encoder.parameters()})
    with pytest.raises(polc.Error, match="x was computed outside from"):
        polc.jit(agent.learn)(encoder(torch.randn(4, 3)))
    assert not agent.opt.state


def test_tensors_that_the_step_rebinds_follow_it():
    def make():
        state = types.SimpleNamespace(h=torch.zeros(3), last=None)
        kept = []

        def step(x, rate):
            state.h = state.h * 0.5 + x
            state.last = {"mean": state.h.mean()}
            state.rate = 2 * rate
            return state.h

        def arguments(number):
            kept.append(state.h)
            return torch.randn(3), 0.1 * number

        return step, arguments, [kept, vars(state)]

    beside_eager(make, programs=2)


def test_a_branch_on_an_integer_argument_has_a_program_for_each_side():
    def make():
        total = torch.zeros(3)
        step = lambda x, count: total.add_(x, alpha=count) if count % 2 else total.neg_()  # noqa: E731
        return step, lambda number: (torch.randn(3), number), [total]

    beside_eager(make, programs=3)


def test_gradients_accumulate_for_an_eager_optimizer():
    def make():
        agent = Agent()

        def arguments(number):
            if number % 3 == 2:
                agent.opt.step()
                agent.opt.zero_grad()
            return (torch.randn(4, 3),)

        return lambda x: agent.net(x).square().sum().backward(), arguments, [agent.net]

    beside_eager(make, programs=3)


def test_no_gradient_is_lost_at_the_boundary():
    net = nn.Linear(3, 1)
    with pytest.raises(polc.Error, match="Put backward"):
        (polc.jit(net)(torch.randn(2, 3)).sum() + net.bias.sum()).backward()


def test_an_argument_may_be_a_tensor_that_the_step_holds():
    def make():
        total = torch.ones(3)
        return lambda x: total.add_(1) * 1 + x, lambda _: (total,), [total]

    beside_eager(make)


def test_an_argument_that_comes_to_share_written_memory_is_refused():
    total = torch.ones(3)
    step = polc.jit(lambda x: total.add_(1) + x)
    step(torch.ones(3))
    with pytest.raises(polc.InvalidArgument, match="clone"):
        step(total)


def test_compiling_again_and_again_warns():
    double = polc.jit(lambda x: 2 * x)
    with pytest.warns(UserWarning, match="compiled <lambda> 8 times.*shapes"):
        for size in range(1, 9):
            assert double(torch.ones(size)).tolist() == [2] * size
