"""Compares exports of generated programs, as C and as ONNX, with the reference.

python tests/export/generated.py --count 1000
"""

import argparse
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))
    import conftest  # noqa: F401

from exported import Exported, assert_close
from generate import Generator

import harness

TOLERANCE = 2e-4  # Of float32 against float64, after a dozen layers and a gradient.


class PureGenerator(Generator):
    """Its programs neither draw nor write state."""

    def __init__(self, seed):
        super().__init__(seed, "usual")
        self.allows_effects = False

    def draw(self, x):
        pass

    def indices(self, shape, size):
        return self.let(f"{self.input(shape, 'i64')} * 7 % {size}", shape, "i64")


def compare(seed, folder):
    generator = PureGenerator(seed)
    generator.start()
    if generator.chance(0.3):
        generator.gradient(None)
    generator.program.outputs = generator.loose_ends()
    model = harness.Model(generator.program.source(), folder)
    exported = Exported(model, generator.program.name, optimisation="-O1" if seed % 4 else "-O2")
    inputs = exported.random_inputs(seed)
    expected = model.run(exported.entry, inputs, device="reference").outputs
    for way in ("c", "onnx"):
        assert_close(exported.run(way, inputs), expected, TOLERANCE)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    options, failures = parser.parse_args(), 0
    for seed in range(options.first, options.first + options.count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                compare(seed, folder)
            except (Exception, harness.pytest.fail.Exception) as error:
                failures += 1
                print(f"# seed {seed}\n{Path(folder, 'model.ir').read_text()}{error}", flush=True)
    print(f"{failures} failures in {options.count} programs")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
