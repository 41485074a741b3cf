"""Times PyTorch in a process of its own, which compiles while the GPU is busy with other things.

It prints `ready`, waits for a line of input, and then prints a JSON line for each contender.
Times are taken as `polc bench` takes them. A resident call finds its batch on the device, and is
queued behind the one before. A host call takes its batch from pinned memory and waits for its
outputs to get back.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from bench.peers import torch_steps
from bench.peers.torch_steps import Outputs, Step
from bench.workloads import WORKLOADS, Workload

ROUNDS = 7
ROUND_SECONDS = 0.03
WARM_UP_CALLS = 4


@dataclass
class Contender:
    inputs: tuple[torch.Tensor, ...]  # On the device. Every call reads these.
    call: Callable[[], Outputs]


def wait(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def captured(step: Step, inputs: tuple[torch.Tensor, ...]) -> Callable[[], Outputs]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_CALLS):
            step(*inputs)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = step(*inputs)

    def replay() -> Outputs:
        graph.replay()
        return outputs

    return replay


def make_contender(workload: Workload, name: str, device: str) -> Contender:
    agent = torch_steps.make_agent(workload, device)
    step: Step = getattr(agent, workload.entry)
    inputs = torch_steps.make_batches(workload, device)[0]
    if name == "reduce-overhead":
        # It declines to capture a step that writes to tensors which are not known to stay put.
        for tensor in (*inputs, *tensors_within(agent)):
            torch._dynamo.mark_static_address(tensor)
        compiled = torch_steps.compile_step(step, mode="reduce-overhead")

        def call() -> Outputs:
            torch.compiler.cudagraph_mark_step_begin()
            return compiled(*inputs)

        return Contender(inputs, call)
    if name == "compile+graph":
        step = torch_steps.compile_step(step)
        if device == "cuda":
            return Contender(inputs, captured(step, inputs))
    return Contender(inputs, lambda: step(*inputs))


def tensors_within(value: object) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, torch_steps.Agent | torch_steps.Adam):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    items = value if isinstance(value, list) else []
    return [tensor for item in items for tensor in tensors_within(item)]


def host_call(contender: Contender, workload: Workload, device: str) -> Callable[[], None]:
    def pinned(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.cpu().pin_memory() if device == "cuda" else tensor.clone()

    batch = [pinned(tensor) for tensor in torch_steps.make_batches(workload)[1]]
    results = [pinned(tensor) for tensor in contender.call()]

    def call() -> None:
        for target, source in zip(contender.inputs, batch, strict=True):
            target.copy_(source, non_blocking=True)
        for target, source in zip(results, contender.call(), strict=True):
            target.copy_(source, non_blocking=True)
        wait(device)

    return call


def microseconds(call: Callable[[], object], device: str) -> float:
    def seconds(count: int) -> float:
        wait(device)
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait(device)
        return time.perf_counter() - start

    count = 1
    while seconds(count) < ROUND_SECONDS / 2:
        count *= 2
    return 1e6 * statistics.median(seconds(count) for _ in range(ROUNDS)) / count


def main(device: str, *jobs: str) -> None:
    """Each job is WORKLOAD:CONTENDER."""
    replies, sys.stdout = sys.stdout, sys.stderr
    workloads = {workload.name: workload for workload in WORKLOADS}
    contenders: dict[tuple[str, str], Contender] = {}
    for job in jobs:
        entry, name = job.split(":")
        try:
            contender = make_contender(workloads[entry], name, device)
            for _ in range(WARM_UP_CALLS):
                contender.call()
            contenders[entry, name] = contender
        except Exception as error:  # One contender's failure must not cost the others their turn.
            print(f"{job} failed: {error!r}")
    wait(device)
    print("ready", file=replies, flush=True)
    sys.stdin.readline()
    for (entry, name), contender in contenders.items():
        resident = microseconds(contender.call, device)
        host = microseconds(host_call(contender, workloads[entry], device), device)
        print(json.dumps([entry, name, resident, host]), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
