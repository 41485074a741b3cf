"""The examples of polc.jit, and the benchmark's twins on the test GPU."""

import json
import runpy
import sys

import pytest
import torch

import harness
import polc
from bench.peers import torch_steps
from bench.workloads import WORKLOADS

UPDATES = [each for each in WORKLOADS if each.entry == "update"]
CUDA = "--target", "cuda", "--arch", "sm_80"


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    try:
        return runpy.run_path(str(harness.ROOT / "examples/python" / name))["main"]()
    finally:
        torch.set_flush_denormal(False)


def test_torchrl_trains_with_its_collector_and_buffer(monkeypatch, capsys):
    result = run_example(monkeypatch, "sac_torchrl.py", "--steps", 1200, "--episodes", 1)
    assert -2000 < result < 0
    assert f"polc: return {result:.0f}" in capsys.readouterr().out


def test_c_goes_on_training(monkeypatch, tmp_path):
    assert run_example(monkeypatch, "jit_to_c.py", tmp_path) == 0


@pytest.mark.parametrize("workload", UPDATES, ids=lambda each: each.model)
def test_a_twin_needs_few_launches(workload, tmp_path):
    harness.require("cuda")
    jitted = polc.jit(torch_steps.make_step(workload))
    jitted(*torch_steps.make_batches(workload)[0])
    (tmp_path / "twin.ir").write_text(jitted.source)
    twin, by_hand = (
        json.loads(harness.polc("explain", source, *CUDA, "--json").stdout)["entries"][entry]
        for source, entry in ((tmp_path / "twin.ir", "step"), (workload.source, "update"))
    )
    assert twin["cuda_launches"] <= 1.5 * by_hand["cuda_launches"]


@pytest.mark.parametrize("workload", UPDATES, ids=lambda each: each.model)
def test_a_twin_passes_check_on_the_test_gpu(workload, tmp_path):
    """With four rows, and from the weights that it has trained."""
    harness.require("cuda")
    jitted = polc.jit(torch_steps.make_step(workload))
    jitted(*(each[:4] for each in torch_steps.make_batches(workload)[0]))
    jitted.save(tmp_path)
    state = "--load", tmp_path / "model.safetensors"
    harness.polc("check", tmp_path / "model.ir", *CUDA, *state, "--steps", 1)
