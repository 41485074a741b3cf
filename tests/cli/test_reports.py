"""polc check, bench and explain."""

import json
import re

import pytest

from harness import LEARNER, polc

SAMPLER = """
param w: f32[40] = randn([40])
buffer average: f32[40] = 0.0
buffer count: i64[] = 0
optimizer opt = adam(w, lr=0.010)
entry update(x: f32[N <= 9, 40]) {
  noise = randn([40]) * 1.0000
  loss = mean((x * w - 1.0000) ** 2)
  minimize(loss, opt)
  assign(average, 0.9000 * average + 0.1 * w)
  assign(count, count + 1)
  return noise, loss
}
"""


def test_check_reports_each_output_and_state(build, compiled_device):
    report = build(SAMPLER).check(compiled_device).stdout
    for name in ("output +noise", "output +loss", "state +w", "state +opt.w.exp_avg_sq"):
        assert re.search(rf"^  {name} +\S+e[-+]\d+ +\S+e[-+]\d+ +ok$", report, re.MULTILINE)


def test_check_takes_source(build, compiled_device):
    assert "ok: " in polc("check", build(SAMPLER).path, "--device", compiled_device).stdout


@pytest.mark.parametrize(
    ("right", "wrong", "culprit"),
    [
        ("* 1.0000", "* 1.0001", "noise"),
        ("- 1.0000", "- 1.0010", "opt.w.exp_avg"),
        ("0.9000", "0.9001", "average"),
        ("count + 1", "count + 2", "count"),
        ("lr=0.010", "lr=0.011", "opt.lr"),
    ],
)
def test_check_finds_a_planted_fault(build, compiled_device, tmp_path, right, wrong, culprit):
    """The artifact's own copy of its source is changed, so its code no longer means the same."""
    artifact = build(SAMPLER).artifact(compiled_device).read_bytes()
    planted = SAMPLER.replace(right, wrong)
    (tmp_path / "m.so").write_bytes(artifact.replace(SAMPLER.encode(), planted.encode()))
    done = polc("check", tmp_path / "m.so", check=False)
    assert done.returncode == 1
    assert re.search(rf" {culprit} .* FAIL: at step \d, element \d+ is .* reference", done.stdout)


def test_bench_times_stages_with_their_lines(build, compiled_device):
    model = build(LEARNER)
    done = model.command("bench", compiled_device, "--time", 1, "--json", "--threads", 1)
    report = json.loads(done.stdout)
    assert report["device"] == compiled_device
    assert report["entries"].keys() == model.explain(compiled_device)["entries"].keys()
    update = report["entries"]["update"]
    assert 0 < update["min_us"] <= update["median_us"]
    assert any("learner.ir:" in stage["lines"] for stage in update["stages"])
    text = model.command("bench", compiled_device, "update", "--time", 1).stdout
    assert re.search(r"update: [\d.]+ us a call.*source lines.*learner.ir:", text, re.DOTALL)


def test_explain_counts(build, compiled_device):
    act = build(LEARNER).explain(compiled_device)["entries"]["act"]
    assert act["matmul_flops"] == 2 * 16 * (5 * 24 + 24 * 3)
    assert act["inputs"]["obs"] == {"dtype": "f32", "shape": [16, 5], "bounds": ["N", None]}
    assert (act["cpu_barriers"] > 0) == (compiled_device == "cpu")
    assert (act["cuda_launches"] > 0) == (compiled_device == "cuda")
    assert act["scratch_bytes"] >= 0


def test_explain_shows_who_shares_what(build):
    model = build("""
module net = ensemble(2, linear(3, 2))
module target = copy(net)
module acting = alias(net)
entry f(x: f32[4, 3]) {
  y = acting(x) - target(x)
  return y
}
""")
    text = polc("explain", model.path, "--target", "cpu").stdout
    assert "target starts as a copy of net" in text
    assert "acting shares the state of net (alias)" in text
    assert re.search(r"net.weight +param +f32\[2, 2, 3\]", text)
    assert re.search(r"matmul .* model.ir:6", text)
