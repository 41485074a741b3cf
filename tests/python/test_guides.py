"""Runs the Python examples at a small size, and the code in the docs."""

import csv
import re
import runpy
import sys

import pytest
import torch

import harness


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    try:
        return runpy.run_path(str(harness.ROOT / "examples/python" / name))["main"]()
    finally:
        torch.set_flush_denormal(False)


def test_sac_learns_pendulum(monkeypatch, tmp_path):
    sizes = "--hidden", 64, "--batch", 128, "--lr", 3e-3, "--steps", 7000
    log_once = "--every", 7000, "--episodes", 5, "--csv", tmp_path / "log"
    run_example(monkeypatch, "sac_gymnasium.py", "--agents", "polc", *sizes, *log_once)
    with (tmp_path / "log").open() as log:
        assert float(next(csv.DictReader(log))["return"]) > -400


def test_sac_runs_beside_pytorch(monkeypatch, capsys):
    options = "--hidden", 64, "--batch", 128, "--lr", 3e-3, "--episodes", 1
    run_example(monkeypatch, "sac_gymnasium.py", "--steps", 60, "--warmup", 40, *options)
    assert "times as fast as PyTorch" in capsys.readouterr().out


def test_a_stable_baselines_policy_is_served_from_c(monkeypatch, capsys, tmp_path):
    assert run_example(monkeypatch, "sb3_to_c.py", tmp_path, "--steps", 512) == 0
    assert "in 1000 of 1000 steps" in capsys.readouterr().out


@pytest.mark.parametrize(
    "page", ["python.md", "from-pytorch.md", "jit.md", "populations.md", "long-calls.md"]
)
def test_the_code_in_a_page_runs(page, monkeypatch, tmp_path):
    """Python blocks run in order. A block of the language is saved under the name that heads it."""
    monkeypatch.chdir(tmp_path)
    text, namespace = (harness.ROOT / "docs" / page).read_text(), {}
    blocks = list(re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL))
    assert any(block[1] == "python" for block in blocks)
    for block in blocks:
        if name := re.match(r"# (\w+\.ir)\n", block[2]):
            (tmp_path / name[1]).write_text(block[2])
        elif block[1] == "python":
            lines_before = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(lines_before + block[2], page, "exec"), namespace)
