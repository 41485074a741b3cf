"""Timing one entry beside the same work in PyTorch eager, both called from Python."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from bench.harness import Contender, Harness
from bench.report import Row

Tensors = Mapping[str, Any]

DTYPES = {"torch.float32": "f32", "torch.int64": "i64", "torch.bool": "bool", "torch.uint8": "u8"}


def signature(inputs: Tensors) -> str:
    """The inputs of an entry that takes these tensors."""
    return ", ".join(f"{name}: {DTYPES[str(x.dtype)]}{list(x.shape)}" for name, x in inputs.items())


def load(harness: Harness, text: str) -> Any:
    import polc

    source = harness.scratch / f"source{hash(text):x}.ir"
    source.write_text(text)
    return polc.load(harness.compile(source), threads=1)


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """As polc does. Otherwise a long product would time the processor's slow path."""
    import torch

    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def called(entry: Callable[..., object], inputs: Tensors) -> Callable[[], object]:
    return partial(entry, *(x.detach().numpy() for x in inputs.values()))


def compare(harness: Harness, ours: Callable[[], object], eager: Callable[[], object]) -> Row:
    def contender(work: Callable[[], object]) -> Contender:
        def run(count: int) -> None:
            for _ in range(count):
                work()

        return harness.in_process(run)

    with flushing_denormals():
        times = harness.race({"polc": contender(ours), "eager": contender(eager)})
    return {**times, "polc / eager": times["polc"] / times["eager"]}
