"""from_torch against the module itself: values, gradients, weights and errors."""

import copy
import re

import numpy as np
import pytest
import torch
import torch_cases as cases
from importing import assert_close, assert_same_outputs, extended
from safetensors.torch import save_file
from torch import nn
from torch.utils._pytree import tree_leaves

import polc


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def perturbed(module):
    """Norms start as the identity, which would hide a mistake."""
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.1 * torch.rand_like(tensor)
    return module


@pytest.mark.parametrize("group", ["ELEMENTWISE", "REDUCTIONS", "SHAPES"])
def test_tensor_functions_and_their_gradients(group):
    module = cases.Functions(getattr(cases, group))
    x, index = torch.randn(3, 4, 6), torch.randint(4, (3, 4))
    imported = polc.from_torch(module, (x, index))
    assert imported.forward(x, index)._fields == tuple(module.functions)
    assert_same_outputs(imported.forward, module, x, index)

    x.requires_grad_()
    values = {name: y for name, y in module(x, index).items() if y.requires_grad}
    values.pop("division", None)  # PyTorch has no gradient for floor division.
    lines = [f"{', '.join(f'y_{name}' for name in module.functions)} = net(x, index)"]
    lines += [f"d_{name} = grad(sum(sin(y_{name})), x)" for name in values]
    lines += [f"return {', '.join(f'd_{name}' for name in values)}"]
    body = "\n".join(lines)
    source = f"{imported.source}entry gradients(x: f32[3, 4, 6], index: i64[3, 4]) {{\n{body}\n}}"
    gradients = polc.compile(source=source).gradients(x, index)
    for actual, (name, y) in zip(gradients, values.items(), strict=True):
        (expected,) = torch.autograd.grad(y.sin().sum(), x, retain_graph=True)
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=2e-4, err_msg=name)


@pytest.mark.parametrize(
    ("layers", "shape"), [(cases.image_layers, (2, 4, 7, 8)), (cases.sequence_layers, (2, 5, 4))]
)
def test_layers_at_the_example_size_and_another(layers, shape):
    module = perturbed(cases.Layers(layers())).eval()
    x = torch.randn(shape)
    imported = polc.from_torch(module, x)
    assert_same_outputs(imported.forward, module, x)
    assert list(imported.state_dict()) == list(module.state_dict())

    outputs = ", ".join(imported.forward(x)._fields)
    more = torch.randn(3, *shape[1:])
    entry = f"entry more(x: f32{list(more.shape)}) {{\n {outputs} = net(x)\n return {outputs}\n}}"
    assert_same_outputs(extended(imported, entry).more, module, more)


def test_a_sequential_reads_well_trains_and_goes_back():
    module = nn.Sequential(nn.Flatten(), nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 2))
    imported = polc.from_torch(module, torch.zeros(1, 2, 3))
    assert "linear(6, 8)" in imported.source
    assert len(imported.source.splitlines()) < 25
    model = polc.compile(
        source=imported.source
        + """
        optimizer opt = sgd(net, lr=0.1)
        entry update(x: f32[16, 2, 3], target: f32[16, 2]) {
          minimize(mse_loss(net(x), target), opt)
        }"""
    )
    model.load_state_dict(module.state_dict(), module="net")
    x, target = torch.randn(16, 2, 3), torch.randn(16, 2)
    twin = copy.deepcopy(module)
    optimizer = torch.optim.SGD(twin.parameters(), lr=0.1)
    for _ in range(3):
        model.update(x, target)
        optimizer.zero_grad()
        nn.functional.mse_loss(twin(x), target).backward()
        optimizer.step()
    imported.copy_state(model)
    module.load_state_dict(imported.state_dict())
    torch.testing.assert_close(module.state_dict(), twin.state_dict())


class Awkward(nn.Module):
    """Its names hide the library's, are keywords or are not names, and it shares and freezes."""

    def __init__(self):
        super().__init__()
        self.linear, self.head = nn.Linear(4, 4), nn.Linear(4, 4)
        self.again = self.linear
        self.lstm = nn.LSTM(4, 4, batch_first=True)
        self.layer = nn.ModuleDict({"a-b": nn.Linear(4, 4), "none": nn.Embedding(5, 4, 0)})
        self.layer["a-b"].weight = self.head.weight
        self.scales = nn.ParameterList([torch.randn(4)])
        self.frozen = nn.Parameter(torch.randn(4), requires_grad=False)
        self.unused = nn.Linear(1, 1)
        self.nothing = nn.Parameter(torch.empty(0))
        self.register_buffer("mean", torch.randn(4))
        self.register_buffer("table", torch.randn(200, 4), persistent=False)
        self.offset = torch.randn(4)

    def forward(self, shape, state, tokens, gain=2.0):
        x = self.again(self.linear(shape - self.mean)) * self.scales[0] * gain + self.frozen
        x = self.layer["a-b"](x - x.mean(-1, keepdim=True)) + self.layer["none"](tokens)
        y, state = self.lstm(x + self.offset + self.table[tokens], state)
        return self.head(y), state, None


