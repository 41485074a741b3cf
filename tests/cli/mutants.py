"""Measures `polc check` by planting faults in the examples, at their small sizes.

    python tests/cli/mutants.py --count 300 --seeds 10

A mutant is an example with one operator, constant or branch changed. It takes the place of the
source within the example's artifact, so that the code no longer computes what its source says. One
that `polc check` passes is compiled and run beside the original for a long time, to learn whether
it changes any result at all.
"""

import argparse
import hashlib
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import BUILD, MODELS, POLC, ROOT

SMALL = json.loads((MODELS / "small.json").read_text())
WORKLOADS = ROOT / "bench" / "models"
SMALL_WORKLOADS = json.loads((WORKLOADS / "small.json").read_text())
LONG_RUN = 1200  # Calls of each entry: more than any example's longest schedule.
ROOM = 16  # For a mutant to be longer than its original.

OPERATORS = {
    " + ": " - ",
    " - ": " + ",
    " * ": " / ",
    " / ": " * ",
    " += ": " -= ",
    "=-": "=",
    "(-": "(",
    "= -": "= ",
    " | ": " & ",
    " & ": " | ",
    "exp(": "expm1(",
    "log(": "log1p(",
    "sqrt(": "abs(",
    "tanh(": "sigmoid(",
    "relu(": "abs(",
    "=relu": "=gelu",
    "=tanh": "=softsign",
    "mean(": "sum(",
    "sum(": "mean(",
    "amax(": "amin(",
    "amin(": "amax(",
    "argmax(": "argmin(",
    "minimum(": "maximum(",
    "maximum(": "minimum(",
    "detach(": "(",
    "mse_loss(": "huber_loss(",
    "=l2_distance": "=l1_distance",
}
BRANCHES = {
    " < ": [" <= ", " > "],
    " > ": [" >= ", " < "],
    " == ": [" != ", " > "],
    " % ": [" // "],
    "if ": ["if not "],
    "where(": ["where(not "],
    "=true": ["=false"],
    "=false": ["=true"],
}
NUMBER = re.compile(r"(?<![\w.])\d+(\.\d+)?(e-?\d+)?(?![\w.])")


@dataclass(frozen=True)
class Mutant:
    model: str
    kind: str
    start: int
    old: str
    new: str

    def __str__(self):
        line = (MODELS / self.model).read_text().count("\n", 0, self.start) + 1
        return f"{self.model}:{line}: {self.old.strip()!r} to {self.new.strip()!r}"


def places(code, text):
    starts_word = r"\b" if text[0].isalpha() else ""
    return [match.start() for match in re.finditer(starts_word + re.escape(text), code)]


def mutants_of(model):
    """Comments are left alone, and so are the consts that the small size overrides."""
    overridden = "|".join(SMALL[model])
    code = re.sub(
        rf"#.*|^import .*|^const ({overridden}) =.*",
        lambda match: " " * len(match[0]),
        (MODELS / model).read_text(),
        flags=re.MULTILINE,
    )
    for old, new in OPERATORS.items():
        yield from (Mutant(model, "operator", start, old, new) for start in places(code, old))
    for old, news in BRANCHES.items():
        for start in places(code, old):
            yield from (Mutant(model, "branch", start, old, new) for new in news)
    for match in NUMBER.finditer(code):
        old = match[0]
        for factor in (0.99, 1.5):
            new = (
                str(int(old) + 1)
                if old.isdigit()
                else f"{float(old) * factor or factor / 100:#.4g}"
            )
            yield Mutant(model, "constant", match.start(), old, new)


def swap_source(artifact, old, new):
    """The artifact with another text, of the same length, as its source."""
    assert len(old) == len(new)
    assert old.encode() in artifact
    return artifact.replace(old.encode(), new.encode())


def compile_small(source, sizes, artifact):
    defines = [f"-D{name}={value}" for name, value in sizes.items()]
    subprocess.run([POLC, source, "-o", artifact, "--target", "cpu", *defines], check=True)


def check(artifact, seed=0):
    command = [POLC, "check", artifact, "--seed", str(seed), "--threads", "1"]
    return subprocess.run(command, capture_output=True, text=True)


def padded(model, mutant=None):
    text = (MODELS / model).read_text()
    length = len(text) + ROOM
    if mutant:
        text = text[: mutant.start] + mutant.new + text[mutant.start + len(mutant.old) :]
    return text.ljust(length)


