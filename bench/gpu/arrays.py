"""python -m bench.gpu.arrays torch|jax DEVICE ARCH: a library's own arrays, given to a model.

It prints a verdict for each case, and nothing if the library or the device cannot be had.
"""

import sys
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

import polc

SOURCE = """
param w: f32[3] = 2.0
entry f(x: f32[N <= 4, 3], shift: i64[]) {
  y = w * x + f32(shift)
  return y
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
Y = (2 * X + 5).tolist()
Cases = dict[str, Callable[[polc.Model], bool]]


def torch_cases(device: str) -> Cases:
    import torch

    x, shift = torch.tensor(X, device=device), torch.tensor(5, device=device)

    def stays_on_its_device(model: polc.Model) -> bool:
        y = torch.as_tensor(model.f(x, shift).y)
        return y.device == x.device and y.tolist() == Y

    def loads(model: polc.Model) -> bool:
        last = f"cuda:{torch.cuda.device_count() - 1}" if device == "cuda" else device
        model.load_state_dict({"w": torch.zeros(3, device=last, dtype=torch.bfloat16)})
        return bool((model.f(x, shift).y == 5).all())

    def on_a_side_stream(model: polc.Model) -> bool:
        side = torch.cuda.Stream()
        with torch.cuda.stream(side):
            torch.cuda._sleep(100_000_000)
        y = model.f(x.double(), shift.clone(), stream=side).y
        overwriting = [torch.full_like(x, -1) for _ in range(8)]
        side.synchronize()
        return bool(y.tolist() == Y and overwriting)

    def in_a_graph(model: polc.Model) -> bool:
        source, graph = torch.zeros_like(x), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = model.f(source - 1, shift).y
        source.copy_(x + 1)
        graph.replay()
        return bool(y.tolist() == Y)

    cases: Cases = {
        "as they are": stays_on_its_device,
        "converted": lambda model: model.f(x.double(), shift.int()).y.tolist() == Y,
        "strided": lambda model: model.f(x.T.contiguous().T, 5).y.tolist() == Y,
        "as state": loads,
    }
    if device == "cuda":
        cases |= {"on a side stream": on_a_side_stream, "in a CUDA graph": in_a_graph}
    return cases


def jax_cases(device: str) -> Cases:
    import jax

    def put(value: Any) -> Any:
        return jax.device_put(value, jax.devices(device)[0])

    x, shift = put(X), put(np.int32(5))

    def loads(model: polc.Model) -> bool:
        model.load_state_dict({"w": put(np.zeros(3, np.float16))})
        return bool((model.f(x, shift).y == 5).all())

    def is_never_written(model: polc.Model) -> bool:
        try:
            model.f(x, shift, out=x)
        except polc.InvalidArgument:
            return bool((np.asarray(x) == X).all())
        return False

    return {
        "as they are": lambda model: model.f(x, 5).y.tolist() == Y,
        "converted": lambda model: model.f(x.astype("bfloat16"), shift).y.tolist() == Y,
        "as state": loads,
        "read-only": is_never_written,
    }


def main(library: str, device: str, arch: str) -> int:
    failures = 0
    for name, case in (torch_cases if library == "torch" else jax_cases)(device).items():
        try:
            holds = case(polc.compile(source=SOURCE, device=device, flags=["--arch", arch]))
        except Exception:  # One case's failure must not cost the others their turn.
            traceback.print_exc()
            holds = False
        print(f"{name}: {'ok' if holds else 'FAILED'}", flush=True)
        failures += not holds
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
