"""Layers against PyTorch's: state names, values, gradients and initial values."""

import math

import numpy as np
import pytest
import torch
from comparing import arrays, assert_all_close, prefixed, signature
from torch import nn
from torchrl.modules import BatchRenorm1d

import harness

LAYERS = {
    "linear(5, 3)": (lambda: nn.Linear(5, 3), [2, 4, 5]),
    "linear(5, 3, bias=false)": (lambda: nn.Linear(5, 3, bias=False), [5]),
    "mlp(3, [4, 5], 2, activation=tanh)": (
        lambda: nn.Sequential(
            nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2)
        ),
        [6, 3],
    ),
    "sequential(linear(3, 4), layer_norm(4), relu)": (
        lambda: nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.ReLU()),
        [6, 3],
    ),
    "layer_norm([3, 4], eps=0.1)": (lambda: nn.LayerNorm([3, 4], eps=0.1), [2, 3, 4]),
    "rms_norm([3, 4], eps=0.1)": (lambda: nn.RMSNorm([3, 4], eps=0.1), [2, 3, 4]),
    "group_norm(2, 6)": (lambda: nn.GroupNorm(2, 6), [2, 6, 3, 2]),
    "group_norm(2, 6, bias=false)": (lambda: nn.GroupNorm(2, 6, bias=False), [3, 6]),
    "batch_norm(3, 0.1, 0.3)": (lambda: nn.BatchNorm2d(3, 0.1, 0.3), [2, 3, 4, 2]),
    "batch_norm(3, track_running_stats=false)": (
        lambda: nn.BatchNorm1d(3, track_running_stats=False),
        [5, 3],
    ),
    "rnn_cell(3, 4, nonlinearity='relu')": (lambda: nn.RNNCell(3, 4, nonlinearity="relu"), [3]),
    "conv2d(3, 4, 3, stride=2, padding=1)": (lambda: nn.Conv2d(3, 4, 3, 2, 1), [2, 3, 8, 7]),
    "conv2d(16, 2, [2, 3], [2, 1], [0, 2])": (
        lambda: nn.Conv2d(16, 2, (2, 3), (2, 1), (0, 2)),
        [2, 16, 5, 4],
    ),
    "conv2d(2, 3, 3, padding='same', bias=false)": (
        lambda: nn.Conv2d(2, 3, 3, padding="same", bias=False),
        [2, 4, 4],
    ),
    "conv1d(4, 6, 3, 2, 2, 2, 2, padding_mode='reflect')": (
        lambda: nn.Conv1d(4, 6, 3, 2, 2, 2, 2, padding_mode="reflect"),
        [2, 4, 7],
    ),
    "conv2d(2, 4, [3, 2], padding='same', dilation=2, groups=2, padding_mode='circular')": (
        lambda: nn.Conv2d(2, 4, (3, 2), 1, "same", 2, 2, padding_mode="circular"),
        [2, 4, 5],
    ),
    "sequential(conv3d(1, 2, 2), conv_transpose3d(2, 1, 2, bias=false))": (
        lambda: nn.Sequential(nn.Conv3d(1, 2, 2), nn.ConvTranspose3d(2, 1, 2, bias=False)),
        [1, 1, 3, 2, 3],
    ),
    "sequential(conv_transpose2d(4, 6, 3, 2, 1, 1, 2), conv_transpose1d(4, 2, 2, dilation=2))": (
        lambda: nn.Sequential(
            nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, 2), nn.ConvTranspose1d(4, 2, 2, dilation=2)
        ),
        [4, 2, 3],
    ),
    "batch_renorm(3, 0.1, warmup_steps=0)": (
        lambda: BatchRenorm1d(3, momentum=0.1, warmup_steps=0),
        [5, 3, 2],
    ),
}


def source_for(layer, inputs, call):
    """With a step of 1, the change in each param is its gradient."""
    return f"""
        module m = {layer}
        optimizer opt = sgd(m, lr=1.0)
        entry f({signature(inputs)}) {{
          {call}
          minimize(sum(sin(y)), opt)
          dx = grad(sum(sin(y)), x) if dtype(x) == f32 else 0
          return y, dx
        }}"""


def assert_same_step(model, device, module, inputs, forward):
    state = prefixed("m", module.state_dict())
    result = model.run("f", arrays(inputs), device=device, state=state)
    x = inputs["x"].requires_grad_(inputs["x"].is_floating_point())
    y = forward()
    y.sin().sum().backward()
    torch.optim.SGD(module.parameters(), lr=1.0).step()
    assert {name for name in result.state if name.startswith("m.")} == set(state)
    assert_all_close(result.outputs, {"y": y, "dx": 0 if x.grad is None else x.grad}, 2e-5)
    expected = prefixed("m", module.state_dict())
    expected.pop("m.num_batches_tracked", None)  # TorchRL's runs on past the warm-up.
    assert_all_close(result.state, expected, 2e-5)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_matches_pytorch(build, host_device, layer):
    make, shape = LAYERS[layer]
    module, inputs = make(), {"x": torch.randn(shape)}
    for weight in module.parameters():
        nn.init.normal_(weight, std=0.3)
    model = build(source_for(layer, inputs, "y = m(x)"))
    assert_same_step(model, host_device, module, inputs, lambda: module(inputs["x"]))


