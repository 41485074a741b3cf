"""Every example on the test GPU, at its small size, under both schedules."""

import json

import pytest

import harness

SMALL = json.loads((harness.MODELS / "small.json").read_text())


def small(build, name, *flags):
    return build(harness.MODELS / name, SMALL[name], flags)


def bits_after_each_entry(model, folder, *flags, seed):
    state, outputs = folder / "state.safetensors", folder / "outputs.safetensors"
    bits, load = [], []
    for entry in model.explain("cuda")["entries"]:
        files = *load, "--outputs", outputs, "--save", state
        model.command("run", "cuda", entry, *files, *flags, env={"TEST_GPU_SEED": str(seed)})
        bits += [outputs.read_bytes(), state.read_bytes()]
        load = ["--load", state]
    return bits


@pytest.mark.parametrize("schedule", ["rows", "layers"])
@pytest.mark.parametrize("name", SMALL)
def test_an_example_matches_the_reference_in_any_order(build, tmp_path, name, schedule):
    model = small(build, name, "--schedule", schedule)
    model.check("cuda", "--steps", 2)
    with_graph = bits_after_each_entry(model, tmp_path, seed=1)
    assert bits_after_each_entry(model, tmp_path, "--no-graph", seed=2) == with_graph


@pytest.mark.parametrize("name", ["ppo_epoch.ir", "td3.ir"])
def test_cublas_within_loops_and_beside_branches(build, counted, name):
    counters = counted(small(build, name, "--schedule", "cublas"), "check")
    assert counters["blas_calls_run"] > 0
    assert counters["parallel_graphs"] > 0


def test_a_card_that_is_too_old_is_refused(build):
    model = small(build, "dqn.ir", "--schedule", "rows")
    done = model.command("run", "cuda", "act", check=False, env={"TEST_GPU_ARCH": "75"})
    assert done.returncode == 1
    assert "sm_75" in done.stderr and "--arch" in done.stderr
