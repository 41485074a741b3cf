"""Population-based training of PPO. After each generation the worst members become copies of the
best, and try learning rates near theirs.

python examples/runs/pbt.py --members 16 -D ENV=acrobot
"""

import numpy as np
from train import compile_population, curves, make_parser

REPLACED_SHARE = 0.25


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--members", type=int, default=8)
    parser.add_argument("--generations", type=int, default=10)
    parser.add_argument("--steps", type=int, default=10240, help="in a generation")
    arguments = parser.parse_args()
    if arguments.generations < 1:
        parser.error("--generations must be at least 1")
    members, random = arguments.members, np.random.default_rng(arguments.seed)

    lengths = {"CALL_STEPS": arguments.steps, "STEPS": arguments.steps * arguments.generations}
    model = compile_population("ppo_cartpole", members, arguments, **lengths)
    rates = np.geomspace(1e-6, 1e-3, members)
    for generation in range(1, arguments.generations + 1):
        model.load_state_dict({"lr": rates}, strict=False)
        scores = curves(model.train(), points=1)[1][:, 0]
        ranking = np.argsort(-scores)
        print(
            f"generation {generation}: best {scores.max():.1f}, worst {scores.min():.1f},"
            f" rates from {rates.min():.1e} to {rates.max():.1e}"
        )
        # A copy takes the weights, Adam's moments and the episodes, but keeps its own draws.
        for rank in range(round(REPLACED_SHARE * members)):
            winner, loser = ranking[rank], ranking[-1 - rank]
            model.copy_member(loser, winner)
            rates[loser] = rates[winner] * random.choice([0.5, 2.0])
    print(f"the best member scores {model.evaluate().score[ranking[0]]:.1f} on new episodes")


if __name__ == "__main__":
    main()
