"""The library's functions, each beside its twin in PyTorch."""

import importlib
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import Any

from bench import function_cases
from bench.beside_eager import Tensors, called, compare, load, signature
from bench.harness import Harness
from bench.report import Row, Table
from bench.workloads import ROOT

SHAPES = {"small": (64, 16), "large": (1024, 256)}  # A vector has as many elements.
# There are over a thousand rows, so a turn is a small share of a window. Those that come close to
# eager's time are timed again, with a larger one.
FIRST_SHARE, CLOSE, SECOND_SHARE = 0.02, 0.9, 0.2
ENTRIES_AT_ONCE = 100
WORST_SHOWN, LIMIT = 10, 1.25


@dataclass
class Case:
    labels: Row
    inputs: Tensors
    body: str  # Of its entry.
    eager: Callable[[], object]
    declarations: tuple[str, ...] = ()


def _from_tests(module: str) -> Any:
    if (folder := str(ROOT / "tests/language")) not in sys.path:
        sys.path.append(folder)
    return importlib.import_module(module)


@cache
def _inputs(rows: int, columns: int) -> Tensors:
    """Ordinary values in place of the tests' awkward ones."""
    import torch

    edges = _from_tests("edge_values")
    sizes = {(edges.COUNT,): (rows * columns,), (edges.ROWS, 4): (rows, columns)}
    inputs = {}
    for name, awkward in edges.edge_inputs(0).items():
        sample, shape = torch.from_numpy(awkward), sizes.get(awkward.shape, awkward.shape)
        if sample.is_floating_point():
            inputs[name] = (
                0.1 + 0.9 * torch.rand(shape) if (sample > 0).all() else torch.randn(shape)
            )
        elif sample.dtype == torch.int64 and sample.abs().max() > 1000:
            inputs[name] = torch.randint(-1000, 1000, shape)
        else:
            inputs[name] = sample.flatten()[torch.randint(sample.numel(), shape)]
    inputs["c"] = torch.randint(columns, (rows, columns))
    return {**inputs, **function_cases.inputs(rows, columns)}


@cache
def _modules() -> Any:
    return _from_tests("twins").MODULES | function_cases.modules()


def _optimizers() -> Any:
    return _from_tests("twins").OPTIMIZERS | function_cases.optimizers()


def _in_pytorch(python: str, inputs: Tensors) -> tuple[Tensors, Callable[[], Any]]:
    """The inputs that it names, and a function that gives its value in memory of its own."""
    import torch

    names = compile(python, "", "eval").co_names
    used = {name: inputs[name] for name in names if name in inputs}
    modules = {n: _modules()[n][1]().requires_grad_(False) for n in names if n in _modules()}
    scope = _from_tests("twins").PYTORCH | function_cases.scope() | modules | used
    scope |= {"nn": torch.nn, "dense_layout": torch.contiguous_format}
    value = eval(python, scope)
    if any(_overlap(value, x) for x in used.values()) or not value.is_contiguous():
        python = f"({python}).clone(memory_format=dense_layout)"
    return used, eval(f"lambda: {python}", scope)


def _overlap(a: Any, b: Any) -> bool:
    return bool(a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr())


def _expression_cases(source: str, python: str, rows: int, columns: int) -> Iterator[Case]:
    import torch

    try:
        inputs, forward = _in_pytorch(python, _inputs(rows, columns))
    except (RuntimeError, IndexError, ValueError):  # It is written for the tests' four columns.
        rows, columns = rows * columns // 4, 4
        inputs, forward = _in_pytorch(python, _inputs(rows, columns))
    words = dict.fromkeys(re.findall(r"\w+", source))
    inputs = {**inputs, **{n: x for n, x in _inputs(rows, columns).items() if n in words}}
    modules = tuple(f"module {n} = {_modules()[n][0]}" for n in words if n in _modules())
    labels: Row = {"function": source, "shape": f"{rows} by {columns}", "pass": "forward"}
    yield Case(labels, inputs, f"out = {source}; return out", forward, modules)

    tracked = {n: x.detach().requires_grad_(x.is_floating_point()) for n, x in inputs.items()}
    used, forward = _in_pytorch(python, tracked)
    if not (value := forward()).requires_grad:
        return
    reals = {name: x for name, x in used.items() if x.requires_grad}
    slopes, targets = torch.randn(value.shape), list(reals.values())
    lines = [f"out = {source}", "total = sum(out * slopes)"]
    lines += [f"by_{name} = grad(total, {name})" for name in reals]
    lines.append(f"return out, {', '.join(f'by_{name}' for name in reals)}")
    gradients = partial(_gradients, forward, targets, slopes)
    if any(x is not None and _overlap(x, slopes) for x in gradients()):
        gradients = partial(_copied, gradients, slopes)
    inputs = {**inputs, "slopes": slopes}
    yield Case(labels | {"pass": "both"}, inputs, "; ".join(lines), gradients, modules)


