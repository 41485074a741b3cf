"""polc check: what it catches, what it lets pass, and what it says that it could not check."""

import re

import pytest
from mutants import outcomes, swap_source

from harness import MODELS, polc

EVERYTHING = "ok: everything is within its tolerance"


def check_planted(model, device, folder, right, wrong):
    """The artifact's own copy of its source is changed, so its code no longer means the same."""
    source = model.path.read_text()
    assert source.count(right) == 1
    planted = swap_source(model.artifact(device).read_bytes(), source, source.replace(right, wrong))
    (folder / "m.so").write_bytes(planted)
    return polc("check", folder / "m.so", check=False)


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
    done = check_planted(build(SAMPLER), compiled_device, tmp_path, right, wrong)
    assert done.returncode == 1
    assert re.search(rf" {culprit} .* FAIL: at step \d, element \d+ is .* reference", done.stdout)


CONDITIONS = {
    "period": "n % 500 == 499",
    "late_period": "n % 500 == 0 and n > 10000",
    "two_periods": "n % 7 == 3 and n % 11 == 5",
    "quotient": "n // 1000 == 77",
    "negative": "n < -40",
    "filled": "memory.size() >= 100",
    "mode": "mode == 12345",
    "large_sum": "sum(x) > 1000",
    "two_elements": "x[0, 1] > 50 and x[1, 2] < -70",
    "window": "mean(x) > 7 and mean(x) < 8",
    "some": "any(x > 500)",
    "every": "all(x < -5) and not flag",
    "few_rows": "len(x) == 13",
    "rare_draw": "rand([]) < 0.02",
    "network": "amax(net(x)) > 40",
    "weight": "temperature > 3",
}
BRANCHES = """
module net = mlp(3, [8], 2)
module memory = replay_buffer(300, [zeros([3])])
param temperature = 0.1
buffer n: i64[] = 1
"""
BRANCHES += "".join(
    f"""
entry {name}(x: f32[N <= 20, 3], mode: i64[], flag: bool[]) {{
  y = sum(x)
  if {condition} {{ y = y * 2.0 + 1 }}  # {name}
  return y
}}"""
    for name, condition in CONDITIONS.items()
).replace("x[0, 1] > 50 and x[1, 2]", "amax(x, 0)[1] > 50 and amin(x, 0)[2]")
BRANCHES += """
entry nested(x: f32[3]) {
  y = sum(x)
  if n > 3000 {
    if x[1] > 90 {
      if n % 100 == 42 { y = y * 2.0 + 1 }  # nested
    }
  }
  return y
}
entry in_a_loop(x: f32[5]) {
  fn step(total, item) {
    if total > 300 { total = total * 2.0 + 1 }  # in_a_loop
    return total + item, none
  }
  y, _ = scan(step, 0.0, x)
  return y
}
entry from_memory() {
  y = 0.0
  if memory.size() >= 100 {
    y = sum(memory.sample(4)[0]) * 2.0 + 1 }  # from_memory
  return y
}
"""


def test_both_arms_of_each_branch_are_reached(build, compiled_device):
    assert EVERYTHING in build(BRANCHES).check(compiled_device, "--steps", 1).stdout


def test_a_fault_in_a_late_arm_is_found(build, tmp_path):
    source = build(BRANCHES).path.read_text()
    artifact = build(BRANCHES).artifact().read_bytes()
    (tmp_path / "m.so").write_bytes(swap_source(artifact, source, source.replace("2.0", "2.1")))
    report = polc("check", tmp_path / "m.so", check=False).stdout
    failed = re.findall(r"^(\w+), calls.*\n.*FAIL", report, re.MULTILINE)
    assert failed == [*CONDITIONS, "nested", "in_a_loop", "from_memory"]


def test_a_fault_in_the_main_actor_loss_of_cql_is_found(build, tmp_path):
    model = build(MODELS / "cql.ir", {"H": 12, "B": 10})
    right, wrong = "q, obs, exp(log_alpha))", "q, obs, abs(log_alpha))"
    done = check_planted(model, "cpu", tmp_path, right, wrong)
    assert re.search(r"actor_loss .* FAIL: when steered for .*cql.ir:43", done.stdout)


