"""`polc tune`. Which schedule wins depends on the clock, so these hold only what is true of any."""

import re

import harness

MODEL = """
const H = 24
module net = mlp(8, [H], 4)
optimizer opt = sgd(net, lr=0.01)
entry act(x: f32[2, 8]) {
  y = net(x)
  return y
}
entry update(x: f32[64, 8]) {
  loss = mean(net(x) ** 2)
  minimize(loss, opt)
  return loss
}
"""


def tune(folder, device, *flags):
    (folder / "model.ir").write_text(MODEL)
    flags = "--device", device, "--arch", "sm_80", "-o", folder / "schedule", *flags
    return harness.polc("tune", folder / "model.ir", *flags)


def test_the_result_compiles_checks_and_is_no_slower(build, tmp_path, compiled_device):
    done = tune(tmp_path, compiled_device, "--seconds", 5)
    heading, *rows = (line.split() for line in done.stdout.splitlines())
    assert heading.count("modelled") == 2
    assert [row[0] for row in rows] == ["act", "update"]
    for _, default_us, _, tuned_us, *_ in rows:
        assert 0 < float(tuned_us) <= float(default_us)
    timed = sum(int(row[-1]) - 1 for row in rows)
    assert len(re.findall(r"us, modelled .* of the best", done.stderr)) == timed
    assert re.findall(r"^\[(.*)\]", (tmp_path / "schedule").read_text(), re.M) == [
        f"{compiled_device} act",
        f"{compiled_device} update",
    ]
    build(MODEL, flags=["--schedule", tmp_path / "schedule"]).check(compiled_device)


def test_one_entry_is_searched_from_a_given_start(tmp_path, compiled_device):
    start = tmp_path / "start"
    start.write_text(f"[{compiled_device} update]\ntile_weights = 0\nserial_work = 0\n")
    done = tune(tmp_path, compiled_device, "update", "--schedule", start, "--seconds", 5)
    assert [line.split()[0] for line in done.stdout.splitlines()[1:]] == ["update"]
    assert "differs" not in done.stderr
    if "name = tuned" in (tmp_path / "schedule").read_text():
        assert "checked and taken" in done.stderr


def test_the_source_is_never_overwritten(tmp_path):
    model = tmp_path / "model.ir"
    model.write_text(MODEL)
    assert "overwrite" in harness.refusal("tune", model, "-o", model)
    assert model.read_text() == MODEL


def test_an_entry_that_faults_costs_only_its_own_row(tmp_path):
    model, schedule = tmp_path / "model.ir", tmp_path / "schedule"
    model.write_text(MODEL + "entry bad(x: f32[4], i: i64[]) {\n  y = x[i + 9]\n  return y\n}\n")
    done = harness.polc("tune", model, "--seconds", 1, "-o", schedule)
    assert re.search(r"^bad +keeps its schedule", done.stdout, re.M)
    assert "[cpu update]" in schedule.read_text()
    assert "model.ir:" in harness.refusal("tune", model, "bad", "-o", tmp_path / "other")
    assert not (tmp_path / "other").exists()
