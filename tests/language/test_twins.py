"""The library against PyTorch on awkward inputs: type, value and gradients.

A result must agree with PyTorch's in float32 or with PyTorch's in float64, since either may be
what a user is used to. POLC_EDGE_SEEDS=N tries more inputs.
"""

import inspect
import os
import re
from functools import cache

import numpy as np
import pytest
import torch
import twins
from comparing import arrays, prefixed, signature
from edge_values import edge_inputs

from harness import ROOT

SEEDS = range(int(os.environ.get("POLC_EDGE_SEEDS", "1")))
RELATIVE, OF_TERMS, TINIEST, HUGEST = 2e-5, 1e-6, 1e-35, 1e37

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about NaN.


@cache
def module_twin(name):
    torch.manual_seed(0)
    return twins.MODULES[name][1]().requires_grad_(False)


def in_pytorch(python, inputs, dtype):
    """The value under "", and a gradient under the name of each input that has one."""
    names = compile(python, "", "eval").co_names
    scope = {name: module_twin(name).to(dtype) for name in names if name in twins.MODULES}
    tensors = {name: torch.from_numpy(inputs[name]) for name in names if name in inputs}
    reals = {n: x.to(dtype).requires_grad_() for n, x in tensors.items() if x.is_floating_point()}
    value = eval(python, twins.PYTORCH | scope | tensors | reals)
    if not value.requires_grad:
        return arrays({"": value})
    weights = 0.5 ** (torch.arange(value.numel()) % 3).to(value).reshape(value.shape)
    gradients = torch.autograd.grad(value, reals.values(), weights, materialize_grads=True)
    return arrays({"": value} | dict(zip(reals, gradients, strict=True)))


def model_source(cases, inputs, modules):
    lines, outputs = [], []
    for n, (source, python) in enumerate(cases):
        for by in in_pytorch(python, inputs, torch.float32):
            outputs.append(f"o{n}{by}")
            lines.append(f"o{n}{by} = " + (f"grad(weighted(o{n}), {by})" if by else source))
    return "\n".join(
        [
            *(f"module {name} = {twins.MODULES[name][0]}" for name in modules),
            "fn weighted(o) { return sum(flatten(o) * 0.5 ** (arange(numel(o)) % 3)) }",
            f"entry f({signature(inputs)}) {{",
            *lines,
            f"return {', '.join(outputs)} }}",
        ]
    )


def by_row(values, like):
    """Values for each row of `like`, or one for all, in a shape that broadcasts to it."""
    return np.reshape(values, [-1] + [1] * (like.ndim - 1))


def look_up(table, source, inputs):
    for starts, function in table.items():
        if source.startswith(starts):
            return function(*(inputs[name] for name in inspect.signature(function).parameters))
    return False


def agrees(actual, narrow, wide, relative, absolute):
    """Errors are measured against the largest element of a row."""
    if actual.dtype != np.float32:
        return (actual == narrow) | (actual == wide)
    result = np.isfinite(narrow - wide) & (abs(actual - wide) <= 4 * abs(narrow - wide))
    for expected in narrow, wide:
        sizes = np.nan_to_num(abs(expected), posinf=0).reshape(len(expected), -1).max(1)
        limit = relative * by_row(sizes, actual) + absolute + TINIEST
        result |= (abs(actual - expected) <= limit) | (actual == expected)
        result |= np.isnan(actual) & np.isnan(expected)
    return result


def gradient_is_excused(source, actual, narrow, value):
    """Infinity and NaN count as one, and either may stand where the value is NaN."""
    rows = len(actual) if value.shape[:1] == actual.shape[:1] else 1
    is_undefined = by_row(np.isnan(value).reshape(rows, -1).any(1), actual)
    is_lost = ~np.isfinite(narrow)
    return np.where(np.isfinite(actual), source.startswith(twins.STEADIER), True) & (
        is_lost | (is_undefined & ~np.isfinite(actual))
    )


