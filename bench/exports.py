"""The section on exported policies."""

import ctypes
from functools import partial
from typing import Any

from bench.harness import Contender, Harness, output_of
from bench.report import Table
from bench.workloads import ROOT

COMPILERS = ("gcc -O2", "gcc -O2 -march=native", "clang-19 -O2")


def export(harness: Harness) -> Table:
    """sac.ir's actor as portable C, beside its ONNX file in ONNX Runtime."""
    import numpy as np
    import onnxruntime

    import polc

    def repeating(call: partial[Any]) -> Contender:
        return harness.in_process(lambda count: [call() for _ in range(count)])

    model = polc.load(harness.compile(ROOT / "bench/models/sac_actor.ir"))
    source, graph = harness.scratch / "actor.c", harness.scratch / "actor.onnx"
    model.export("serve", source)
    model.export("serve", graph)
    obs = np.random.default_rng(0).standard_normal((1, 17), np.float32)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    contenders = {"ONNX Runtime": repeating(partial(session.run, ["action"], {"obs": obs}))}
    action = np.zeros((1, 6), np.float32)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (obs, action)]
    for index, compiler in enumerate(COMPILERS):
        library = harness.scratch / f"actor{index}.so"
        output_of(*compiler.split(), "-shared", "-fPIC", source, "-lm", "-o", library)
        contenders[compiler] = repeating(partial(ctypes.CDLL(str(library)).actor_serve, *pointers))
        np.testing.assert_allclose(action, session.run(None, {"obs": obs})[0], atol=1e-5)
    times = harness.race(contenders)
    return Table(
        "Microseconds for one observation, each called from Python",
        [
            {"": name, "us": us, "speed-up": times["ONNX Runtime"] / us}
            for name, us in times.items()
        ],
    )