@cache
def compiled(folder, model, mutant=None):
    source = folder / "models" / "variant.ir"
    source.write_text(padded(model, mutant))
    artifact = folder / f"{model}.{abs(hash(mutant))}.so"
    compile_small(source, SMALL[model], artifact)
    return artifact


def random_inputs(entry, generator):
    scale = generator.choice([0.1, 1, 1, 10])

    def draw(info):
        if info.dtype == np.float32:
            return np.float32(scale * generator.standard_normal(info.shape))
        limit = 256 if info.dtype == np.uint8 else 2
        is_mask = "mask" in info.name
        return np.asarray(generator.integers(int(is_mask), limit, info.shape), info.dtype)

    return [draw(info) for info in entry.inputs]


@cache
def history(artifact):
    """A digest of every result of a long run."""
    sys.path.insert(0, str(BUILD / "python"))
    import polc

    model, generator = polc.load(artifact, threads=1), np.random.default_rng(0)
    digest = hashlib.sha256()
    for _ in range(LONG_RUN):
        for entry in reversed(model.entries.values()):  # So a replay buffer is first met empty.
            try:
                results = entry(*random_inputs(entry, generator))
                digest.update(b"".join(np.asarray(x).tobytes() for x in results))
            except polc.Error as error:
                digest.update(type(error).__name__.encode())
    digest.update(b"".join(x.tobytes() for x in model.state_dict().values()))
    return digest.digest()


def changes_a_result(mutant, folder):
    original, changed = compiled(folder, mutant.model), compiled(folder, mutant.model, mutant)
    return history(original) != history(changed)


def candidates(seed):
    """Shuffled, with the three kinds taking turns for as long as each lasts."""
    found = list(dict.fromkeys(mutant for model in SMALL for mutant in mutants_of(model)))
    random.Random(seed).shuffle(found)
    seen = Counter()

    def turn(mutant):
        seen[mutant.kind] += 1
        return seen[mutant.kind]

    return sorted(found, key=turn)


def outcomes(count, seed, folder):
    """Yields `count` mutants, each with "caught", "missed" or "harmless"."""
    shutil.copytree(
        MODELS,
        folder / "models",
    )
    artifact = folder / "mutant.so"
    for mutant in candidates(seed):
        if count == 0:
            return
        original = compiled(folder, mutant.model).read_bytes()
        texts = padded(mutant.model), padded(mutant.model, mutant)
        artifact.write_bytes(swap_source(original, *texts))
        done = check(artifact)
        # One that does not compile, or has other shapes, is refused before any comparison.
        if done.returncode != 0 and "differs from the reference" not in done.stderr:
            continue
        count -= 1
        if done.returncode != 0:
            yield mutant, "caught"
        else:
            yield mutant, "missed" if changes_a_result(mutant, folder) else "harmless"


def false_alarms(seeds, folder):
    """Yields a report on each, from the unchanged examples and workloads."""
    models = {MODELS / name: sizes for name, sizes in SMALL.items()}
    models |= {path: SMALL_WORKLOADS.get(path.name, {}) for path in sorted(WORKLOADS.glob("*.ir"))}
    for source, sizes in models.items() if seeds else ():
        artifact = folder / f"{source.name}.so"
        compile_small(source, sizes, artifact)
        for seed in range(seeds):
            if (done := check(artifact, seed)).returncode != 0:
                wrong = [line for line in done.stdout.splitlines() if "FAIL" in line]
                yield "\n".join([f"{source.name}, seed {seed}:", *wrong, done.stderr])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=300, help="of mutants")
    parser.add_argument("--sample", type=int, default=0, help="the seed that picks them")
    parser.add_argument("--seeds", type=int, default=10, help="for each unchanged model")
    options = parser.parse_args()
    tally, kinds, alarms = Counter(), Counter(), 0
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for mutant, outcome in outcomes(options.count, options.sample, folder):
            tally[outcome] += 1
            kinds[mutant.kind] += 1
            if outcome != "caught":
                print(f"{outcome}: {mutant}", flush=True)
        for report in false_alarms(options.seeds, folder):
            alarms += 1
            print(report, flush=True)
    print(f"planted: {dict(kinds)}\noutcomes: {dict(tally)}\nfalse alarms: {alarms}")
    return int(alarms > 0 or tally["missed"] > 0.02 * (tally["caught"] + tally["missed"]))


if __name__ == "__main__":
    sys.exit(main())
