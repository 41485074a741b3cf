"""Prints the seconds that a peer takes to compile a model from empty caches.

python -m bench.cold torch|jax MODEL
"""

import sys
import tempfile
from pathlib import Path

from bench import contenders
from bench.harness import seconds_of
from bench.workloads import WORKLOADS


def main(peer: str, model: str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        # PyTorch keeps its precompiled headers under the temporary folder.
        tempfile.tempdir = cache
        contenders.prepare_process(Path(cache))
        runs = [
            contenders.pytorch(each, compiled=True)
            if peer == "torch"
            else contenders.jax(each, scanned=False)
            for each in WORKLOADS
            if each.model == model
        ]
        print(seconds_of(lambda: [run(1) for run in runs]))


if __name__ == "__main__":
    main(*sys.argv[1:])
