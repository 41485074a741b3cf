"""polc bench and polc explain."""

import json
import re

from harness import LEARNER, polc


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


def test_bench_says_what_each_stage_is_for(build, compiled_device):
    model = build("""
        layer critic() {
          module body = mlp(64, [128], 1)
          fn value(x) { return 2 * body(x) }
        }
        module q = critic()
        module q_target = copy(q)
        optimizer opt = adam(q)
        entry update(x: f32[256, 64]) {
          minimize(mse_loss(q.value(x), q_target.value(x + 1)), opt, max_grad_norm=1)
          soft_update(q_target, q, 0.01)
        }
        entry act(x: f32[1, 64]) { y = q.body(x); return y }""")
    report = json.loads(model.command("bench", compiled_device, "--time", 1, "--json").stdout)

    def work(stage):
        phases = [part.partition(" ") for part in stage["work"].split("; ") if part]
        return {(phase, name) for phase, _, names in phases for name in names.split(", ")}

    act, update = (report["entries"][name]["stages"] for name in ["act", "update"])
    assert set().union(*map(work, act)) == {("forward", "q.body")}
    forward = {("forward", name) for name in ["q.body", "q_target.body"]}
    assert forward <= work(next(stage for stage in update if stage["work"]))
    assert ("backward", "q.body") in set().union(*map(work, update))
    assert not any(("backward", "q_target.body") in work(stage) for stage in update)
    last = [work(stage) for stage in update if "soft_update" in stage["work"]][-1]
    assert ("optimizer", "opt") in last and not forward & last
    assert "optimizer opt" in model.command("bench", compiled_device, "--time", 1).stdout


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
