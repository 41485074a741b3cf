"""Work off the MLP's path, on which a compiler that is tuned for it could fall far behind eager."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bench.beside_eager import Tensors, called, compare, load, signature
from bench.harness import Harness
from bench.report import Table

Work = Callable[[], object]
Cliff = Callable[[Harness], tuple[Work, Work]]  # Makes polc's work, and then eager's.


def expression(text: str, python: str | None = None, **shapes: str) -> Cliff:
    """One expression, of inputs that are given as PyTorch's calls that make them."""

    def make(harness: Harness) -> tuple[Work, Work]:
        import torch

        inputs = {name: eval(call, vars(torch)) for name, call in shapes.items()}
        model = load(harness, f"entry f({signature(inputs)}) {{ out = {text}; return out }}")
        return called(model.f, inputs), eval(f"lambda: {python or text}", vars(torch) | inputs)

    return make


def _imported(module: Any, inputs: Tensors) -> tuple[Work, Work]:
    import polc

    model = polc.from_torch(module, tuple(inputs.values()), threads=1)
    return called(model.forward, inputs), partial(module, *inputs.values())


def cleared_cells(harness: Harness, count: int = 1024) -> tuple[Work, Work]:
    import torch

    class Clear(torch.nn.Module):
        def forward(self, boards: Any, y: Any, x: Any) -> Any:
            boards = boards.clone()
            boards[torch.arange(count), y, x] = 0
            return boards

    y, x = torch.randint(10, [2, count])
    return _imported(Clear(), {"boards": torch.rand(count, 10, 10), "y": y, "x": x})


def counted_cells(harness: Harness) -> tuple[Work, Work]:
    import torch

    inputs = {"table": torch.zeros(100_000), "cells": torch.randint(100_000, [1000, 1])}
    model = load(
        harness,
        f"""entry f({signature(inputs)}) {{
          out = scan(lambda counts, i: [scatter_add(counts, 0, i, 1.0), none], table, cells)[0]
          return out
        }}""",
    )

    def eager() -> None:
        counts, one = inputs["table"].clone(), torch.ones(1)
        for cell in inputs["cells"]:
            counts.scatter_add_(0, cell, one)

    return called(model.f, inputs), eager


def embedding_update(harness: Harness) -> tuple[Work, Work]:
    import torch

    inputs = {"ids": torch.randint(50_000, [256])}
    model = load(
        harness,
        f"""module table = embedding(50000, 64)
        optimizer opt = adam(table)
        entry f({signature(inputs)}) {{ minimize(mean(table(ids) ** 2), opt) }}""",
    )
    table = torch.nn.Embedding(50_000, 64)
    optimizer = torch.optim.Adam(table.parameters(), fused=True)

    def eager() -> None:
        optimizer.zero_grad()
        table(inputs["ids"]).square().mean().backward()
        optimizer.step()

    return called(model.f, inputs), eager


MILLION, SQUARE = "randn(1_000_000)", "randn(1024, 1024)"

CLIFFS: dict[str, Cliff] = {
    "topk, 5 of 100,000": expression("topk(x, 5)[0]", x="randn(100_000)"),
    "topk, 3 of each of 256 by 4,096": expression("topk(x, 3)[0]", x="randn(256, 4096)"),
    "sort of 100,000": expression("sort(x)[0]", x="randn(100_000)"),
    "median of 100,000": expression("median(x)", x="randn(100_000)"),
    "randperm(98304)": expression("randperm(98304)"),
    "randperm(1000000)": expression("randperm(1000000)"),
    "cumsum of a million": expression("cumsum(x, 0)", x=MILLION),
    "cumprod of a million": expression("cumprod(x, 0)", x=f"1 + {MILLION} / 1000"),
    "prod of 1,024 by 64": expression("prod(x, 1)", x="rand(1024, 64) + 0.5"),
    "scatter_add, a million into 1,000": expression(
        "scatter_add(x, 0, i, y)", x="zeros(1000)", i="randint(1000, [1_000_000])", y=MILLION
    ),
    "scatter_add, 1,000 cells of a carry": counted_cells,
    "imported b[arange(1024), y, x] = 0": cleared_cells,
    "flip then roll of a million": expression("roll(flip(x, [0]), 7, 0)", x=MILLION),
    "flip then roll of 1,024 by 1,024": expression("roll(flip(x, [1]), 7, 1)", x=SQUARE),
    "transpose of 1,024 by 1,024": expression("t(x)", "t(x).contiguous()", x=SQUARE),
    "2,048 by 2,048, by a vector": expression("x @ v", x="randn(2048, 2048)", v="randn(2048)"),
    "a vector by 2,048 by 2,048": expression("v @ x", x="randn(2048, 2048)", v="randn(2048)"),
    "u8 gather, 256 rows of 28,224": expression(
        "x[i]",
        "index_select(x, 0, i)",
        x="randint(256, [2000, 28224], dtype=uint8)",
        i="randint(2000, [256])",
    ),
    "randn of a million": expression("randn(1000000)"),
    "orthogonal([2048, 2048])": expression(
        "orthogonal([2048, 2048])", "nn.init.orthogonal_(empty(2048, 2048))"
    ),
    "embedding(50000, 64) under Adam": embedding_update,
}


def cliffs(harness: Harness) -> Table:
    """Sorts, prefixes, scatters and other work off the MLP's path, beside PyTorch eager."""
    table = Table("Microseconds a call from Python, on one core")
    for name, make in CLIFFS.items():
        if name.startswith(tuple(harness.rows) or ""):
            table.rows.append({"work": name, **compare(harness, *make(harness))})
    return table
