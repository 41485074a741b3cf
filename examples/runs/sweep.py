"""Sweeps learning rates over seeds in one call, and draws each rate's curve with its spread.

python examples/runs/sweep.py --rates 1e-4 1e-3 1e-2 --seeds 8
"""

import matplotlib.pyplot as plt
import numpy as np
from train import RUNS, compile_population, curves, make_parser, plot_path, save_plot


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("run", nargs="?", choices=RUNS, default="ppo_cartpole")
    parser.add_argument("--rates", type=float, nargs="+", default=[3e-5, 3e-4, 3e-3, 3e-2])
    parser.add_argument("--seeds", type=int, default=5, help="for each rate (default: 5)")
    parser.add_argument("--plot", type=plot_path, default="sweep.png")
    arguments = parser.parse_args()
    rates, seeds = arguments.rates, arguments.seeds

    model = compile_population(arguments.run, len(rates) * seeds, arguments)
    model.load_state_dict({"lr": np.repeat(rates, seeds)}, strict=False)
    steps, returns = curves(model.train())
    scores = model.evaluate().score

    for i, rate in enumerate(rates):
        members = slice(i * seeds, (i + 1) * seeds)
        ended = np.ma.masked_invalid(returns[members])
        print(
            f"rate {rate:g}: {scores[members].mean():.1f} ± {scores[members].std():.1f},"
            f" and {ended[:, -1].mean():.1f} at the end of training"
        )
        plt.plot(steps, ended.mean(0), label=f"rate {rate:g}")
        plt.fill_between(steps, ended.min(0), ended.max(0), alpha=0.2)
    save_plot(arguments.plot, f"{arguments.run}: the mean and range of {seeds} seeds")


if __name__ == "__main__":
    main()
