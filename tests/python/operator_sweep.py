"""Imports PyTorch's own samples of its operators, and compares values and gradients.

    PYTHONPATH=build/python python tests/python/operator_sweep.py --results FILE [OPERATOR ...]

A run goes on from the results that the file has, but always repeats the operators that are named.
"""

import argparse
import json
import random
import sys
import warnings
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from importing import gradient_pairs
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import polc

SAMPLES = 3
MOST_DRAWN_FROM = 200
FAMILIES_LEFT_OUT = ("linalg.", "special.", "fft.", "stft", "jiterator", "sparse.")
# Their results show memory that is no part of their inputs.
UNDEFINED = ("empty", "new_empty", "resize_", "as_strided.partial_views")


def is_random(operator):
    """PyTorch's tests reseed these."""
    return "wrapper_set_seed" in getattr(getattr(operator.op, "__code__", None), "co_names", ())


OPERATORS = {
    operator.full_name: operator
    for operator in op_db
    if torch.float32 in operator.supported_dtypes("cpu")
    and not operator.full_name.startswith(FAMILIES_LEFT_OUT + UNDEFINED)
    and not is_random(operator)
}


def tensors_in(value):
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def called(operator, given, tensors):
    """The results, with the sample's tensors replaced by copies of the next of `tensors`."""
    first, arguments, keywords = pytree.tree_map_only(
        torch.Tensor, lambda _: next(tensors).clone(), given
    )
    return tensors_in(operator(first, *arguments, **keywords))


def samples_of(operator, seed):
    """The first three, or a seeded three, of those in which every tensor has elements."""
    torch.manual_seed(0)
    samples = list(islice(operator.sample_inputs("cpu", torch.float32), MOST_DRAWN_FROM))
    if seed is not None:
        random.Random(seed).shuffle(samples)
    for sample in samples:
        given = sample.input, sample.args, sample.kwargs
        inputs = tensors_in(given)
        outputs = called(operator, given, iter(inputs))
        if outputs and all(x.layout != torch.strided or x.numel() for x in inputs + outputs):
            yield given


def assert_same(actual, expected, name):
    expected = expected.detach().numpy()
    assert (actual.shape, actual.dtype.kind) == (expected.shape, expected.dtype.kind), name
    scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5 * scale, err_msg=name)


def has_gradient(y):
    try:
        y.sum().backward(retain_graph=True)
    except RuntimeError:
        return False
    return True


def compare(operator, samples):
    """All samples are one function, since a compilation costs more than they do."""

    def function(*tensors):
        rest = iter(tensors)
        return [called(operator, given, rest) for given in samples]

    inputs = [x.detach().clone() for x in tensors_in(samples)]
    imported = polc.from_torch(function, inputs, threads=1)
    try:
        compare_at(operator, samples, function, imported, inputs)
    except AssertionError:
        # The difference may be PyTorch's own rounding.
        wide = [x.detach().double() if x.is_floating_point() else x for x in inputs]
        compare_at(operator, samples, function, imported, wide)


def compare_at(operator, samples, function, imported, inputs):
    expected = function(*inputs)
    for k, pair in enumerate(zip(imported.forward(*inputs), tensors_in(expected), strict=True)):
        assert_same(*pair, f"output {k}")

    # Some operands, such as a norm's running statistics, may not ask for a gradient.
    for x in inputs:
        x.requires_grad_(operator.supports_autograd and x.is_floating_point())
        try:
            function(*inputs)
        except RuntimeError:
            x.requires_grad_(False)
    outputs = tensors_in(function(*inputs))
    input_owners = [k for k, given in enumerate(samples) for _ in tensors_in(given)]
    output_owners = [k for k, results in enumerate(expected) for _ in results]
    wanted = {
        (at, k)
        for at, owner in enumerate(output_owners)
        for k in range(len(inputs))
        if input_owners[k] == owner and has_gradient(outputs[at])
    }
    for name, actual, gradient in gradient_pairs(imported, inputs, outputs, wanted):
        assert_same(actual, gradient, name)


def outcome(name, seed=None):
    """One of "matches", "refused", "wrong" and "no samples"; and the reason."""
    with warnings.catch_warnings(action="ignore"):
        samples = list(islice(samples_of(OPERATORS[name], seed), SAMPLES))
        try:
            if samples:
                compare(OPERATORS[name], samples)
        except polc.UnsupportedOperation as error:
            return "refused", str(error).partition("\n")[0]
        except Exception as error:
            return "wrong", f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return "matches" if samples else "no samples", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", metavar="OPERATOR", help="default: all")
    parser.add_argument("--results", type=Path, required=True, help="a JSON file")
    parser.add_argument("--seed", type=int, help="draw the samples, in place of taking the first")
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    for name in options.operators or [name for name in OPERATORS if name not in results]:
        results[name] = outcome(name, options.seed)
        print(name, *results[name], flush=True)
        partial = options.results.with_suffix(".partial")
        partial.write_text(json.dumps(results, indent=1))
        partial.replace(options.results)
    counts = Counter(kind for kind, _ in results.values())
    print(", ".join(f"{kind}: {count}" for kind, count in sorted(counts.items())))
    return int("wrong" in counts)


if __name__ == "__main__":
    sys.exit(main())
