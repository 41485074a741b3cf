"""A model made by from_torch exports, and the example of exporting runs."""

import ctypes
import re

import numpy as np
import onnx
import onnxruntime
import torch
from test_guides import run_example
from torch import nn

import harness
import polc


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.eyes = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ELU(), nn.MaxPool2d(2)
        )
        self.attention = nn.MultiheadAttention(9, 3, batch_first=True)
        self.memory = nn.LSTM(9, 8, batch_first=True)
        self.head = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 5), nn.Softmax(-1))

    def forward(self, image, h, c):
        x = self.eyes(image).flatten(2)
        _, (h, c) = self.memory(self.attention(x, x, x)[0], (h, c))
        probs = self.head(h[0])
        return {"probs": probs, "best": probs.topk(2).indices, "next_h": h, "next_c": c}


def test_an_imported_module_gives_pytorchs_results(tmp_path):
    torch.manual_seed(0)
    inputs = {
        "image": torch.randn(2, 2, 6, 6),
        "h": torch.randn(1, 2, 8),
        "c": torch.randn(1, 2, 8),
    }
    agent = Agent()
    agent(**inputs)  # The batch norm's statistics move.
    expected = {name: y.detach().numpy() for name, y in agent.eval()(**inputs).items()}
    model = polc.from_torch(agent, tuple(inputs.values()))
    model.export("forward", tmp_path / "agent.c")
    model.export("forward", tmp_path / "agent.onnx")

    arrays = {name: x.numpy() for name, x in inputs.items()}
    onnx.checker.check_model(tmp_path / "agent.onnx", full_check=True)
    operators = {node.op_type for node in onnx.load(tmp_path / "agent.onnx").graph.node}
    assert operators >= {"Conv", "Elu", "Gemm", "LayerNormalization", "Softmax"}
    from_onnx = onnxruntime.InferenceSession(tmp_path / "agent.onnx").run(list(expected), arrays)
    harness.execute("gcc", "-shared", "-fPIC", "agent.c", "-lm", "-o", "agent.so", cwd=tmp_path)
    from_c = list(map(np.zeros_like, expected.values()))
    pointers = (array.ctypes for array in (*arrays.values(), *from_c))
    ctypes.CDLL(tmp_path / "agent.so").agent_forward(*pointers)
    for outputs in (from_onnx, from_c):
        for found, wanted in zip(outputs, expected.values(), strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_a_recurrent_policy_gets_the_same_return_from_each_export(monkeypatch, capsys, tmp_path):
    assert run_example(monkeypatch, "export_recurrent.py", tmp_path, "--episodes", 2) == 0
    assert re.findall(r"return of (\S+)", capsys.readouterr().out) == ["500.0"] * 3
