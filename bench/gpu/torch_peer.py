"""PyTorch's contenders. A `+graph` one is a captured CUDA graph, with the host's copies in it."""

from collections.abc import Callable

import torch
from torch import Tensor

from bench.gpu.peers import WARM_UP_CALLS, Contender
from bench.peers import torch_steps
from bench.peers.torch_steps import Outputs, Step
from bench.workloads import Arrays, Workload


class CudnnPpoLstm(torch_steps.PpoLstm):
    """cuDNN cannot reset the state inside a sequence, so this does a little less than polc."""

    def __init__(self, weights: Arrays, device: str) -> None:
        super().__init__(weights, device)
        width = len(weights["agent.encoder.bias"])
        self.core = torch.nn.LSTM(width, width, device=device)
        self.state |= {f"agent.core.{name}": value for name, value in self.core.named_parameters()}
        self.opt = torch_steps.Adam(self.params(), lr=self.lr, eps=self.eps)

    def recur(self, obs: Tensor, h: Tensor, c: Tensor, is_init: Tensor) -> Tensor:
        x = self.linear("agent.encoder", obs.transpose(0, 1)).tanh()
        ys: Tensor = self.core(x, (h[:, 0][None], c[:, 0][None]))[0]
        return ys.transpose(0, 1)


def captured(work: Callable[[], object]) -> Callable[[], object]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_CALLS):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()

    def replay() -> object:
        graph.replay()
        return work  # It keeps the graph's tensors alive.

    return replay


def tensors_within(value: object) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, torch_steps.Agent | torch_steps.Adam):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    items = value if isinstance(value, list) else []
    return [tensor for item in items for tensor in tensors_within(item)]


def jitted(step: Step, twin: Step, inputs: tuple[Tensor, ...]) -> Step:
    """`twin` is the same step on an agent of its own, and must agree with it."""
    import polc

    compiled = polc.jit(step)
    for _ in range(WARM_UP_CALLS):
        torch.testing.assert_close(compiled(*inputs), twin(*inputs), rtol=1e-3, atol=1e-5)
    return compiled


def make_call(
    workload: Workload, name: str, device: str, inputs: tuple[Tensor, ...]
) -> Callable[[], Outputs]:
    kind = CudnnPpoLstm if "cudnn" in name else torch_steps.AGENTS[workload.model]
    agent = kind(workload.weights(), device)
    step: Step = getattr(agent, workload.entry)
    if name == "polc.jit":
        step = jitted(step, torch_steps.make_step(workload, device), inputs)
    if name != "reduce-overhead":
        step = torch_steps.compile_step(step) if "compile" in name else step
        return lambda: step(*inputs)
    # It declines to capture a step that writes to tensors which are not known to stay put.
    for tensor in (*inputs, *tensors_within(agent)):
        torch._dynamo.mark_static_address(tensor)
    compiled = torch_steps.compile_step(step, mode="reduce-overhead")

    def call() -> Outputs:
        torch.compiler.cudagraph_mark_step_begin()
        return compiled(*inputs)

    return call


def make_contender(workload: Workload, name: str, device: str) -> Contender:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = "tf32" in name
    is_gpu = device == "cuda"

    def pinned(tensor: Tensor) -> Tensor:
        return tensor.cpu().pin_memory() if is_gpu else tensor.clone()

    inputs = torch_steps.make_batches(workload, device)[0]
    call = make_call(workload, name, device, inputs)
    batch, results = list(map(pinned, inputs)), list(map(pinned, call()))

    def call_with_copies() -> None:
        for target, source in zip(inputs, batch, strict=True):
            target.copy_(source, non_blocking=True)
        for target, source in zip(results, call(), strict=True):
            target.copy_(source, non_blocking=True)

    def queue(work: Callable[[], object]) -> Callable[[], object]:
        return captured(work) if is_gpu and "+graph" in name else work

    wait: Callable[[], object] = torch.cuda.synchronize if is_gpu else lambda: None
    from_host = queue(call_with_copies)
    return Contender(queue(call), lambda: (from_host(), wait()), wait)
