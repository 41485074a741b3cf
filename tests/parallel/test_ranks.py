"""Data-parallel jobs of 2 and 4 ranks on this machine, on CPUs and on the test GPU."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import harness

MPIRUN = (
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "mpi_yield_when_idle", "1"),
    *("--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo"),
)
PARALLEL = ("--data-parallel",)
ROWS = 16
SOURCE = """
const B = 16
module net = mlp(3, [17], 2, activation=tanh)
buffer calls: i64[] = 0
optimizer opt = sgd(net, lr=0.3, momentum=0.9)

entry update(x: f32[B, 3], y: f32[B, 2]) {
  loss = mse_loss(net(x), y)
  norm = minimize(loss, opt, max_grad_norm=0.4)
  assign(calls, calls + 1)
  if (calls % 2 == 0) & (rank_mean(loss) > 0.0) {
    minimize(mean(net(x) ** 2), opt)
  }
  mean_loss = rank_mean(loss)
  params = cat([flatten(net[0].weight), net[0].bias, flatten(net[2].weight), net[2].bias])
  return mean_loss, norm, params
}

entry draw() {
  noise = randn([8])
  weight = net[0].weight
  return noise, weight
}
"""


@pytest.fixture(scope="module", autouse=True)
def needs_mpi():
    if not (harness.BUILD / "tests/parallel/guarded_ranks").exists():
        pytest.skip("this build has no MPI")


def rank_command(artifact, entry, *options):
    return harness.POLC, "run", artifact, entry, "--mpi", "--threads", 1, *options


def job(*commands, check=True):
    """One rank for each command."""
    words = [word for command in commands for word in (":", "-n", 1, *command)][1:]
    return harness.execute(*MPIRUN, *words, check=check, timeout=120)


def whole_batch():
    rng = np.random.default_rng(0)
    return {
        "x": rng.normal(size=(ROWS, 3)).astype("f"),
        "y": rng.normal(size=(ROWS, 2)).astype("f"),
    }


def train(build, folder, ranks, *options, device="cpu"):
    """Gives each rank its share of the batch, and returns each rank's last outputs."""
    artifact = build(SOURCE, {"B": ROWS // ranks}, PARALLEL).artifact(device)
    for rank in range(ranks):
        share = {name: np.split(value, ranks)[rank] for name, value in whole_batch().items()}
        harness.save_tensors(folder / f"in{rank}", share)
    files = "--inputs", folder / "in{rank}", "--outputs", folder / "out{rank}"
    job(*[rank_command(artifact, "update", *files, *options)] * ranks)
    return [load_file(folder / f"out{rank}") for rank in range(ranks)]


def assert_close(actual, expected):
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=1e-4, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_on_shares_equal_one_process_on_the_whole_batch(
    build, tmp_path, ranks, compiled_device
):
    options = "--repeat", 5, "--save", tmp_path / "state"
    first, *others = train(build, tmp_path, ranks, *options, device=compiled_device)
    for other in others:
        harness.assert_same_bits(other, first)
    alone = build(SOURCE).run("update", whole_batch(), repeat=5)
    assert_close(first, alone.outputs)
    assert_close(load_file(tmp_path / "state"), alone.state)
    assert build(SOURCE).run("update", whole_batch()).outputs["norm"] > 0.4  # So it did clip.


def test_a_gradient_through_rank_mean_is_that_of_all_the_losses(build, tmp_path):
    source = """
    entry f(x: f32[3]) {
      slope = grad(sum(sin(x * rank_mean(x ** 2))), x)
      return slope
    }
    """
    x = np.float32([[0.3, -0.8, 1.1], [0.9, 0.2, -0.5]])
    for rank, share in enumerate(x):
        harness.save_tensors(tmp_path / f"in{rank}", {"x": share})
    files = "--inputs", tmp_path / "in{rank}", "--outputs", tmp_path / "out{rank}"
    job(*[rank_command(build(source, flags=PARALLEL).artifact(), "f", *files)] * 2)

    def total(x):
        return np.sin(x * np.mean(x**2, axis=0)).sum()

    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    differences = [(total(x + step) - total(x - step)) / 2e-6 for step in steps]
    slopes = [load_file(tmp_path / f"out{rank}")["slope"] for rank in range(2)]
    np.testing.assert_allclose(np.ravel(slopes), differences, rtol=1e-5)


def test_on_cuda_a_step_with_its_all_reduce_is_one_graph_launch(build, tmp_path):
    report, steps = tmp_path / "report", 4
    artifact = build(SOURCE, {"B": 8}, PARALLEL).artifact("cuda")
    command = rank_command(artifact, "update", "--repeat", steps)
    job(*[("env", f"TEST_GPU_REPORT={report}", *command)] * 2)
    first, second = map(json.loads, report.read_text().splitlines())
    for counters in (first, second):
        assert counters["graph_launches"] == steps
        assert counters["collectives_run"] >= steps
        outside = [each for name, each in counters["kernels"].items() if "_init_" in name]
        assert counters["kernel_launches"] == sum(each["launches"] for each in outside)


@pytest.mark.parametrize("failure", ["cuMemAlloc:2", "ncclCommInitRank:1", "cuGraphLaunch:3"])
def test_a_failure_on_one_gpu_ends_the_job(build, failure):
    artifact = build(SOURCE, {"B": 8}, PARALLEL).artifact("cuda")
    command = rank_command(artifact, "update", "--repeat", 5)
    done = job(command, ("env", f"TEST_GPU_FAIL={failure}", *command), check=False)
    assert done.returncode != 0 and "polc: error" in done.stderr


def test_a_checkpoint_resumes_on_any_number_of_ranks(build, tmp_path):
    state = tmp_path / "state"
    train(build, tmp_path, 2, "--repeat", 2, "--save", state)
    train(build, tmp_path, 4, "--load", state, "--save", state)
    resumed = build(SOURCE).run("update", whole_batch(), state=load_file(state))
    assert_close(resumed.state, build(SOURCE).run("update", whole_batch(), repeat=4).state)


def test_ranks_start_from_rank_0_and_draw_their_own_numbers(build, tmp_path):
    model = build(SOURCE, {"B": 8}, PARALLEL)
    command = rank_command(model.artifact(), "draw", "--outputs", tmp_path / "out{rank}")
    job((*command, "--seed", 1), (*command, "--seed", 2), (*command, "--seed", 1))
    outputs = [load_file(tmp_path / f"out{rank}") for rank in range(3)]
    harness.assert_same_bits(outputs[0], model.run("draw", seed=1).outputs)
    assert len({each["weight"].tobytes() for each in outputs}) == 1
    assert len({value for each in outputs for value in each["noise"]}) == 24


def test_rank_0_alone_prints_and_writes_a_shared_file(build, tmp_path):
    model = build(SOURCE, {"B": 8}, PARALLEL)
    command = rank_command(model.artifact(), "draw")
    assert job(command, command).stdout == model.command("run", "cpu", "draw").stdout
    job(*[(*command, "--outputs", tmp_path / "out")] * 2)
    harness.assert_same_bits(load_file(tmp_path / "out"), model.run("draw").outputs)


def test_without_the_flag_there_is_no_collective(build):
    def plan(flags):
        model = build(SOURCE, {"B": 8}, flags)
        return harness.polc("explain", model.artifact()).stdout

    assert "sum over the ranks" not in plan(())
    assert plan(PARALLEL).count("sum over the ranks") <= 4  # Two updates and two means.


OWN_STEP = SOURCE.replace(
    "norm = minimize(loss, opt, max_grad_norm=0.4)",
    """norm = 0.0
    g = rank_mean(nan_to_num(grad(loss, net[2].bias)))
    assign(net[2].bias, net[2].bias - 0.1 * g)""",
)


@pytest.mark.parametrize("source", [SOURCE, OWN_STEP], ids=["minimize", "own_step"])
def test_the_guard_skips_on_all_ranks_together(build, compiled_device, source):
    artifact = build(source, {"B": 8}, (*PARALLEL, "--guard")).artifact(compiled_device)
    done = harness.execute(
        *MPIRUN, "-n", 2, harness.BUILD / "tests/parallel/guarded_ranks", artifact, timeout=120
    )
    assert sorted(done.stdout.splitlines()) == [
        f"rank {rank}: skipped, then trained" for rank in (0, 1)
    ]


def test_on_cuda_the_wait_for_a_rank_that_has_gone_has_a_deadline(build):
    artifact = build(SOURCE, {"B": 8}, (*PARALLEL, "--guard")).artifact("cuda")
    program = harness.BUILD / "tests/parallel/guarded_ranks"
    done = job(*[("env", "POLC_RANK_TIMEOUT=5", program, artifact, "leave")] * 2)
    assert "rank 0: gave up" in done.stdout and "test GPU" not in done.stderr
    command = "env", "POLC_RANK_TIMEOUT=soon", *rank_command(artifact, "update")
    assert "whole number of seconds" in job(command, command, check=False).stderr


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"defines": {"B": 4}}, "different artifacts"),
        ({"flags": ()}, "different artifacts"),
        ({"options": ("--repeat", 2)}, "differs from rank 0"),
        ({"options": ("--inputs", "missing.safetensors")}, "missing.safetensors"),
    ],
)
def test_ranks_that_differ_give_an_error(build, other, message):
    usual = {"defines": {"B": 8}, "flags": PARALLEL, "options": ()}
    commands = [
        rank_command(
            build(SOURCE, rank["defines"], rank["flags"]).artifact(), "update", *rank["options"]
        )
        for rank in (usual, usual | other)
    ]
    done = job(*commands, check=False)
    assert done.returncode != 0 and message in done.stderr


