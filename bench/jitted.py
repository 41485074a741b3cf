"""The PyTorch twins of the five updates, through polc.jit.

python -m bench.jitted polc.jit|torch.compile MODEL prints the seconds of a first call.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench import contenders
from bench.harness import Contender, Harness, output_of, seconds_of
from bench.report import Row, Table
from bench.workloads import BATCH_COUNT, WORKLOADS, Workload

COMPILE = "torch.compile"


def _jitted(workload: Workload) -> contenders.Run:
    import polc
    from bench.peers import torch_steps

    step = polc.jit(torch_steps.make_step(workload), threads=1)
    batches = torch_steps.make_batches(workload)

    def run(count: int) -> None:
        for index in range(count):
            step(*batches[index % BATCH_COUNT])

    return run


def _updates(harness: Harness) -> list[Workload]:
    return [each for each in harness.workloads() if each.entry == "update"]


def _race(harness: Harness, workload: Workload) -> dict[str, float]:
    makers: dict[str, Callable[[], Contender]] = {
        ".ir from C": lambda: harness.polc(harness.compile(workload.source), workload.entry),
        "polc.jit": lambda: harness.in_process(_jitted(workload)),
        "eager": lambda: harness.in_process(contenders.pytorch(workload, compiled=False)),
        COMPILE: lambda: harness.in_process(contenders.pytorch(workload, compiled=True)),
    }
    left_out = {"eager", COMPILE} - set(harness.contenders)
    return harness.race({name: make() for name, make in makers.items() if name not in left_out})


def jit(harness: Harness) -> Table:
    """The five updates in PyTorch through polc.jit, beside their .ir forms and torch.compile."""
    table = Table("Microseconds a call on one core; the goal is 1.2 times the .ir form, plus 30")
    for workload in _updates(harness):
        times = _race(harness, workload)
        table.rows.append({"entry": workload.name, **times, "goal": 1.2 * times[".ir from C"] + 30})
    return table


def jit_cold(harness: Harness) -> Table:
    """The first call of each through polc.jit, then in a second process, beside torch.compile."""
    table = Table("Seconds for the first call, on one core")
    for workload in _updates(harness):
        row: Row = {"entry": workload.name}
        with tempfile.TemporaryDirectory() as cache:
            columns = {"polc.jit": "polc.jit", "second process": "polc.jit"}
            for column, kind in (columns | {COMPILE: COMPILE}).items():
                if kind != COMPILE or COMPILE in harness.contenders:
                    command = sys.executable, "-m", "bench.jitted", kind, workload.model
                    row[column] = float(output_of("env", f"POLC_CACHE={cache}", *command))
        table.rows.append(row)
    return table


def _first_call(kind: str, model: str) -> float:
    workload = next(each for each in WORKLOADS if each.name == f"{model}.update")
    with tempfile.TemporaryDirectory() as cache:
        tempfile.tempdir = cache  # PyTorch keeps its precompiled headers there.
        contenders.prepare_process(Path(cache))
        import torch._dynamo  # noqa: F401  Any of torch.optim's optimizers would have imported it.

        run = contenders.pytorch(workload, compiled=True) if kind == COMPILE else _jitted(workload)
        return seconds_of(lambda: run(1))


if __name__ == "__main__":
    print(_first_call(*sys.argv[1:]))
