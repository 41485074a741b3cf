"""Compares a loss of polc's library with one of TorchRL's: the same weights, batch and noise."""

import os
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from tensordict import TensorDict
from torch.overrides import TorchFunctionMode

TOLERANCE = 1e-4
B, OBS, ACT, ACTIONS, H = 19, 5, 2, 3, 12
SIZES = {"B": B, "OBS": OBS, "ACT": ACT, "ACTIONS": ACTIONS, "H": H}
BATCH = "batch = [obs, action, reward, next_obs, terminated]"
TYPES = {torch.float32: "f32", torch.int64: "i64", torch.bool: "bool", torch.uint8: "u8"}

# Compiling each loss for CUDA as well takes minutes, so it is asked for by name.
DEVICES = os.environ.get("POLC_PARITY_DEVICES", "reference,cpu").split(",")


def assert_close(name, actual, expected, tolerance=TOLERANCE, rounding=0.0):
    """In relative norm. What PyTorch gives as zero, to within `rounding`, must be so too."""
    expected = torch.as_tensor(expected).detach().double().numpy()
    assert actual.shape == expected.shape, name
    error, size = np.linalg.norm(actual - expected), np.linalg.norm(expected)
    if not error <= (tolerance * size if size > rounding else 2 * rounding):
        pytest.fail(f"{name} is off by {error:.3g} in a norm of {size:.3g}\n{actual}\n{expected}")


def signature(inputs):
    return ", ".join(f"{name}: {TYPES[x.dtype]}{list(x.shape)}" for name, x in inputs.items())


def arrays(tensors):
    return {name: tensor.detach().numpy().copy() for name, tensor in tensors.items()}


class RecordedNoise(TorchFunctionMode):
    """Keeps PyTorch's random draws in order, each as standard normal or as uniform in [0, 1)."""

    def __init__(self):
        super().__init__()
        self.draws = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.normal:
            self.draws.append(torch.randn_like(args[0]))
            return args[0] + args[1] * self.draws[-1]
        result = function(*args, **(kwargs or {}))
        if function in (torch.Tensor.normal_, torch.randn_like):
            self.draws.append(result.clone())
        elif function is torch.Tensor.uniform_:
            self.draws.append((result - args[1]) / (args[2] - args[1]))
        return result


def transitions(action, obs_shape=(B, OBS)):
    """Inputs for polc, with some steps that terminate."""
    rows = obs_shape[:-1]
    return {
        "obs": torch.randn(obs_shape),
        "action": action,
        "reward": 2 * torch.randn(rows),
        "next_obs": torch.randn(obs_shape),
        "terminated": torch.rand(rows) < 0.3,
    }


def continuous_transitions(low=-1.0, high=1.0):
    return transitions(low + (high - low) * torch.rand(B, ACT))


def discrete_transitions():
    return transitions(torch.randint(ACTIONS, (B,)))


def as_tensordict(inputs):
    """The same batch for TorchRL, with further steps truncated, which must change nothing."""
    terminated = inputs["terminated"].unsqueeze(-1)
    following = {
        "observation": inputs["next_obs"],
        "reward": inputs["reward"].unsqueeze(-1),
        "terminated": terminated,
        "done": terminated | (torch.rand(terminated.shape) < 0.3),
    }
    batch = {"observation": inputs["obs"], "action": inputs["action"], "next": following}
    if "weights" in inputs:
        batch["priority_weight"] = inputs["weights"]
    return TensorDict(batch, inputs["reward"].shape)


def named_state(**networks):
    """Names the tensors of a loss module as polc does, and moves each, so that no two are equal."""
    state = {}
    for prefix, params in networks.items():
        if isinstance(params, torch.Tensor):
            state[prefix] = params
            continue
        for key, tensor in params.items(include_nested=True, leaves_only=True):
            path = ".".join([key] if isinstance(key, str) else key)
            if "module." in path and not path.endswith("support"):
                state[f"{prefix}.{path.rsplit('module.', 1)[1]}"] = tensor
    for tensor in state.values():
        if tensor.is_floating_point():
            spread = 1 / np.sqrt(tensor.shape[-1]) if tensor.ndim else 1.0
            tensor.data += (
                0.3 * min(spread, tensor.abs().mean().item() + 0.1) * torch.randn_like(tensor)
            )
    return state


@dataclass
class Comparison:
    """Make it after `named_state`, and before the loss module runs and changes any buffer."""

    declarations: str
    state: dict
    start: dict = field(init=False)

    def __post_init__(self):
        self.start = arrays(self.state)

    def source(self, body, inputs, terms, outputs):
        """Adam without memory or rate leaves each term's gradient in `exp_avg`."""
        trained = sorted({name.split(".")[0] for name in self.params()})
        lines = [f"const {name} = {size}" for name, size in SIZES.items()]
        lines.append(self.declarations)
        for term in terms:
            lines.append(
                f"optimizer by_{term} = adam([{', '.join(trained)}], lr=0.0, betas=[0.0, 0.0])"
            )
        lines += [f"entry losses({signature(inputs)}) {{", body]
        lines += [f"minimize({term}, by_{term})" for term in terms]
        lines += [f"return {', '.join([*terms, *outputs])}", "}"]
        return "\n".join(lines)

    def params(self):
        return {name: tensor for name, tensor in self.state.items() if tensor.requires_grad}

    def gradients(self, term, value):
        params = self.params()
        found = torch.autograd.grad(
            value, list(params.values()), retain_graph=True, materialize_grads=True
        )
        return {f"by_{term}.{name}.exp_avg": grad for name, grad in zip(params, found, strict=True)}

    def check(self, build, body, inputs, terms, **outputs):
        """Compares `terms`, their gradients by every param, `outputs`, and the state afterwards."""
        model = build(self.source(body, inputs, terms, outputs))
        expected = {**terms, **outputs, **self.state}
        # Some gradients cancel, as that of CQL's penalty by the last bias, and leave only rounding.
        rounding = {}
        for term, value in terms.items():
            gradients = self.gradients(term, value)
            expected |= gradients
            whole = torch.nn.utils.get_total_norm(gradients.values()).item()
            rounding |= dict.fromkeys(gradients, 1e-6 * whole)
        for device in DEVICES:
            result = model.run("losses", arrays(inputs), device=device, state=self.start)
            actual = result.outputs | result.state
            for name, value in expected.items():
                assert_close(
                    f"{name} on {device}", actual[name], value, rounding=rounding.get(name, 0.0)
                )


def loss_terms(losses):
    return {name: value for name, value in losses.items() if name.startswith("loss")}
