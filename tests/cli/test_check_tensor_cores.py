"""polc check under --matmul high and medium, at sizes that reach the tensor cores."""

import json

import pytest
from test_check import check_planted

from harness import MODELS

pytestmark = pytest.mark.parametrize("precision", ["high", "medium"])

LEARNER = """
module net = mlp(64, [128, 128], 64)
optimizer opt = adam(net, lr=0.01)
entry update(x: f32[256, 64], target: f32[256, 64]) {
  y = net(where(arange(64) < 64, x, 0.0))
  errors = where(arange(256)[:, none] < 256, y - target, 0.0)
  minimize(1.00 * mean(errors ** 2), opt)
  return y
}
"""


def learner(build, precision):
    return build(LEARNER, flags=["--schedule", "layers", "--matmul", precision])


def assert_passes_on_tensor_cores(model, report, *arguments):
    model.command("check", "cuda", *arguments, env={"TEST_GPU_REPORT": str(report)})
    assert any(kernel["mma"] for kernel in json.loads(report.read_text())["kernels"].values())


def test_right_code_passes(build, tmp_path, precision):
    assert_passes_on_tensor_cores(learner(build, precision), tmp_path / "report")


def test_adam_may_step_the_other_way_on_a_tiny_gradient(build, tmp_path, precision):
    model = build(MODELS / "masac.ir", flags=["--matmul", precision])
    assert_passes_on_tensor_cores(model, tmp_path / "report", "--steps", 1)


@pytest.mark.parametrize(
    ("right", "wrong", "culprit"),
    [
        ("< 64", "< 63", "y"),
        ("< 256", "< 255", "opt.net.4.weight.exp_avg"),
        ("1.00 * mean", "1.05 * mean", "opt.net.4.weight.exp_avg"),
    ],
    ids=["a lost term", "a lost row", "a gradient's scale"],
)
def test_a_planted_fault_is_found(build, tmp_path, precision, right, wrong, culprit):
    done = check_planted(learner(build, precision), "cuda", tmp_path, right, wrong)
    assert done.returncode == 1
    assert culprit in [line.split()[1] for line in done.stdout.splitlines() if "FAIL" in line]
