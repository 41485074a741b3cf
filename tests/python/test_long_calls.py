"""The calls here would take hours, so each test ends only if the call stops."""

import signal
import sys
import threading

import numpy as np
import pytest

import harness
import polc

SOURCE = """
const ROUNDS = 1000000
buffer started: i64[] = 0
buffer steps: i64[] = 0
buffer rounds: i64[] = 0
buffer twice: i64[3] = 0
buffer finished: i64[] = 0
buffer drawn: f32[] = 0
entry train() {
  assign(started, started + 1)
  assign(drawn, rand([]))
  fn step(_, _) {
    assign(steps, steps + 1)
    assign(twice, twice + 2)
    return none, none
  }
  fn round(_, _) {
    scan(step, none, length=1000000000)
    assign(rounds, rounds + 1)
    return none, none
  }
  scan(round, none, length=ROUNDS)
  assign(finished, 1)
  assign(drawn, 0.0)
}
entry count() {
  taken = steps
  return taken
}
"""


class Enough(Exception):
    pass


def stop(*_):
    raise Enough


def assert_whole(state):
    np.testing.assert_array_equal(state["twice"][..., 0], 2 * state["steps"])
    np.testing.assert_array_equal(state["rounds"], (state["steps"] - 1).clip(0) // 10**9)
    assert not state["finished"].any()
    assert state["steps"].any()


@pytest.mark.parametrize(
    "options", [{}, {"population": 5, "threads": 2}, {"population": 2, "threads": 1}]
)
def test_a_call_stops_with_whole_state_and_goes_on(options):
    model, reports = polc.compile(source=SOURCE, **options), []
    with model.watch(progress=lambda *report: (reports.append(report), model.cancel())):
        with pytest.raises(polc.Cancelled, match="train: cancelled after"):
            model.train()
        first = model.state_dict()
        with pytest.raises(polc.Cancelled):
            model.train()
    second = model.state_dict()
    assert reports[0][1] == 10**6 * options.get("population", 1)
    assert_whole(second)
    assert second["steps"].sum() > first["steps"].sum()
    assert second["started"].flat[0] == 2
    assert second["drawn"].flat[0] != first["drawn"].flat[0]
    np.testing.assert_array_equal(model.count().taken, second["steps"])


def test_a_loop_that_writes_nothing_stops_with_the_state_as_it_was():
    model = polc.compile(
        source="""
    buffer x: f32[4] = 1.0
    entry train() {
      print("no write")
      last, _ = scan(lambda x, _: [sin(x), none], x, length=1000000000000)
      assign(x, last)
    }"""
    )
    with model.watch(progress=stop), pytest.raises(Enough):
        model.train()
    assert model.state_dict()["x"].tolist() == [1, 1, 1, 1]


def test_ctrl_c_stops_a_call():
    model = polc.compile(source=SOURCE)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupt = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    try:
        interrupt.start()
        with pytest.raises(KeyboardInterrupt):
            model.train()
    finally:
        interrupt.cancel()
        signal.signal(signal.SIGINT, previous)
    assert not model.state_dict()["finished"]


def test_a_callback_can_save_but_not_call(tmp_path):
    model, resumed = polc.compile(source=SOURCE), polc.compile(source=SOURCE)

    def save_and_stop(*_):
        model.save(tmp_path / "state")
        with pytest.raises(polc.InvalidArgument, match="in the middle of a call"):
            model.count()
        stop()

    with model.watch(progress=save_and_stop), pytest.raises(Enough):
        model.train()
    resumed.load(tmp_path / "state")
    assert_whole(resumed.state_dict())
    harness.assert_same_bits(resumed.state_dict(), model.state_dict())


def test_lines_come_while_the_call_runs(capsys):
    source = SOURCE.replace("  fn step(", '  print("from", steps)\n  fn step(')
    model = polc.compile(source=source.replace("  taken = ", '  print("at", 1)\n  taken = '))
    with model.watch(print=lambda *line: (print(line), stop())), pytest.raises(Enough):
        model.train()
    model.count()
    assert capsys.readouterr().out == "(0, 'from 0')\nat 1\n"


def test_an_exception_on_a_workers_thread_stops_the_call():
    source = SOURCE.replace("  fn step(", '  print("begun")\n  fn step(')
    model = polc.compile(source=source, population=2, threads=2)
    with model.watch(print=lambda member, _: member and stop()), pytest.raises(Enough):
        model.train()


def test_a_guarded_call_that_has_met_a_nan_runs_on_to_be_undone():
    source = """
    param w: f32[] = 1.0
    optimizer opt = sgd(w, lr=1e-6)
    entry train(x: f32[]) {
      print("begun")
      fn step(_, _) {
        minimize(w * x, opt)
        return none, none
      }
      scan(step, none, length=4000000)
    }"""
    model = polc.compile(source=source, guard=True)
    with model.watch(print=lambda *_: model.cancel()):
        with pytest.raises(polc.NotFinite):
            model.train(np.nan)
        assert model.state_dict()["w"] == 1
        with pytest.raises(polc.Cancelled):
            model.train(1)
    assert 0 < model.state_dict()["w"] < 1
    refusal = pytest.raises(polc.NotFinite, match="has yet to undo it")
    with model.watch(print=lambda *_: model.state_dict()), refusal:
        model.train(np.nan)


def test_on_cuda():
    harness.require("cuda")
    code = f"""
import polc
model = polc.compile(source={SOURCE!r}, device="cuda", population=2, flags=["--arch=sm_80"])
with model.watch(progress=lambda *_: model.cancel()):
    try:
        model.train()
    except polc.Cancelled:
        state = model.state_dict()
print(state["twice"][:, 0] == 2 * state["steps"], state["steps"] > 0, state["finished"])
"""
    shown = harness.execute(sys.executable, "-c", code).stdout
    assert shown == "[ True  True] [ True  True] [0 0]\n"
