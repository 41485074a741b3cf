"""What is timed: the entries, their batches and their starting weights, in NumPy alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Shape = tuple[int, ...]

ROOT = Path(__file__).resolve().parent.parent
BATCH_COUNT = 8  # Every contender cycles through this many different batches.


@dataclass(frozen=True)
class Workload:
    """One entry of one model."""

    model: str
    entry: str
    inputs: dict[str, tuple[str, Shape]]  # The type and shape of each input, in order.
    target: float  # How many times faster than the best peer polc aims to be on one CPU core.
    folder: str = "examples/models"
    defines: dict[str, int] = field(default_factory=dict)
    seeds: int = 1  # More than one is a population.

    @property
    def name(self) -> str:
        sizes = "".join(f" {name}={value}" for name, value in self.defines.items())
        return f"{self.model}.{self.entry}{sizes}{f' x{self.seeds}' if self.seeds > 1 else ''}"

    @property
    def label(self) -> str:
        """The model at its size."""
        return ",".join([self.model, *(f"{name}={size}" for name, size in self.defines.items())])

    @property
    def has_lstm_sequences(self) -> bool:
        return (self.model, self.entry) == ("ppo_lstm", "update")

    @property
    def source(self) -> Path:
        return ROOT / self.folder / f"{self.model}.ir"

    def batches(self, count: int = BATCH_COUNT) -> list[Arrays]:
        """Different non-zero batches, drawn as bench/timer.c draws its own."""
        rng = np.random.default_rng(0)
        return [
            {name: _random(rng, dtype, shape) for name, (dtype, shape) in self.inputs.items()}
            for _ in range(count)
        ]

    def _params(self) -> "_Params":
        sized = _SIZED_PARAMS.get(self.model)
        return sized(self.defines) if sized else _PARAMS[self.model]

    def weights(self) -> Arrays:
        """The model's params under polc's names, with PyTorch's default scale."""
        rng = np.random.default_rng(1)
        weights = {
            name: rng.uniform(-bound, bound, shape).astype(np.float32)
            for name, (shape, bound) in self._params().items()
        }
        if self.model in ("dqn", "sac", "masac"):
            critics = [name for name in weights if name.startswith("q.")]
            weights |= {f"q_target{name[1:]}": weights[name].copy() for name in critics}
        return weights


def _random(rng: np.random.Generator, dtype: str, shape: Shape) -> NDArray[Any]:
    match dtype:
        case "bool":
            return rng.random(shape) < 1 / 16
        case "i64":
            return rng.integers(2, size=shape)
        case "u8":
            return rng.integers(256, size=shape, dtype=np.uint8)
    return rng.uniform(-1, 1, shape).astype(np.float32)


_Params = dict[str, tuple[Shape, float]]  # The shape of each param, and the bound of its values.


def _layer(name: str, n_out: int, *fan_in: int, members: Shape = ()) -> _Params:
    bound = float(np.prod(fan_in)) ** -0.5
    return {
        f"{name}.weight": ((*members, n_out, *fan_in), bound),
        f"{name}.bias": ((*members, n_out), bound),
    }


def _mlp(name: str, *widths: int, members: Shape = ()) -> _Params:
    params: _Params = {}
    for index, (n_in, n_out) in enumerate(pairwise(widths)):
        params |= _layer(f"{name}.{2 * index}", n_out, n_in, members=members)
    return params


def _ppo_lstm(defines: Mapping[str, int]) -> _Params:
    width = defines.get("H", 128)
    params = _layer("agent.encoder", width, 32)
    for kind, shape in (("weight", (4 * width, width)), ("bias", (4 * width,))):
        params |= {f"agent.core.{kind}_{side}_l0": (shape, width**-0.5) for side in ("ih", "hh")}
    return params | _layer("agent.logits", 6, width) | _layer("agent.value", 1, width)


def _wide_cell(defines: Mapping[str, int]) -> _Params:
    width = defines.get("D", 2048)
    hidden = defines.get("H", 2048)
    return _mlp("enc", 1024, hidden, hidden, width) | _layer("cell", 3 * width, 2 * width)