def test_embedding_matches_pytorch(build, host_device):
    module, inputs = nn.Embedding(5, 3), {"x": torch.tensor([[0, 4], [4, 2]])}
    model = build(source_for("embedding(5, 3)", inputs, "y = m(x)"))
    assert_same_step(model, host_device, module, inputs, lambda: module(inputs["x"]))


def test_batch_renorm_follows_torchrl_through_its_warm_up(build, host_device):
    module, x = BatchRenorm1d(3, momentum=0.2, warmup_steps=2), 3 * torch.randn(6, 3) + 1
    model = build("""
        module m = batch_renorm(3, momentum=0.2, warmup_steps=2)
        entry f(x: f32[6, 3]) {
          first, second, third = [m(x * i) for i in [1, 2, 3]]
          frozen = m(x, training=false)
          return first, second, third, frozen
        }""")
    expected = {name: module(x * (i + 1)) for i, name in enumerate(["first", "second", "third"])}
    expected["frozen"] = module.eval()(x)
    result = model.run("f", arrays({"x": x}), device=host_device)
    assert_all_close(result.outputs, expected)
    assert result.state["m.num_batches_tracked"] == 2


def test_batch_norm_keeps_pytorchs_statistics(build, host_device):
    module, x = nn.BatchNorm1d(3, momentum=None, affine=False), 3 * torch.randn(6, 3) + 1
    model = build("""
        module m = batch_norm(3, momentum=none, affine=false)
        entry f(x: f32[N <= 8, 3], training: bool[]) {
          first, second, frozen = m(x), m(2 * x, training), m(x, not training)
          return first, second, frozen
        }""")
    expected = {"first": module(x), "second": module(2 * x), "frozen": module.eval()(x)}
    result = model.run("f", arrays({"x": x, "training": True}), device=host_device)
    assert_all_close(result.outputs, expected)
    assert_all_close(result.state, prefixed("m", module.state_dict()))


def joined_lstm_results(module, x):
    y, (h, c) = module(x)
    return torch.cat([y.flatten(1), h.transpose(0, 1).flatten(1), c.transpose(0, 1).flatten(1)], 1)


# A layer, its twin, its call, and the twin's.
CALLED = {
    "bilinear(3, 2, 4)": (
        lambda: nn.Bilinear(3, 2, 4),
        "m(x, x[..., 1:])",
        lambda m, x: m(x, x[..., 1:]),
    ),
    "gru_cell(3, 3, bias=false)": (
        lambda: nn.GRUCell(3, 3, bias=False),
        "m(x[0], x[1])",
        lambda m, x: m(x[0], x[1]),
    ),
    "lstm_cell(3, 4)": (
        lambda: nn.LSTMCell(3, 4),
        "cat(m(x[0], *m(x[1], m(x[0]))))",
        lambda m, x: torch.cat(m(x[0], m(x[1], m(x[0])))),
    ),
    "rnn(3, 4, 2, dropout=0.5)": (
        lambda: nn.RNN(3, 4, 2, dropout=0.5, batch_first=True).eval(),
        "m(x, training=false)[0]",
        lambda m, x: m(x)[0],
    ),
    "gru(3, 4, 2, dropout=1.0)": (
        lambda: nn.GRU(3, 4, 2, dropout=1.0, batch_first=True),
        "m(x)[0]",
        lambda m, x: m(x)[0],
    ),
    "lstm(3, 4, 2, bidirectional=true, proj_size=2)": (
        lambda: nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True, proj_size=2),
        "cat([flatten(part, 1) for part in m(x)], 1)",
        joined_lstm_results,
    ),
}


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("layer", CALLED)
def test_layer_with_more_arguments_matches_pytorch(build, host_device, layer):
    make, call, forward = CALLED[layer]
    module, inputs = make(), {"x": torch.randn(2, 5, 3)}
    model = build(source_for(layer, inputs, f"y = {call}"))
    assert_same_step(model, host_device, module, inputs, lambda: forward(module, inputs["x"]))


def run_recurrent(module, x, states):
    """PyTorch's states are [layers, batch, hidden]."""
    given = [state.transpose(0, 1).contiguous() for state in states]
    y, finals = module(x, tuple(given) if len(given) == 2 else given[0])
    return y, [final.transpose(0, 1) for final in (finals if len(given) == 2 else [finals])]


