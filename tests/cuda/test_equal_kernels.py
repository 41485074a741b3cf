"""Equal kernels compile once, and long launches are made of calls."""

import os
import re

import numpy as np
import pytest

import harness

BLOCKS = """
const N = 2
const H = 8
layer block() {
  module norm = layer_norm(H)
  module fc = linear(H, H)
  fn forward(x) { return x + tanh(fc(norm(x))) }
}
module net = sequential(*[block() for _ in range(N)])
optimizer opt = sgd(net, lr=0.01)
entry update(x: f32[6, H]) {
  loss = mean(square(net(x)))
  minimize(loss, opt)
  return loss
}
"""

# One long launch, whose kernels use a bound, the steps of a loop, a branch and the fault words.
LONG = """
module nets = [linear(8, 8) for _ in range(32)]
entry f(x: f32[n <= 5, 8], steps: f32[3, 8], picks: i64[n <= 5], flag: bool[]) {
  fn step(h, shift) {
    for net in nets { h = softmax(net(h) + shift) }
    if flag { h = nets[0](h) }
    return [h, none]
  }
  h, _ = scan(step, x, steps)
  y = gather(h, 1, picks[:, none])
  return y
}
"""


def source(model, *flags):
    return harness.polc(model.path, *model.flags, *flags, "--emit", "cuda").stdout


def count(pattern, text):
    return len(re.findall(pattern, text, re.MULTILINE))


@pytest.mark.parametrize("schedule", ["rows", "layers"])
def test_more_of_the_same_blocks_add_no_code_to_their_entry(build, schedule):
    def kernel_bodies(blocks):
        text = source(build(BLOCKS, {"N": blocks, "H": 64}), "--schedule", schedule)
        return count("const unsigned thread =", text[: text.index("e1_init")])

    assert kernel_bodies(32) <= kernel_bodies(16) + 4


def test_launches_and_tasks_that_share_code_use_their_own_buffers(build):
    model = build(BLOCKS, {"N": 5}, ["--schedule", "layers"])
    names = [
        each["name"] for each in model.explain("cuda")["entries"]["update"]["cuda"]["launches"]
    ]
    assert len(set(names)) < len(names)
    assert count(r"^static __device__ const int ", source(model)) > 0
    model.check("cuda", "--steps", 2)


def test_a_long_launch_calls_its_kernels(build):
    model = build(LONG, flags=["--schedule", "rows"])
    assert count("^OUTLINED void", source(model)) > 0
    model.check("cuda", "--steps", 2)
    inputs = {
        "x": np.ones((2, 8), "f"),
        "steps": np.ones((3, 8), "f"),
        "picks": np.int64([0, 8]),
        "flag": np.bool_(True),
    }
    path = harness.save_tensors(model.folder / "bad.safetensors", inputs)
    failed = model.command("run", "cuda", "f", "--inputs", path, check=False)
    assert "out of range" in failed.stderr


def test_the_artifact_does_not_depend_on_the_cores(build, tmp_path):
    model = build(harness.MODELS / "dqn.ir")
    assert count(r"^\.version", harness.polc(model.path, "--emit", "ptx").stdout) > 1
    core = min(os.sched_getaffinity(0))
    alone = tmp_path / "dqn.so"
    flags = "--target", "cuda", "--arch", "sm_80"
    harness.execute("taskset", "-c", core, harness.POLC, model.path, "-o", alone, *flags)
    assert alone.read_bytes() == model.artifact("cuda").read_bytes()
