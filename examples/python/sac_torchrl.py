"""TorchRL's SAC on Pendulum, with its own collector and replay buffer. One line differs by mode.

python sac_torchrl.py [--mode eager|compile|polc]
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, TensorDictReplayBuffer
from torchrl.envs import ExplorationType, GymEnv, set_exploration_type
from torchrl.modules import MLP, ProbabilisticActor, TanhNormal, ValueOperator
from torchrl.objectives import SACLoss, SoftUpdate

import polc

TASK, OBS, ACT, EPISODE_STEPS = "Pendulum-v1", 3, 1, 200
WRAPPERS: dict[str, Callable[[Any], Any]] = {
    "eager": lambda update: update,
    "compile": torch.compile,
    "polc": polc.jit,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--mode", choices=WRAPPERS, default="polc")
    parser.add_argument("--steps", type=int, default=8000, help="each is followed by one update")
    parser.add_argument("--warmup", type=int, default=1000, help="steps of random actions")
    parser.add_argument("--hidden", type=int, default=64)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--episodes", type=int, default=10, help="of the final evaluation")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def make_networks(hidden: int, limit: float) -> tuple[Any, Any]:
    def mlp(inputs: int, outputs: int) -> Any:
        return MLP(inputs, outputs, num_cells=[hidden, hidden], activation_class=torch.nn.ReLU)

    head = torch.nn.Sequential(mlp(OBS, 2 * ACT), NormalParamExtractor())
    actor = ProbabilisticActor(
        TensorDictModule(head, ["observation"], ["loc", "scale"]),
        ["loc", "scale"],
        distribution_class=TanhNormal,
        distribution_kwargs={"low": -limit, "high": limit},
    )
    return actor, ValueOperator(mlp(OBS + ACT, 1), in_keys=["observation", "action"])


def make_update(actor: Any, critic: Any, lr: float) -> Callable[[TensorDict], Any]:
    loss = SACLoss(actor, critic, target_entropy=-ACT, loss_function="l2")
    targets, optimizer = SoftUpdate(loss, tau=0.005), torch.optim.Adam(loss.parameters(), lr=lr)

    def update(batch: TensorDict) -> Any:
        terms = loss(batch)
        (terms["loss_actor"] + terms["loss_qvalue"] + terms["loss_alpha"]).backward()
        optimizer.step()
        optimizer.zero_grad()
        targets.step()
        return terms.detach()

    return update


def mean_return(env: Any, actor: Any, episodes: int) -> float:
    with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
        rewards = [env.rollout(EPISODE_STEPS, actor)["next", "reward"] for _ in range(episodes)]
    return float(torch.stack(rewards).sum() / episodes)


def main() -> float:
    options = parse_options()
    torch.set_flush_denormal(True)
    torch.manual_seed(options.seed)
    env = GymEnv(TASK)
    env.set_seed(options.seed)
    actor, critic = make_networks(options.hidden, float(env.action_spec.high))
    update = WRAPPERS[options.mode](make_update(actor, critic, options.lr))

    collector = Collector(
        env,
        actor,
        frames_per_batch=50,
        total_frames=options.steps,
        init_random_frames=options.warmup,
        auto_register_policy_transforms=False,
    )
    memory = TensorDictReplayBuffer(
        storage=LazyTensorStorage(options.steps), batch_size=options.batch
    )
    seconds, start = [], time.perf_counter()
    for steps in collector:
        memory.extend(steps)
        for _ in range(len(steps) if len(memory) >= options.warmup else 0):
            batch, before = memory.sample(), time.perf_counter()
            update(batch)
            seconds.append(time.perf_counter() - before)
    total = time.perf_counter() - start
    result = mean_return(env, actor, options.episodes)
    collector.shutdown()
    print(
        f"{options.mode}: return {result:.0f} after {total:.1f} s. The first update took "
        f"{seconds[0]:.1f} s, and the median one {1e6 * sorted(seconds)[len(seconds) // 2]:.0f} us."
    )
    return result


if __name__ == "__main__":
    main()