RANGES = """
buffer table = arange(1000) * 1.0
buffer steps: i64[] = 0
entry f(i: i64[2], x: f32[2], j: i64[40]) {
  size = abs(i)        \x20
  clamped = clamp(x, -20, 20)
  far = minimum(x, 30000.0)
  low_word = i & 0xffffffffffffff
  row = table[minimum(j, 999) + 0]
  warm = where(steps < 1000, x, 0.0)
  assign(steps, steps + 1)
  return size, clamped, far, low_word, row, warm
}
""".replace("0xffffffffffffff", "(2 ** 40 - 1)")


@pytest.mark.parametrize(
    ("right", "wrong", "culprit"),
    [
        ("abs(i)        ", "maximum(i, -1)", "size"),
        ("-20, 20", "-20, 21", "clamped"),
        ("-20, 20", "-19, 20", "clamped"),
        ("30000.0", "30010.0", "far"),
        ("2 ** 40", "2 ** 41", "low_word"),
        ("j, 999", "j, 900", "row"),
        ("steps < 1000", "steps < 1001", "warm"),
        ("steps < 1000", "steps <=1000", "warm"),
    ],
)
def test_values_come_from_their_whole_range(build, tmp_path, right, wrong, culprit):
    done = check_planted(build(RANGES), "cpu", tmp_path, right, wrong)
    assert re.search(rf" {culprit} .* FAIL", done.stdout)


def test_an_integer_may_differ_only_at_a_tie(build, compiled_device, tmp_path):
    """The first two columns differ by rounding alone, and the last never wins."""
    source = """
entry f(x: f32[64, 9]) {
  a = sum(x / 3, -1) + 50
  b = sum(x, -1) / 3 + 50
  best = argmax(stack([a - 50, b - 50, a - 70], -1), -1)
  same = where(best == 1, 1, 0)
  return same
}"""
    model = build(source)
    model.check(compiled_device)
    done = check_planted(model, compiled_device, tmp_path, "== 1, 1, 0", "== 1, 5, 0")
    assert re.search(r" same .* FAIL", done.stdout)


def test_what_was_not_checked_is_named_by_its_line(build):
    source = """\
entry f(x: f32[4]) {
  undefined = log(-1 - x * x)
  bounded = clamp(tanh(x), max=20)
  y = x
  if amax(sin(x)) > 2 {
    y = x + 1
  }
  return undefined, bounded, y
}
entry g(x: f32[4]) {
  y = x
  if x[0] > 100 { y = sqrt(-abs(x) - 1) }
  return y
}
entry chaos(x: f32[50]) {
  y, _ = scan(lambda c, _: [1 - 1.9 * c * c, none], 0.3 + sin(x) / 2, length=200)
  return y
}"""
    report = build(source).check().stdout
    assert "everything" not in report
    assert "ok: " in report
    for line, words in [
        (2, "in f, the output undefined held NaN"),
        (3, "in f, this choice always went the same way"),
        (5, "in f, nothing was found that makes this condition true"),
        (12, "in g, the results held NaN whenever this condition was true"),
        (16, "in chaos, the output y moves on rounding errors alone"),
    ]:
        assert re.search(rf"model.ir:{line}:\d+: {words}", report), report


@pytest.mark.parametrize("batch", [32, 256])
def test_a_gradient_that_is_zero_in_theory_raises_no_alarm(build, batch):
    model = build(f"""
module net = sequential(linear(17, 64), batch_renorm(64), relu, linear(64, 1))
optimizer opt = adam(net)
entry update(x: f32[{batch}, 17], y: f32[{batch}, 1]) {{
  loss = mse_loss(net(x), y)
  minimize(loss, opt)
  return loss
}}""")
    for seed in range(5):
        assert EVERYTHING in model.check("cpu", "--seed", seed).stdout


def test_a_sample_of_faults_planted_in_the_examples_is_caught(tmp_path):
    found = list(outcomes(40, 1, tmp_path))
    assert [str(mutant) for mutant, outcome in found if outcome == "missed"] == []
    assert sum(outcome == "caught" for _, outcome in found) >= 30
