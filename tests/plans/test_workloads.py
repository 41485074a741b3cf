"""Models off the small MLP's path: their plans at full size, and their results at a small one."""

import json
import re

import pytest

import harness

WORKLOADS = harness.ROOT / "bench" / "models"
SMALL = json.loads((WORKLOADS / "small.json").read_text())
ON_CUDA = {
    "ensemble.ir": "members",
    "residual_critic.ir": "mixed",
    "transformer.ir": "members",
    "whole_run.ir": "rows",
    "wide_cell.ir": "stepwise",
    "world_model.ir": "stepwise",
}


@pytest.mark.parametrize("name", SMALL)
def test_a_workload_matches_the_reference(build, name):
    build(WORKLOADS / name, SMALL[name]).check("cpu", "--steps", 1)


@pytest.mark.parametrize("name", ON_CUDA)
def test_a_workload_matches_under_the_schedule_that_it_stands_for(build, compiled_device, name):
    model = build(WORKLOADS / name, SMALL[name], ["--schedule", ON_CUDA[name]])
    model.check(compiled_device, "--steps", 1)


def cuda_update(build, model, **defines):
    return build(model, defines).explain("cuda")["entries"]["update"]["cuda"]


def test_each_step_of_a_wide_cell_fills_the_gpu(build):
    update = cuda_update(build, WORKLOADS / "wide_cell.ir")
    assert min(each["blocks"] for each in update["launches"] if each["repeats"] == 64) >= 100
    assert update["modelled_us"] < 15_000


def test_a_wide_lstm_goes_step_by_step(build):
    update = cuda_update(build, harness.MODELS / "ppo_lstm.ir", H=512)
    assert update["schedule"] == "stepwise"
    assert update["modelled_us"] < 1200


@pytest.mark.parametrize("target", harness.COMPILED_DEVICES)
def test_a_stepwise_loop_has_no_more_kernels_for_more_steps(target):
    harness.require(target)
    counts = set()
    for steps in (64, 128, 1024):
        flags = f"-DT={steps}", "--target", target, "--emit", "plan"
        plan = harness.polc(WORKLOADS / "wide_cell.ir", *flags).stdout
        loops = re.findall(r"^  for t0 .*\n(?:    .*\n)*", plan, re.M)
        counts.add(tuple(len(re.findall(r"(?:map|matmul) \[", loop)) for loop in loops))
    assert len(counts) == 1 and len(counts.pop()) == 2


def test_a_large_ensemble_keeps_its_activations_out_of_scratch(build):
    update = build(WORKLOADS / "ensemble.ir", {"P": 256}).explain()["entries"]["update"]
    assert update["scratch_bytes"] < 1024
    assert update["cpu_barriers"] == 2


def test_a_long_concatenation_with_many_readers_is_right(build):
    source = """entry f(x: f32[40, 64], w: f32[40, 2560]) {
      joined = cat([tanh(x[i] * i) for i in range(40)])
      y = stack([amax(joined * w[i]) for i in range(40)])
      return y
    }"""
    build(source).check("cpu")


@pytest.mark.parametrize("name", ["norm_blocks", "params", "elementwise_steps"])
def test_a_task_that_is_cut_into_several_functions_is_right(build, name):
    size = {"norm_blocks": 24, "params": 100, "elementwise_steps": 300}[name]
    model = build(WORKLOADS / "growing" / f"{name}.ir", {"N": size})
    assert "_part1(" in harness.polc(model.path, *model.flags, "--emit", "llvm").stdout
    model.check("cpu", "--steps", 1)


def test_a_pass_of_one_row_reads_its_panels_as_they_were_packed(build, tmp_path):
    source = """module enc = linear(40, 72)
    module head = linear(72, 8)
    optimizer opt = sgd(head, lr=1e-3)
    entry update(x: f32[1024, 40], z: f32[1024, 4, 72]) {
      loss = mean(head(tanh(enc(x)[:, none] + z)) ** 2)
      minimize(loss, opt)
      return loss
    }"""
    (tmp_path / "schedule").write_text("[cpu update]\npass_rows = 4")
    build(source, flags=["--schedule", tmp_path / "schedule"]).check("cpu", "--steps", 1)


def test_a_convolutions_patches_are_not_hoisted_past_the_budget(tmp_path, compiled_device):
    (tmp_path / "model.ir").write_text("""module conv = conv2d(1, 8, 16)
    entry f(x: f32[256, 8, 1, 48, 48]) {
      h, _ = scan(lambda h, e: [tanh(h + conv(e)), none], zeros([8, 8, 33, 33]), x)
      return h
    }""")
    plan = harness.polc(tmp_path / "model.ir", "--target", compiled_device, "--emit", "plan").stdout
    assert int(re.search(r"entry f: (\d+) scratch", plan)[1]) < 16 << 20