def _gradients(forward: Callable[[], Any], targets: list[Any], slopes: Any) -> Any:
    import torch

    return torch.autograd.grad(forward(), targets, slopes, allow_unused=True)


def _copied(gradients: Callable[[], Any], slopes: Any) -> Any:
    """For those that are only views of the slopes."""
    return [x.clone() if x is not None and _overlap(x, slopes) else x for x in gradients()]


def _optimizer_case(name: str, source: str, rows: int, columns: int) -> Case:
    import torch

    gradient = torch.randn(rows, columns)
    weight = torch.ones_like(gradient, requires_grad=True)
    weight.grad = gradient
    return Case(
        {"function": source, "shape": f"{rows} by {columns}", "pass": "step"},
        {"g": gradient},
        f"minimize(sum({name} * g), {name}_opt)",
        _optimizers()[source]([weight]).step,
        (
            f"param {name}: f32[{rows}, {columns}] = 1",
            f"optimizer {name}_opt = {source.replace('PARAM', name)}",
        ),
    )


def _cases(prefixes: tuple[str, ...]) -> Iterator[Case]:
    """Those whose text or whose group starts with one of the prefixes."""
    twins = _from_tests("twins")
    groups = {name: twins.cases(text) for name, text in function_cases.GROUPS.items()}
    for size, shape in SHAPES.items():
        for group, pairs in (twins.GROUPS | groups).items():
            for source, python in pairs:
                if group.startswith(prefixes) or source.startswith(prefixes):
                    twin = source if source in function_cases.OWN_TWINS else python
                    yield from _expression_cases(source, twin, *shape)
        for n, source in enumerate(_optimizers()):
            if "optimizers".startswith(prefixes) or source.startswith(prefixes):
                yield _optimizer_case(f"{size}{n}", source, *shape)


def _timed(harness: Harness, cases: list[Case]) -> list[Row]:
    lines = list(dict.fromkeys(line for case in cases for line in case.declarations))
    lines += [f"entry f{n}({signature(c.inputs)}) {{ {c.body} }}" for n, c in enumerate(cases)]
    model = load(harness, "\n".join(lines))
    rows = []
    for n, case in enumerate(cases):
        ours = called(model.entries[f"f{n}"], case.inputs)
        for share in (FIRST_SHARE, SECOND_SHARE):
            times = compare(replace(harness, window=harness.window * share), ours, case.eager)
            if _ratio(times) < CLOSE:
                break
        rows.append(case.labels | times)
    return rows


def _ratio(row: Row) -> float:
    return float(row["polc / eager"] or 0)


def functions(harness: Harness) -> Table:
    """Each library function beside PyTorch eager: the worst ten, or all that --rows names."""
    cases, rows = _cases(tuple(harness.rows) or ("",)), []
    while batch := list(islice(cases, ENTRIES_AT_ONCE)):
        rows += _timed(harness, batch)
    rows.sort(key=_ratio, reverse=True)
    if not rows:
        return Table("No function is named")
    over = sum(_ratio(row) > LIMIT for row in rows)
    title = (
        f"Microseconds a call from Python, on one core. Of {len(rows)} rows, {over} are over "
        f"{LIMIT}, and the median is {_ratio(rows[len(rows) // 2]):.2f}"
    )
    return Table(title, rows if harness.rows else rows[: max(WORST_SHOWN, over)])
