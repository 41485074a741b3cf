"""An unknown name gets a real substitute or nothing, and a habit from Python its spelling here."""

import pytest

from harness import refusal

HABITS = {
    'y = {"a": x}': "record(a=1, b=x)",
    "y = dict(a=x)": "record(a=1, b=x)",
    'y = fields["a"]': "r.name",
    "items.append(x)": "items += [item]",
    "y = [a * b for a in items for b in items]": "outer loop",
    "y = x.max(dim=0).values": "values, indices =",
    "while x > 0 { }": "for i in range(n)",
    "while (true) { }": "for i in range(n)",
    'assert x > 0, "text"': "assert(condition, message)",
    'raise ValueError("text")': "error(message)",
    'y = f"{x}"': "str(x)",
    "opt.step(x)": "apply_gradients(opt, grads)",
    "opt.zero_grad()": "nothing to clear",
    "opt.param_groups[0]": "assign(opt.lr, value)",
    "x.sum().backward()": "minimize(loss, opt)",
    "clip_grad_norm_(net, 1)": "max_grad_norm=",
    "y = net[0].weight.grad": "grad(loss, x)",
    "net.eval()": "training=",
    "x.clamp_(0, 1)": "nothing works in place",
    "y = x.to(f32)": "f32(x)",
    "y = x.sum": "x.sum()",
    'y = zeros(2, device="cuda")': "when the model is created",
}
SLIPS = {
    "rleu": "relu",
    "tanhh": "tanh",
    "sigmod": "sigmoid",
    "unsqeeze": "unsqueeze",
    "logsoftmax": "log_softmax",
    "LayerNorm": "layer_norm",
    "itmes": "items",
}
OTHER_FUNCTIONS = "svd det inv isin rrelu prelu igamma nadam softmin logspace"


@pytest.fixture
def message(tmp_path):
    def first_line(statement):
        (tmp_path / "model.ir").write_text(f"""
            module net = mlp(2, [2], 2)
            optimizer opt = adam(net)
            entry f(x: f32[2]) {{
              items, fields = [x], record(a=x)
              {statement}
            }}""")
        return refusal(tmp_path / "model.ir", "--emit", "graph").splitlines()[0]

    return first_line


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_gets_its_spelling(message, habit):
    assert HABITS[habit] in message(habit)


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_gets_the_name(message, slip):
    assert message(f"y = {slip}(x)").endswith(f"did you mean '{SLIPS[slip]}'?")


@pytest.mark.parametrize("name", OTHER_FUNCTIONS.split())
def test_another_function_gets_nothing(message, name):
    said = message(f"y = {name}(x)")
    assert f"unknown name '{name}'" in said
    assert "did you mean" not in said
