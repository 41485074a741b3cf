"""The LSTM with resets, and the value estimators, against TorchRL."""

import pytest
import torch
from tensordict import TensorDict
from torchrl.modules import LSTMModule, set_recurrent_mode
from torchrl.objectives.value import functional

from parity import OBS, Comparison, H

ROWS, STEPS, LAYERS = 4, 9, 2
OUTPUTS = ("y", ("next", "recurrent_state_h"), ("next", "recurrent_state_c"))


def lstm_case(x, is_init):
    """TorchRL's module, the comparison, and inputs whose state is zero where an episode starts."""
    module = LSTMModule(OBS, H, num_layers=LAYERS, in_key="x", out_key="y")
    state = {f"core.{name}": param for name, param in module.lstm.named_parameters()}
    comparison = Comparison(f"module core = lstm(OBS, H, num_layers={LAYERS})", state)
    h, c = torch.randn(2, ROWS, LAYERS, H)
    return module, comparison, {"x": x, "h": h, "c": c, "is_init": is_init}


def check_lstm(build, comparison, inputs, y, next_h, next_c):
    body = """
    y, next_h, next_c = core(x, h, c, is_init=is_init)
    loss = sum(sin(3.0 * y)) + sum(next_h * next_c)
    """
    terms = {"loss": torch.sin(3 * y).sum() + (next_h * next_c).sum()}
    comparison.check(build, body, inputs, terms, y=y, next_h=next_h, next_c=next_c)


def test_lstm_module_acting(build):
    is_init = torch.tensor([True, False, False, True])
    module, comparison, inputs = lstm_case(torch.randn(ROWS, OBS), is_init)
    memory = {"recurrent_state_h": inputs["h"], "recurrent_state_c": inputs["c"]}
    step = module(TensorDict({"x": inputs["x"], "is_init": is_init[:, None], **memory}, [ROWS]))
    check_lstm(build, comparison, inputs, *(step[key] for key in OUTPUTS))


def test_lstm_module_on_sequences_with_resets(build):
    is_init = torch.rand(ROWS, STEPS) < 0.25
    is_init[0, 0] = is_init[1, -1] = True
    module, comparison, inputs = lstm_case(torch.randn(ROWS, STEPS, OBS), is_init)
    steps = TensorDict({"x": inputs["x"], "is_init": is_init[..., None]}, [ROWS, STEPS])
    for name in "hc":  # As a collector stores it: at every step, and zero after a reset.
        stored = inputs[name][:, None] * ~is_init[..., None, None]
        steps[f"recurrent_state_{name}"] = stored
    with set_recurrent_mode(True):
        y, h, c = (module(steps)[key] for key in OUTPUTS)
    check_lstm(build, comparison, inputs, y, h[:, -1], c[:, -1])


def estimates_of_torchrl(inputs):
    x = {name: tensor.unsqueeze(-1) for name, tensor in inputs.items()}
    ends = {"reward": x["reward"], "done": x["done"], "terminated": x["terminated"]}
    values = {"state_value": x["value"], "next_state_value": x["next_value"]}
    ratios = {"log_pi": x["logp"], "log_mu": x["old_logp"], "rho_thresh": 1.2, "c_thresh": 0.9}
    estimates = [
        functional.td0_return_estimate(0.9, x["next_value"], **ends),
        *functional.generalized_advantage_estimate(0.9, 0.8, **values, **ends),
        *functional.vtrace_advantage_estimate(0.9, **ratios, **values, **ends),
    ]
    names = ["one_step", "advantage", "value_target", "vtrace_advantage", "vtrace_target"]
    return {name: value.squeeze(-1) for name, value in zip(names, estimates, strict=True)}


@pytest.mark.parametrize("dim", [0, 1], ids=["time_first", "time_last"])
def test_value_estimators(build, dim):
    names = ["reward", "value", "next_value", "logp", "old_logp"]
    inputs = {name: torch.randn(ROWS, STEPS) for name in names}
    inputs["terminated"] = torch.rand(ROWS, STEPS) < 0.15
    inputs["done"] = inputs["terminated"] | (torch.rand(ROWS, STEPS) < 0.15)
    assert inputs["terminated"].any() and (inputs["done"] & ~inputs["terminated"]).any()
    expected = estimates_of_torchrl(inputs)
    if dim == 0:
        inputs, expected = ({name: x.T for name, x in side.items()} for side in (inputs, expected))
    body = f"""
    one_step = td0(reward, next_value, terminated, 0.9)
    advantage, value_target = gae(reward, value, next_value, terminated, done, 0.9, 0.8, {dim})
    vtrace_advantage, vtrace_target = vtrace(reward, value, next_value, terminated, done, logp,
                                             old_logp, 0.9, {dim}, rho_thresh=1.2, c_thresh=0.9)
    """
    Comparison("", {}).check(build, body, inputs, {}, **expected)