def mismatches(source, python, inputs, outputs, is_exact):
    narrow, wide = (in_pytorch(python, inputs, dtype) for dtype in (torch.float32, torch.float64))
    for by, expected in narrow.items():
        what, actual = f"the gradient of {source} by {by}" if by else source, outputs(by)
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            yield f"{what} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
            continue
        actual, expected, precise = np.atleast_1d(actual, expected, wide[by])
        terms = by_row(look_up(twins.TERMS, source, inputs), actual)
        absolute = OF_TERMS * (np.clip(np.nan_to_num(terms), 1, 4) if by else terms)
        is_right = agrees(
            actual, expected, precise, 0 if is_exact and not by else RELATIVE, absolute
        )
        is_right |= by_row(look_up(twins.DIFFERENCES, source, inputs), actual)
        if not is_exact and actual.dtype == np.float32:
            is_right |= (
                np.isinf(actual) & (np.sign(actual) * precise > HUGEST) & np.isfinite(precise)
            )
        if by:
            is_right |= gradient_is_excused(source, actual, expected, narrow[""])
        for row in np.argwhere(~is_right)[:1, 0]:
            names = [name for name in re.findall(r"\w+", source) if name in inputs]
            given = {n: inputs[n][row].tolist() for n in names if len(inputs[n]) == len(actual)}
            yield f"{what} at {given} is {actual[row]}, not {expected[row]} or {precise[row]}"


@pytest.mark.parametrize("group", twins.GROUPS)
def test_functions_match_their_twins(build, device, group):
    cases, modules = twins.GROUPS[group], twins.MODULES if group == "layers" else {}
    model = build(model_source(cases, edge_inputs(0), modules))
    state = {}
    for name in modules:
        state |= prefixed(name, module_twin(name).state_dict())
    found = []
    for inputs in map(edge_inputs, SEEDS):
        outputs = model.run("f", inputs, device=device, state=state or None).outputs
        for n, case in enumerate(cases):
            own = {by: outputs.get(f"o{n}{by}") for by in ["", *inputs]}
            found += mismatches(*case, inputs, own.get, group == "exact")
    assert not found, "\n".join(found)


def stepped_in_pytorch(make, gradients, dtype):
    weight = torch.ones(len(gradients[0]), dtype=dtype, requires_grad=True)
    optimizer = make([weight])
    for gradient in gradients:
        weight.grad = torch.from_numpy(gradient).to(dtype)
        optimizer.step()
    return weight.detach().float().numpy()


def test_optimizers_match_their_twins(build, device):
    inputs = {name: edge_inputs(0)[name] for name in "xyw"}
    lines, steps = [], []
    for n, source in enumerate(twins.OPTIMIZERS):
        lines.append(f"param p{n}: f32[{len(inputs['x'])}] = 1")
        lines.append(f"optimizer o{n} = {source.replace('PARAM', f'p{n}')}")
        steps.append(f"minimize(sum(p{n} * g), o{n})")
    lines += [f"entry f({signature(inputs)}) {{", "fn step(_, g) {", *steps, "return none, none }"]
    lines.append("scan(step, none, stack([x, y, w])) }")
    state = build("\n".join(lines)).run("f", inputs, device=device).state
    gradients = list(inputs.values())
    for n, (source, make) in enumerate(twins.OPTIMIZERS.items()):
        expected = [stepped_in_pytorch(make, gradients, t) for t in (torch.float32, torch.float64)]
        is_wrong = ~agrees(state[f"p{n}"], *expected, RELATIVE, OF_TERMS)
        assert not is_wrong.any(), (
            source,
            np.stack([*gradients, state[f"p{n}"], *expected]).T[is_wrong],
        )


def test_the_manual_lists_the_differences():
    manual = (ROOT / "docs" / "library.md").read_text()
    table = manual.partition("## Where polc differs")[2].partition("\n## ")[0]
    starts = [*twins.STEADIER, *(start for starts in twins.DIFFERENCES for start in starts)]
    sources = (twins.MODULES.get(start, [start])[0] for start in starts)
    names = {source.partition("(")[0] for source in sources}
    assert names - set(re.findall(r"`(\w+)`", table)) == set()


def test_every_function_has_a_twin_or_a_reason():
    library = "\n".join(path.read_text() for path in (ROOT / "frontend" / "std").glob("*.ir"))
    declared = set(re.findall(r"^(?:fn|layer) ([a-z]\w*)", library, re.MULTILINE))
    sources = [source for cases in twins.GROUPS.values() for source, _ in cases]
    sources += [*twins.OPTIMIZERS, *(source for source, _ in twins.MODULES.values())]
    compared = {"grad", "minimize", *re.findall(r"(\w+)\(", " ".join(sources))}
    excused = set(" ".join(twins.WITHOUT_TWIN.values()).split())
    assert declared - compared == excused
