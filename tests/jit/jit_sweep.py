"""Runs PyTorch's own samples of its operators through polc.jit: values, gradients and in place.

PYTHONPATH=build/python:tests/python python tests/jit/jit_sweep.py [--every N] [OPERATOR ...]
"""

import argparse
import sys
import warnings
from collections import Counter
from itertools import islice

import torch
from operator_sweep import OPERATORS, SAMPLES, assert_same, called, samples_of, tensors_in

import polc


def results_of(operator, given, tensors, trained):
    tensors = [x.detach().requires_grad_(at in trained) for at, x in enumerate(tensors)]
    results = called(operator, given, iter(tensors))
    terms = [
        (y * torch.arange(y.numel()).cos().view(y.shape)).sum() for y in results if y.requires_grad
    ]
    if terms:
        wanted = [tensors[at] for at in trained]
        results += torch.autograd.grad(sum(terms), wanted, materialize_grads=True)
    return [y.detach().clone() for y in results]


def works(function, *arguments):
    try:
        function(*arguments)
    except (RuntimeError, TypeError, ValueError):
        return False
    return True


def compare(operator, samples):
    """All samples are one function, since a compilation costs more than they do."""
    cases, inputs = [], []
    for given in samples:
        tensors = [x.detach().clone() for x in tensors_in(given)]
        places = range(len(tensors))
        trained = [at for at in places if works(results_of, operator.op, given, tensors, [at])]
        for variant, wanted in ((operator.op, trained), (operator.inplace_variant, [])):
            if variant and works(results_of, variant, given, tensors, wanted):
                cases.append((variant, given, wanted))
                inputs.append(tensors)

    def function(inputs):
        pairs = zip(cases, inputs, strict=True)
        return [results_of(variant, given, xs, wanted) for (variant, given, wanted), xs in pairs]

    pairs = zip(*map(tensors_in, (polc.jit(function)(inputs), function(inputs))), strict=True)
    for at, (actual, expected) in enumerate(pairs):
        assert actual.dtype == expected.dtype
        assert_same(actual.numpy(), expected, f"result {at}")


def outcome(name, seed=0):
    with warnings.catch_warnings(action="ignore"):
        try:
            compare(OPERATORS[name], list(islice(samples_of(OPERATORS[name], seed), SAMPLES)))
        except polc.UnsupportedOperation as error:
            return "refused", str(error).partition("\n")[0]
        except Exception as error:
            return "wrong", f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return "matches", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", metavar="OPERATOR", help="default: all")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth")
    options = parser.parse_args()
    counts = Counter()
    for name in options.operators or list(OPERATORS)[:: options.every]:
        kind, reason = outcome(name)
        print(name, kind, reason, flush=True)
        counts[kind] += 1
    print(", ".join(f"{kind}: {count}" for kind, count in sorted(counts.items())))
    return int("wrong" in counts)


if __name__ == "__main__":
    sys.exit(main())
