"""Trains several seeds of a whole run in one call, prints their returns, and draws their curves.

python examples/runs/train.py ppo_cartpole
python examples/runs/train.py pqn_breakout --seeds 2 -D STEPS=2_000_000 --plot pqn.svg
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from numpy.typing import NDArray

import polc

HERE = Path(__file__).resolve().parent
RUNS = {
    "ppo_cartpole": ("ppo.ir", {}),
    "ppo_acrobot": ("ppo.ir", {"ENV": "acrobot"}),
    "sac_pendulum": ("sac.ir", {}),
    "pqn_breakout": ("pqn.ir", {}),
}


def curves(history: Any, points: int = 25) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The steps, and each member's mean return since the point before: NaN if no episode ended."""
    updates = history.step.shape[1]
    edges = np.linspace(0, updates, min(points, updates) + 1).astype(int)
    total = np.add.reduceat(history.total_return, edges[:-1], axis=1)
    episodes = np.add.reduceat(history.episodes, edges[:-1], axis=1)
    return history.step[0, edges[1:] - 1], total / np.where(episodes > 0, episodes, np.nan)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    """With the options that the examples of this folder share."""

    def define(text: str) -> tuple[str, str]:
        name, value = text.split("=", 1)
        return name, value

    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "-D", type=define, action="append", default=[], dest="defines", metavar="NAME=VALUE"
    )
    parser.add_argument("--seed", type=int, default=1, help="the first member's (default: 1)")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--threads", type=int, help="default: all")
    return parser


def compile_population(
    run: str, members: int, arguments: argparse.Namespace, **defines: int
) -> polc.Model:
    source, own_defines = RUNS[run]
    try:
        return polc.compile(
            HERE / source,
            population=members,
            defines=own_defines | defines | dict(arguments.defines),
            seed=arguments.seed,
            device=arguments.device,
            threads=arguments.threads,
        )
    except (polc.Error, ValueError) as error:
        sys.exit(str(error))


def plot_path(text: str) -> Path:
    """Checked before the run, which may be long."""
    if Path(text).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise argparse.ArgumentTypeError(f"{text} needs an ending such as .png, .svg or .pdf")
    return Path(text)


def save_plot(path: Path, title: str) -> None:
    plt.gca().set(title=title, xlabel="steps", ylabel="return while training")
    plt.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    plt.savefig(path)
    print(f"the curves are in {path}")


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("run", choices=RUNS)
    parser.add_argument("--seeds", type=int, default=5, help="how many (default: 5)")
    parser.add_argument("--plot", type=plot_path, help="default: RUN.png")
    arguments = parser.parse_args()

    model = compile_population(arguments.run, arguments.seeds, arguments)
    start = time.perf_counter()
    steps, returns = curves(model.train())
    print(f"{steps[-1]:,} steps for each seed, in {time.perf_counter() - start:.1f} s")
    scores = model.evaluate().score
    for seed, (curve, score) in enumerate(zip(returns, scores, strict=True), arguments.seed):
        print(f"seed {seed}: {score:.1f}, and {curve[-1]:.1f} at the end of training")
        plt.plot(steps, curve, marker=".", label=f"seed {seed}")
    print(f"mean: {scores.mean():.1f}")
    save_plot(arguments.plot or Path(f"{arguments.run}.png"), arguments.run)


if __name__ == "__main__":
    main()
