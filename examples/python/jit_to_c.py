"""Starts Q-learning in PyTorch, saves the jitted step, and lets a C program go on with it.

python jit_to_c.py FOLDER

The task is a corridor. Action 1 steps right and action 0 left, and the last cell pays 1.
"""

import argparse
import copy
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

import polc

CELLS, BATCH, GAMMA = 8, 32, 0.9


def transitions() -> tuple[Tensor, ...]:
    cell, action = torch.randint(CELLS - 1, (BATCH,)), torch.randint(2, (BATCH,))
    return cell, action, (cell + 2 * action - 1).clamp(min=0)


def largest_error(q: nn.Module) -> float:
    """Of the values of stepping right, which are known."""
    cells = torch.arange(CELLS - 1)
    with torch.no_grad():
        return float((q(cells)[:, 1] - GAMMA ** (CELLS - 2 - cells)).abs().max())


def build_trainer(folder: Path) -> Path:
    trainer, source = folder / "keep_training", Path(__file__).with_name("keep_training.c")
    includes = ["-I", str(folder), "-I", polc.get_include()]
    link = ["-L", str(folder), "-l:learner.so", "-Wl,-rpath,$ORIGIN"]
    subprocess.run(["cc", "-O2", str(source), *includes, *link, "-o", str(trainer)], check=True)
    return trainer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="where the artifact and the trainer go")
    folder = parser.parse_args().folder.resolve()

    torch.manual_seed(0)
    q = nn.Sequential(nn.Embedding(CELLS, 16), nn.Tanh(), nn.Linear(16, 2))
    target, optimizer = copy.deepcopy(q), torch.optim.Adam(q.parameters(), lr=3e-3)

    @polc.jit
    def update(cell: Tensor, action: Tensor, next_cell: Tensor) -> dict[str, Tensor]:
        with torch.no_grad():
            goal = torch.where(next_cell == CELLS - 1, 1.0, GAMMA * target(next_cell).amax(-1))
        loss = nn.functional.mse_loss(q(cell).gather(1, action[:, None])[:, 0], goal)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        for old, new in zip(target.parameters(), q.parameters(), strict=True):
            old.data.lerp_(new.data, 0.05)
        return {"loss": loss.detach()}

    for _ in range(20):
        update(*transitions())
    print(f"after 20 steps in Python, the largest error is {largest_error(q):.3f}", flush=True)

    update.save(folder, "learner")
    checkpoint = folder / "learner.safetensors"
    subprocess.run([build_trainer(folder), checkpoint], check=True)
    state = load_file(checkpoint)
    q.load_state_dict({name: state[f"q_{name.replace('.', '_')}"] for name in q.state_dict()})
    print(f"after more in C, it is {largest_error(q):.3f}")
    return 0 if largest_error(q) < 0.02 else 1


if __name__ == "__main__":
    sys.exit(main())