def test_its_own_state_dict_loads(tmp_path):
    module, x = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).eval(), torch.randn(2, 3)
    imported = polc.from_torch(module, x)
    artifacts = [polc.load(imported.path) for _ in range(2)]
    save_file(imported.state_dict(), tmp_path / "own")
    artifacts[0].load(tmp_path / "own")
    artifacts[1].load_state_dict(imported.state_dict())
    for artifact in artifacts:
        assert_same_outputs(artifact.forward, module, x)
    two = polc.compile(source=imported.source + "module target = copy(net)")
    with pytest.raises(polc.InvalidArgument, match=r"no state named '0\.bias'; start"):
        two.load(tmp_path / "own", partial=True)


def test_awkward_names_and_shared_state(tmp_path):
    module = Awkward()
    state = torch.randn(1, 1, 4)
    inputs = torch.randn(1, 3, 4), (state, state), torch.randint(5, (1, 3))
    imported = polc.from_torch(module, inputs)
    inputs = inputs[0], (state, -state), inputs[2]
    expected = tree_leaves(module(*inputs))[:3]
    for actual, value in zip(imported.forward(*tree_leaves(inputs)), expected, strict=True):
        assert_close(actual, value)
    assert "buffer frozen" in imported.source
    assert "expect_shape(tokens, [batch, steps]" in imported.source
    torch.testing.assert_close(imported.state_dict(), module.state_dict(), rtol=0, atol=0)
    other = Awkward()
    imported.load_state_dict(other.state_dict())
    save_file(imported.state_dict(), tmp_path / "own")
    imported.load_state_dict(module.state_dict())
    imported.load(tmp_path / "own")
    module.load_state_dict(imported.state_dict())
    torch.testing.assert_close(module.state_dict(), other.state_dict(), rtol=0, atol=0)


def test_a_compiled_module_with_a_dict_for_its_argument():
    class Keyed(nn.Linear):
        def forward(self, obs):
            return super().forward(obs["a"] - obs["b"])

    module, obs = Keyed(3, 2), {"a": torch.randn(3), "b": torch.randn(3)}
    wrapper = torch.compile(module)
    imported = polc.from_torch(wrapper, obs)
    assert_same_outputs(imported.forward, module, obs)
    wrapper.load_state_dict(imported.state_dict())


def test_training_mode_keeps_statistics_and_drops_out():
    class Training(nn.BatchNorm1d):
        def forward(self, x):
            return super().forward(x), nn.functional.dropout(torch.ones_like(x), 0.25)

    module = perturbed(Training(50))
    imported = polc.from_torch(module, torch.zeros(40, 50))
    masks = []
    for x in torch.randn(2, 40, 50):
        normal, mask = imported.forward(x)
        assert_close(normal, module(x)[0])
        assert np.unique(mask).tolist() == pytest.approx([0, 4 / 3])
        assert mask.mean() == pytest.approx(1, abs=0.06)
        masks.append(mask)
    assert not np.array_equal(*masks)
    torch.testing.assert_close(imported.state_dict(), module.state_dict())


def test_draws_have_the_right_moments():
    distributions = torch.distributions
    draws = {  # Each has the mean 2 and the deviation 1.
        "rsample": lambda x, i: distributions.Normal(x + 2, 1).rsample(),
        "sample": lambda x, i: distributions.Normal(x + 2, x + 1).sample(),
        "uniform": lambda x, i: torch.empty_like(x).uniform_(2 - 3**0.5, 2 + 3**0.5),
        "exponential": lambda x, i: 1 + torch.empty_like(x).exponential_(),
        "bernoulli": lambda x, i: 1 + 2 * torch.bernoulli(x + 0.5),
        "integer": lambda x, i: 1 + 2 * torch.randint(2, x.shape),
        "categorical": lambda x, i: 1 + 2 * distributions.Categorical(logits=i).sample(),
    }
    inputs = torch.zeros(4000), torch.zeros(4000, 2)
    outputs = polc.from_torch(cases.Functions(draws), inputs).forward(*inputs)
    for name, draw in outputs._asdict().items():
        assert (draw.mean(), draw.std()) == pytest.approx((2, 1), abs=0.1), name


def test_torchrl_networks():
    from torchrl.modules import MLP, ConvNet

    class Both(nn.Module):
        def __init__(self):
            super().__init__()
            self.pixels = ConvNet(num_cells=[4, 4], kernel_sizes=[3, 2], strides=[2, 1])
            self.head = MLP(out_features=(2, 3), num_cells=[8], norm_class=nn.LazyBatchNorm1d)

        def forward(self, image, state):
            return self.head(self.pixels(image / 255), state)

    module, inputs = Both().eval(), (torch.randint(256, (2, 3, 9, 9)).byte(), torch.randn(2, 5))
    assert_same_outputs(polc.from_torch(module, inputs).forward, module, *inputs)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, i: torch.linalg.inv(x), "linalg_inv"),
        (lambda x, i: x[x > 0], "index"),
        (lambda x, i: x.half(), "to torch.float16"),
        (lambda x, i: x if x.sum() > 0 else -x, "depends on a tensor's values"),
    ],
)
def test_an_unsupported_operation_is_named_with_its_line(function, message):
    class Unusual(nn.Module):
        def forward(self, x):
            return function(x, None)

    with pytest.raises(polc.UnsupportedOperation, match=message) as raised:
        polc.from_torch(Unusual(), torch.eye(3))
    assert re.search(r'File ".*test_from_torch.py", line \d+.*\n.*x, ', str(raised.value))