def run_step_by_step(module, x, states, is_init, mask):
    outputs = []
    for t in range(x.shape[1]):
        real, reset = mask[:, t, None, None], is_init[:, t, None, None]
        started = [torch.where(reset, 0, state) for state in states]
        y, after = run_recurrent(module, torch.where(real, x[:, t : t + 1], 0), started)
        states = [torch.where(real, new, old) for new, old in zip(after, states, strict=True)]
        outputs.append(torch.where(real, y, 0))
    return torch.cat(outputs, 1), states


@pytest.mark.parametrize("variant", ["plain", "flags", "steps"])
@pytest.mark.parametrize(
    ("layer", "kind", "names"), [("lstm", nn.LSTM, "hc"), ("gru", nn.GRU, "h")]
)
def test_recurrent_layer_matches_pytorch(build, host_device, layer, kind, names, variant):
    module = kind(3, 4, num_layers=2, batch_first=True)
    inputs = {"x": torch.randn(3, 5, 3)} | {name: torch.randn(3, 2, 4) for name in names}
    is_init, mask = torch.rand(3, 5) < 0.3, torch.rand(3, 5) < 0.7
    states = ", ".join(names)
    call = f"y, {states} = m(x, {states})"
    if variant != "plain":
        inputs |= {"is_init": is_init, "mask": mask}
        inputs["x"][~mask] = math.nan
        call = f"y, {states} = m(x, {states}, is_init=is_init, mask=mask)"
    if variant == "steps":
        call = f"""ys = []
          for t in range(5) {{
            y, {states} = m(x[:, t], {states}, is_init=is_init[:, t], mask=mask[:, t])
            ys += [y]
          }}
          y = stack(ys, 1)"""
    model = build(source_for(f"{layer}(3, 4, 2)", inputs, f"{call}\ny = cat([y, {states}], 1)"))

    def forward():
        arguments = module, inputs["x"], [inputs[name] for name in names]
        if variant == "plain":
            y, finals = run_recurrent(*arguments)
        else:
            y, finals = run_step_by_step(*arguments, is_init, mask)
        return torch.cat([y, *finals], 1)

    assert_same_step(model, host_device, module, inputs, forward)


INITIALISED = """
    module dense = linear(100, 80)
    module conv = conv2d(8, 100, 3)
    module grouped = conv1d(60, 100, 4, groups=2)
    module spread = conv_transpose2d(100, 16, 3, groups=2)
    module core = lstm(30, 64)
    module table = embedding(100, 80)
    param xavier = xavier_uniform([100, 20, 4], gain=2.0)
    param xavier_n = xavier_normal([100, 80])
    param kaiming = kaiming_uniform([100, 80])
    param kaiming_n = kaiming_normal([100, 80], a=1.0)
    param wide = orthogonal([20, 7, 7], gain=2.0)
    param tall = orthogonal([50, 20])
    param square = orthogonal([48, 48])
    entry f() {}
"""


def test_initial_values_are_distributed_as_in_pytorch(build, host_device):
    state = build(INITIALISED).run("f", device=host_device).state
    bounds = {
        "dense.weight": 0.1,
        "conv.weight": 72**-0.5,
        "grouped.weight": 120**-0.5,
        "spread.weight": 72**-0.5,
        "core.weight_ih_l0": 0.125,
        "core.weight_hh_l0": 0.125,
        "xavier": 2 * math.sqrt(6 / 480),
        "kaiming": math.sqrt(6 / 80),
    }
    for name, bound in bounds.items():
        assert 0.99 * bound < np.abs(state[name]).max() <= bound * (1 + 1e-6), name
    deviations = {name: bound / math.sqrt(3) for name, bound in bounds.items()}
    deviations |= {"table.weight": 1, "xavier_n": math.sqrt(2 / 180), "kaiming_n": 80**-0.5}
    for name, deviation in deviations.items():
        assert state[name].std() == pytest.approx(deviation, rel=0.04), name
        assert abs(state[name].mean()) < 0.06 * deviation, name
    assert 0.08 < np.abs(state["dense.bias"]).max() <= 0.1
    wide, tall, square = state["wide"].reshape(20, 49), state["tall"], state["square"]
    np.testing.assert_allclose(wide @ wide.T, 4 * np.eye(20), atol=1e-5)
    np.testing.assert_allclose(tall.T @ tall, np.eye(20), atol=1e-5)
    np.testing.assert_allclose(square @ square.T, np.eye(48), atol=1e-5)


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ("lstm(2, 2, 2, true, true)", "there is no batch_first"),
        ("conv2d(1, 1, 2, 1, 0, 2)", "sixth argument is bias"),
        ("conv2d(2, 2, 2, 1, 0, 1, 2)", "sixth argument is bias"),
    ],
)
def test_pytorchs_order_of_arguments_is_not_misread(tmp_path, layer, words):
    (tmp_path / "m.ir").write_text(f"module m = {layer}\nentry f() {{\n}}")
    assert words in harness.refusal(tmp_path / "m.ir", "--emit", "graph")