def test_an_artifact_without_the_flag_refuses_several_ranks(build):
    command = rank_command(build(SOURCE).artifact(), "update")
    done = job(command, command, check=False)
    assert done.returncode != 0 and "--data-parallel" in done.stderr


@pytest.mark.parametrize("condition", ["x[0, 0] > 0.0", "rand([]) < 0.5", "seen > 0.0"])
def test_a_collective_under_a_local_condition_is_refused(build, condition):
    source = f"""module net = linear(3, 1)
        buffer seen: f32[] = 0.0
        optimizer opt = sgd(net, lr=0.1)
        entry update(x: f32[2, 3]) {{
          if {condition} {{
            minimize(mean(net(x)), opt)
          }}
          assign(seen, sum(x))
        }}"""
    done = harness.polc(build(source).path, "--emit", "plan", *PARALLEL, check=False)
    assert done.returncode == 1 and "model.ir:" in done.stderr and "ranks" in done.stderr


def children_of(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def has_loaded(child, artifact):
    return str(artifact) in Path(f"/proc/{child}/maps").read_text()


def test_when_a_rank_dies_the_job_fails_and_the_checkpoint_is_whole(build, tmp_path):
    state, artifact = tmp_path / "state", build(SOURCE, {"B": 8}, PARALLEL).artifact()
    train(build, tmp_path, 2, "--save", state)
    saved = state.read_bytes()
    command = rank_command(artifact, "update", "--load", state, "--save", state, "--repeat", 10**9)
    words = [str(word) for word in (*MPIRUN, "-n", 2, *command)]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as launcher:
        try:
            while sum(has_loaded(child, artifact) for child in children_of(launcher)) < 2:
                assert launcher.poll() is None
                time.sleep(0.1)
            os.kill(int(children_of(launcher)[1]), signal.SIGKILL)
            assert launcher.wait(timeout=60) != 0
        finally:
            launcher.terminate()
    assert state.read_bytes() == saved


def test_ranks_agree_on_what_is_reached_and_on_a_reset(build, tmp_path):
    source = """
        param a: f32[] = 1
        param b: f32[] = 1
        param idle: f32[] = 1
        param fresh: f32[4] = randn([4])
        optimizer opt = adamw([a, b, idle], lr=0.1, weight_decay=0.5)
        entry f(k: i64[]) {
          minimize(a if k == 0 else b if k == 1 else idle, opt)
          reset(fresh)
          spread = sum(abs(rank_mean(fresh) - fresh))
          means = rank_mean(stack([a, b, idle]))
          return means, spread
        }"""
    artifact, saved = build(source, flags=PARALLEL).artifact(), tmp_path / "outputs"
    inputs = [harness.save_tensors(tmp_path / f"in{k}", {"k": k}) for k in range(2)]
    job(*(rank_command(artifact, "f", "--inputs", path, "--outputs", saved) for path in inputs))
    assert load_file(saved)["means"] == pytest.approx([0.85, 0.85, 1])
    assert load_file(saved)["spread"] == 0
