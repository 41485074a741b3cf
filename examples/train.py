"""Compiles an example's model, trains it on several seeds, and prints a table of the returns.

python3 examples/train.py ppo --seeds 1    # one run, with its progress and learning curve
python3 examples/train.py                  # every recipe of recipes.toml, on seeds 1 to 5
"""

import argparse
import os
import re
import shlex
import statistics
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Recipe:
    """A table of recipes.toml, which describes the fields."""

    name: str
    trainer: str
    model: str
    env: str
    steps: int
    defines: str = ""
    options: str = ""
    ranks: int = 1
    teacher: str = ""


def load_recipes() -> dict[str, Recipe]:
    tables = tomllib.loads((EXAMPLES / "recipes.toml").read_text())
    return {name: Recipe(name, **table) for name, table in tables.items()}


class CommandFailed(Exception):
    pass


@dataclass
class Runner:
    build: Path
    folder: Path
    device: str = "cpu"
    threads: int = 1
    steps: int | None = None
    verbose: bool = False
    made: set[Path] = field(default_factory=set)

    def execute(self, *command: object) -> str:
        words = [str(word) for word in command]
        if self.verbose:
            print("$", shlex.join(words), flush=True)
        lines = []
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout or ():
                lines.append(line)
                if self.verbose:
                    print(line, end="", flush=True)
        if process.returncode != 0:
            raise CommandFailed(f"{shlex.join(words)} exited with {process.returncode}")
        return "".join(lines)

    def artifact(self, recipe: Recipe) -> Path:
        path = self.folder / f"{recipe.name}.so"
        if path not in self.made:
            flags = [f"-D{define}" for define in recipe.defines.split()]
            flags += ["--data-parallel"] if recipe.ranks > 1 else []
            source = EXAMPLES / "models" / recipe.model
            self.execute(self.build / "polc", source, "-o", path, "--target", self.device, *flags)
            self.made.add(path)
        return path

    def run_trainer(self, recipe: Recipe, *options: object) -> str:
        command: list[object] = [self.build / "examples" / recipe.trainer]
        if recipe.ranks > 1:
            launcher = ["mpirun", "--oversubscribe", "-n", recipe.ranks]
            command = [*launcher, *(["--allow-run-as-root"] if os.geteuid() == 0 else []), *command]
        if recipe.model:
            command += ["--model", self.artifact(recipe), "--env", recipe.env]
        command += ["--device", self.device, "--threads", self.threads]
        command += ["--steps", self.steps or recipe.steps, *recipe.options.split()]
        return self.execute(*command, *options)

    def checkpoint(self, recipe: Recipe, seed: int) -> Path:
        return self.folder / f"{recipe.name}-{seed}.safetensors"

    def data_set(self, teacher: Recipe) -> Path:
        """What the teacher's policy does once it is trained on seed 1."""
        path = self.folder / f"{teacher.name}.transitions"
        if path not in self.made:
            checkpoint = self.checkpoint(teacher, 1)
            if checkpoint not in self.made:
                self.train(teacher, 1)
            recording = replace(teacher, steps=20000, options="--seed 0 --epsilon 0.3")
            self.run_trainer(recording, "--load", checkpoint, "--record", path)
            self.made.add(path)
        return path

    def prepare(self, recipe: Recipe) -> list[object]:
        """Makes what a run needs, and gives the options that name it."""
        if recipe.model:
            self.artifact(recipe)
        return ["--data", self.data_set(load_recipes()[recipe.teacher])] if recipe.teacher else []

    def train(self, recipe: Recipe, seed: int) -> float:
        """Gives the return of the last evaluation."""
        checkpoint = self.checkpoint(recipe, seed)
        files = ["--save", checkpoint, "--log", checkpoint.with_suffix(".csv")]
        output = self.run_trainer(recipe, "--seed", seed, *files, *self.prepare(recipe))
        self.made.add(checkpoint)
        return float(re.findall(r"final return: (\S+)", output)[-1])


def table_row(runner: Runner, recipe: Recipe, seeds: Sequence[int]) -> str:
    returns = [runner.train(recipe, seed) for seed in seeds]
    digits = 2 if max(map(abs, returns)) < 20 else 0
    each = ", ".join(f"{value:.{digits}f}" for value in returns)
    mean = f"{statistics.mean(returns):.{digits}f}"
    steps = f"{runner.steps or recipe.steps:,}"
    return f"| `{recipe.name}` | {recipe.env} | {steps} | {each} | {mean} |"


def parse_arguments(recipes: dict[str, Recipe]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="RECIPE", help=", ".join(recipes))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5], metavar="S")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="0 for all (default: 1)")
    parser.add_argument("--steps", type=int, help="in place of the recipe's")
    parser.add_argument("--build", type=Path, default=EXAMPLES.parent / "build")
    parser.add_argument("--out", type=Path, help="for models, logs and checkpoints (BUILD/runs)")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in recipes:
            parser.error(f"no recipe is named {name}; there are: {', '.join(recipes)}")
    if not (arguments.build / "examples").is_dir():
        parser.error(f"{arguments.build} has no trainers: build polc first, or give --build")
    return arguments


def main() -> None:
    recipes = load_recipes()
    arguments = parse_arguments(recipes)
    chosen = [recipes[name] for name in arguments.names or recipes]
    folder = arguments.out or arguments.build / "runs"
    runner = Runner(arguments.build, folder, arguments.device, arguments.threads, arguments.steps)
    runner.verbose = len(chosen) == len(arguments.seeds) == 1
    if not runner.verbose:
        print("| recipe | environment | steps | return on each seed | mean |")
        print("| --- | --- | --: | --- | --: |", flush=True)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for recipe in chosen:
            row = table_row(runner, recipe, arguments.seeds)
            if not runner.verbose:
                print(row, flush=True)
    except (CommandFailed, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
