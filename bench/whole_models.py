"""The section that times today's larger models beside PyTorch.

A model's peer is the module of its name in bench/peers. That has `make_step(weights, entry,
compile)`, which gives the entry in PyTorch, from the model's state under polc's names. It applies
`compile` to what torch.compile should take.
"""

from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from bench import contenders
from bench.harness import Harness
from bench.report import Row, Table
from bench.workloads import ROOT, Workload

PEERS = {"eager": False, "torch.compile": True}  # Whether each is compiled.
TYPE_NAMES = {"float32": "f32", "int64": "i64", "uint8": "u8", "bool": "bool"}


@dataclass(frozen=True)
class Case:
    source: str  # From the project's root.
    entry: str
    defines: dict[str, int] = field(default_factory=dict)
    suffix: str = ""  # Tells two sizes of one entry apart.

    @property
    def model(self) -> str:
        return Path(self.source).stem

    @property
    def name(self) -> str:
        return f"{self.model}.{self.entry}{self.suffix}"

    def workload(self, instance: Any) -> Workload:
        infos = instance.entries[self.entry].inputs
        inputs = {info.name: (TYPE_NAMES[info.dtype.name], info.shape) for info in infos}
        return Workload(self.model, self.entry, inputs, target=1.25)

    def peer(self, instance: Any, compiled: bool) -> Any:
        """The entry in PyTorch, starting from the state of a polc.Model."""
        make_step = import_module(f"bench.peers.{self.model}").make_step
        weights = {name: x for name, x in instance.state_dict().items() if x.dtype == "float32"}
        return make_step(weights, self.entry, contenders.compiler(compiled))


CASES = (
    Case("examples/models/ppo_rsl.ir", "update", {"EPOCHS": 1}),
    Case("examples/models/sac_residual.ir", "update", {"CAPACITY": 1024}),
    Case("bench/models/residual_critic.ir", "update"),
    Case("bench/models/world_model.ir", "world_update"),
    Case("bench/models/world_model.ir", "imagine"),
    Case("examples/models/ppo_transformer.ir", "act"),
    Case("examples/models/ppo_transformer.ir", "update"),
    Case("bench/models/transformer.ir", "act"),
    Case("bench/models/transformer.ir", "fwd"),
    Case("bench/models/transformer.ir", "update"),
    Case("bench/models/transformer.ir", "update", {"B": 2, "T": 1024, "CTX": 1024}, "_long"),
    Case("bench/models/decoder.ir", "update"),
    Case("bench/models/impala.ir", "update"),
)


def _row(harness: Harness, case: Case) -> Row:
    import polc

    artifact = harness.compile(ROOT / case.source, **case.defines)
    instance = polc.load(artifact, threads=1)
    racers = {"polc": harness.polc(artifact, case.entry)} if "polc" in harness.contenders else {}
    for name, compiled in PEERS.items():
        if name in harness.contenders:
            run = contenders.stepping(case.peer(instance, compiled), case.workload(instance))
            racers[name] = harness.in_process(run)
    times = {"FMA floor": harness.floor(artifact, case.entry), **harness.race(racers)}
    row: Row = {"entry": case.name, **{name: us / 1e3 for name, us in times.items()}}
    if "polc" in times and (peers := [times[name] for name in PEERS if name in times]):
        row["best peer / polc"] = min(peers) / times["polc"]
    return row


def models(harness: Harness) -> Table:
    """Today's larger models, beside PyTorch eager and torch.compile."""
    cases = [case for case in CASES if case.name.startswith(tuple(harness.rows) or "")]
    return Table("Milliseconds a call on one core", [_row(harness, case) for case in cases])
