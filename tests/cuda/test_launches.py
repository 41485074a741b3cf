"""The examples at their full sizes, as the compiler and the assembler report them."""

import json
import re
from functools import cache

import pytest

import harness

EXAMPLES = sorted(path.name for path in harness.MODELS.glob("*.ir"))
ARCHITECTURES = ["sm_80", "sm_90", "sm_120"]

# The launches, and the fewest blocks that the slowest of them may have.
LIMITS = {
    ("sac.ir", "act"): (1, 1),
    ("ppo_lstm.ir", "act"): (2, 16),
    ("ppo.ir", "advantages"): (1, 16),
    ("dqn.ir", "update"): (2, 64),
    ("ppo.ir", "update"): (4, 64),
    ("sac.ir", "update"): (14, 128),
    ("masac.ir", "update"): (15, 128),
    ("ppo_lstm.ir", "update"): (7, 32),
}


def architectures(name):
    """The longest models take NVRTC a minute for all three."""
    return ["sm_90"] if name in ("sac_residual.ir", "ppo_rsl.ir") else ARCHITECTURES


@cache
def entries(name):
    options = "--target", "cuda", "--arch", ",".join(architectures(name)), "--json"
    return json.loads(harness.polc("explain", harness.MODELS / name, *options).stdout)["entries"]


@pytest.mark.parametrize(("name", "entry"), LIMITS)
def test_launch_counts(name, entry):
    launches, fewest_blocks = LIMITS[name, entry]
    facts = entries(name)[entry]
    assert facts["cuda_launches"] == launches
    slowest = max(facts["cuda"]["launches"], key=lambda launch: launch["modelled_us"])
    assert slowest["blocks"] >= fewest_blocks


@pytest.mark.parametrize("name", EXAMPLES)
def test_nothing_spills(name):
    launches = [each for entry in entries(name).values() for each in entry["cuda"]["launches"]]
    kernels = [launch for launch in launches if launch["blocks"] > 0]
    assert kernels
    for kernel in kernels:
        spills = {arch: usage["spill_bytes"] for arch, usage in kernel["usage"].items()}
        assert spills == dict.fromkeys(architectures(name), 0), kernel["name"]


def plan_of_update(name, *flags):
    text = harness.polc(harness.MODELS / name, "--emit", "cuda-plan", *flags).stdout
    return text[text.index("entry update") :]


@pytest.mark.parametrize("steps", [2, 320, 3200])
def test_a_narrow_recurrence_has_few_launches_for_any_length(steps):
    plan = plan_of_update("ppo_lstm.ir", f"-DT={steps}")
    assert not re.search(r"^  for ", plan, re.MULTILINE)
    assert len(re.findall(r"^ *stage$", plan, re.MULTILINE)) <= 12


def test_a_large_batch_splits_its_weight_gradients_over_rows():
    plan = plan_of_update("ppo.ir", "-DB=65536")
    longest_sum = max(map(int, re.findall(r"(\d+) reduced", plan)))
    assert longest_sum <= 1024


def test_split_weight_gradients_are_right_in_any_order(build, tmp_path):
    model = build(harness.MODELS / "ppo.ir", {"B": 4100, "H": 16, "T": 2})
    model.check("cuda", "--steps", 1)
    for seed in ("1", "2"):
        saved = "--save", tmp_path / seed
        model.command("run", "cuda", "update", *saved, env={"TEST_GPU_SEED": seed})
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_only_large_matmuls_go_to_cublas():
    def calls(name):
        return [each["name"] for each in entries(name)["update"]["cuda"]["launches"]].count(
            "cublas"
        )

    assert calls("crossq.ir") > 0
    assert calls("sac.ir") == calls("masac.ir") == 0


def test_what_l2_cannot_hold_moves_at_the_speed_of_dram(build):
    def terabytes_a_second(mebibytes):
        source = f"""
            entry f(x: f32[{mebibytes << 17}]) {{
              y = 2 * x
              return y
            }}"""
        (launch,) = build(source).explain("cuda")["entries"]["f"]["cuda"]["launches"]
        return (mebibytes << 20) / launch["modelled_us"] / 1e6

    assert terabytes_a_second(48) > 4
    assert terabytes_a_second(2048) == pytest.approx(3.35, rel=0.01)


def test_passes_keep_a_large_batch_on_chip():
    plan = plan_of_update("ppo.ir", "-DB=65536", "--schedule", "passes")
    activation_bytes = 65536 * 64 * 4
    assert int(re.match(r"entry update: (\d+) scratch", plan)[1]) < activation_bytes / 2


def test_gradients_that_add_up_in_passes_are_right(build, tmp_path, compiled_device):
    schedule = tmp_path / "schedule"
    fields = "gradients_alone = false\npass_rows = 48\nfewest_tiles = 0"
    schedule.write_text(f"[{compiled_device} update]\n{fields}")
    model = build(harness.MODELS / "ppo.ir", {"B": 2304, "H": 16, "T": 2}, ["--schedule", schedule])
    plan = harness.polc(model.path, *model.flags, "--target", compiled_device, "--emit", "plan")
    assert "8 members of 1 rows" in plan.stdout
    model.check(compiled_device, "--steps", 1)