_SIZED_PARAMS = {"ppo_lstm": _ppo_lstm, "wide_cell": _wide_cell}
_PARAMS: dict[str, _Params] = {
    "dqn": _mlp("q", 4, 120, 84, 2),
    "ppo": {**_mlp("actor", 17, 64, 64, 6), **_mlp("critic", 17, 64, 64, 1), "log_std": ((6,), 0)},
    "sac": {
        **_mlp("actor", 17, 256, 256, 12),
        **_mlp("q", 23, 256, 256, 1, members=(2,)),
        "log_alpha": ((), 0),
    },
    "masac": {
        **_mlp("actor", 31, 400, 300, 8),
        **_mlp("q", 105, 400, 300, 1, members=(2,)),
        "log_alpha": ((), 0),
    },
    "atari": {
        **_layer("conv1", 32, 4, 8, 8),
        **_layer("conv2", 64, 32, 4, 4),
        **_layer("conv3", 64, 64, 3, 3),
        **_layer("hidden", 512, 3136),
        **_layer("logits", 6, 512),
        **_layer("value", 1, 512),
    },
}


def _f32(*shape: int) -> tuple[str, Shape]:
    return "f32", shape


def _transitions(obs: Shape, action: tuple[str, Shape]) -> dict[str, tuple[str, Shape]]:
    return {
        "obs": _f32(*obs),
        "action": action,
        "reward": _f32(obs[0]),
        "next_obs": _f32(*obs),
        "terminated": ("bool", obs[:1]),
    }


def _ppo_targets(*shape: int) -> dict[str, tuple[str, Shape]]:
    return dict.fromkeys(("old_logp", "advantage", "value_target"), _f32(*shape))


def _recurrent(*rows: int, width: int = 128) -> dict[str, tuple[str, Shape]]:
    state = _f32(rows[0], 1, width)
    return {"obs": _f32(*rows, 32), "h": state, "c": state, "is_init": ("bool", rows)}


WORKLOADS = (
    Workload("sac", "act", {"obs": _f32(1, 17)}, target=10),
    Workload("ppo_lstm", "act", _recurrent(16), target=3.3),
    Workload(
        "ppo",
        "advantages",
        dict.fromkeys(("reward", "value", "next_value"), _f32(128, 64))
        | dict.fromkeys(("terminated", "done"), ("bool", (128, 64))),
        target=12,
    ),
    Workload("dqn", "update", _transitions((128, 4), ("i64", (128,))), target=2.5),
    Workload(
        "ppo", "update", {"obs": _f32(64, 17), "action": _f32(64, 6)} | _ppo_targets(64), target=5.5
    ),
    Workload("sac", "update", _transitions((256, 17), _f32(256, 6)), target=1.45),
    Workload(
        "ppo_lstm",
        "update",
        _recurrent(32, 32) | {"action": ("i64", (32, 32))} | _ppo_targets(32, 32),
        target=1.65,
    ),
    Workload("masac", "update", _transitions((256, 3, 31), _f32(256, 3, 4)), target=1.3),
)

ATARI = Workload(
    "atari",
    "update",
    {"obs": ("u8", (80, 4, 84, 84)), "action": ("i64", (80,)), "value_target": _f32(80)},
    target=1,
    folder="bench/models",
)

WIDE = (
    Workload("wide_cell", "update", {"x": _f32(64, 16, 1024)}, target=1, folder="bench/models"),
    Workload(
        "ppo_lstm",
        "update",
        _recurrent(32, 32, width=512) | {"action": ("i64", (32, 32))} | _ppo_targets(32, 32),
        target=1,
        defines={"H": 512},
    ),
)

# What a GPU is timed and tuned on, beside the usual entries.
LARGE_WORKLOADS = (
    Workload(
        "ppo",
        "update",
        {"obs": _f32(65536, 17), "action": _f32(65536, 6)} | _ppo_targets(65536),
        target=1,
        defines={"B": 65536},
    ),
    *WIDE,
)

# The first ten updates of a whole training run, which a GPU is timed on beside JAX alone.
RUNS = tuple(
    Workload("whole_run", "train", {}, 1, "bench/models", {"TOTAL_STEPS": 5120}, seeds)
    for seeds in (1, 64, 1024)
)
