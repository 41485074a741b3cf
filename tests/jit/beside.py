"""Runs a step through polc.jit beside the same step in eager PyTorch."""

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import polc

STEPS = 10


class Draws(TorchDispatchMode):
    """Collects the random draws of a step, or replaces them with the `given` ones."""

    def __init__(self, given=None):
        super().__init__()
        self.given, self.made = given, []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if torch.Tag.nondeterministic_seeded in func.tags:
            if self.given is not None:
                result.copy_(self.given[len(self.made)])
            self.made.append(result.clone())
        return result


def with_draws(step):
    def drawing(*arguments):
        with Draws() as draws:
            return step(*arguments), draws.made

    return drawing


def plain(value):
    """Modules, optimizers and TensorDicts as nested dicts of tensors."""
    if isinstance(value, torch.nn.Module):
        grads = {f"{name}.grad": each.grad for name, each in value.named_parameters()}
        return dict(value.named_parameters()) | dict(value.named_buffers()) | grads
    if isinstance(value, torch.optim.Optimizer):
        return value.state_dict()["state"]
    if hasattr(value, "items"):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def assert_same(actual, expected, atol=2e-5):
    torch.testing.assert_close(plain(actual), plain(expected), rtol=1e-4, atol=atol)


def beside_eager(make, steps=STEPS, draws=False, programs=1, atol=2e-5):
    """`make()` gives a step, a function from a step's number to its arguments, and its state.

    That function may also change things between calls. The arguments, the results and the state
    are compared after every step, and at most `programs` may have been recorded.
    """
    sides = []
    for _ in range(2):
        torch.manual_seed(0)
        sides.append(make())
    (step, arguments_of, state), (eager, eager_arguments_of, eager_state) = sides
    jitted = polc.jit(with_draws(step) if draws else step)
    for number in range(steps):
        torch.manual_seed(number)
        arguments = arguments_of(number)
        torch.manual_seed(number)
        eager_arguments = eager_arguments_of(number)
        if draws:
            result, made = jitted(*arguments)
            assert made
            with Draws(made) as replay:
                expected = eager(*eager_arguments)
            assert len(replay.made) == len(made)
        else:
            result, expected = jitted(*arguments), eager(*eager_arguments)
        assert pytree.tree_structure(plain(result)) == pytree.tree_structure(plain(expected))
        assert_same([result, arguments, state], [expected, eager_arguments, eager_state], atol)
    assert jitted._recorded <= programs
    return jitted
