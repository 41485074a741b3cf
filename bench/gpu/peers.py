"""python -m bench.gpu.peers DEVICE WORKLOAD NAME...: times PyTorch or JAX.

For each contender it compiles, prints `ready`, waits for a line of input, and prints its JSON.
Times are taken as `polc bench` takes them. A resident call finds its batch on the device, and is
queued behind the one before. A host call takes its batch from the host and waits for its outputs to
get back.
"""

import json
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from bench.workloads import LARGE_WORKLOADS, RUNS, WORKLOADS

ROUNDS = 7
ROUND_SECONDS = 0.03
WARM_UP_CALLS = 4


@dataclass
class Contender:
    resident: Callable[[], object]
    host: Callable[[], object]
    wait: Callable[[], object]
    resident_steps: int = 1  # In one call.


def microseconds(call: Callable[[], object], wait: Callable[[], object]) -> float:
    def seconds(count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return time.perf_counter() - start

    count = 1
    while seconds(count) < ROUND_SECONDS / 2:
        count *= 2
    return 1e6 * statistics.median(seconds(count) for _ in range(ROUNDS)) / count


def main(device: str, entry: str, *names: str) -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    (workload,) = (each for each in (*WORKLOADS, *LARGE_WORKLOADS, *RUNS) if each.name == entry)
    library = import_module(f"bench.gpu.{'jax' if 'jax' in names else 'torch'}_peer")
    for name in names:
        try:
            contender: Contender = library.make_contender(workload, name, device)
            for _ in range(WARM_UP_CALLS):
                contender.resident()
                contender.host()
        except Exception:  # One contender's failure must not cost the others their turn.
            traceback.print_exc()
            continue
        print("ready", file=replies, flush=True)
        sys.stdin.readline()
        resident = microseconds(contender.resident, contender.wait) / contender.resident_steps
        host = microseconds(contender.host, contender.wait)
        print(json.dumps([name, resident, host]), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
