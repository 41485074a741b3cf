"""Seeded inputs for the cases of twins.py: every pair of some awkward values, then random ones."""

import itertools
import math

import numpy as np

SIZES = [0.1, 0.2, 0.5, 0.9, 1, 1.5, 2, 2.5, 6, 7, 20, 100.1, 1000, 8192, 2**24, 1e9, 1e20, 3e38]
TINY = [1e-4, 1e-10, 1e-30]
FLOATS = [0.0, -0.0, math.nan] + [sign * x for x in [*SIZES, *TINY, math.inf] for sign in (1, -1)]
INTEGERS = [0, 1, -1, 2, -2, 3, 7, -7, 255, 2**24 + 1, 2**31, 2**53 + 1, 2**63 - 1, 1 - 2**63]
COUNT, ROWS = 3000, 600


def floats(random, *shape):
    """Half are ordinary, and the others of any magnitude."""
    exponents = random.uniform(-30, 30, shape) * random.integers(2, size=shape)
    return random.normal(0, 3, shape) * 10**exponents


def pairs(random, edges, others):
    columns = np.array(list(itertools.product(edges, repeat=2))).T
    rest = COUNT - columns.shape[1]
    return [np.concatenate([column, random.permutation(others)[:rest]]) for column in columns]


def rows(random):
    """A row mixes few values, so that it has ties, and one infinity or NaN does not hide all."""
    edges = random.choice([x for x in FLOATS if abs(x) != 3e38], (ROWS, 2))  # Sums stay finite.
    scaled = random.normal(size=(ROWS, 4)) * floats(random, ROWS, 1)
    values = np.concatenate([edges, np.zeros((ROWS, 1)), scaled], axis=1)
    first, last = np.array([[0, 1], [0, 2], [0, 3], [0, 7], [2, 7], [3, 7]])[np.arange(ROWS) % 6].T
    picks = random.integers(first[:, None], last[:, None], (ROWS, 4))
    return random.permutation(np.take_along_axis(values, picks, axis=1))


def concentrations(random):
    return np.float32(random.choice([1, 1, 2, *np.geomspace(0.05, 20, 20)], COUNT))


def edge_inputs(seed):
    random = np.random.default_rng(seed)
    x, y = pairs(random, FLOATS, floats(random, COUNT))
    x[-200:] = random.integers(-1000, 1000, 200) * np.float32(y[-200:])  # Multiples.
    whole = random.integers(-(2**63), 2**63, COUNT) >> random.integers(64, size=COUNT)
    i, j = pairs(random, INTEGERS, whole)
    keep = random.random((ROWS, 4)) < 0.6
    keep[np.arange(ROWS), random.integers(4, size=ROWS)] = True
    reals = {"x": x, "y": y, "w": random.permutation(x), "r": rows(random), "s": rows(random)}
    reals["p"] = random.choice([*SIZES, *TINY], COUNT)
    return {name: np.float32(values) for name, values in reals.items()} | {
        "i": i,
        "j": j,
        "k": random.integers(-3, 71, COUNT),
        "u": random.integers(256, size=COUNT, dtype=np.uint8),
        "v": random.integers(256, size=COUNT, dtype=np.uint8),
        "m": random.random(COUNT) < 0.5,
        "q": random.choice(INTEGERS, (ROWS, 4)),
        "c": random.integers(4, size=(ROWS, 4)),
        "keep": keep,
        "a": concentrations(random),
        "b": concentrations(random),
    }
