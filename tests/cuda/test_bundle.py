"""A rehearsal of the GPU bundle, on the test GPU and PyTorch's CPU."""

import json
import os
import sys

import pytest

import harness


def pack(folder, *options, **settings):
    command = sys.executable, "-m", "bench.gpu.pack", folder, "--build", harness.BUILD, *options
    return harness.execute(*command, cwd=harness.ROOT, **settings)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    harness.require("cuda")
    folder = tmp_path_factory.mktemp("packed") / "bundle"
    pack(folder, "--rehearsal", "--models", "dqn", "--arch", "sm_80")
    return folder.rename(folder.with_name("moved elsewhere"))


def run(bundle, results, *options, **environment):
    # Inductor would take longer than all the rest.
    environment |= {"PYTHON": sys.executable, "TORCHDYNAMO_DISABLE": "1"}
    done = harness.execute(
        bundle / "run", "--results", results, *options, check=False, env=environment
    )
    report = json.loads((results / "report.json").read_text())
    return done, [table["rows"] for table in report["tables"]], report["problems"]


def test_it_checks_trains_and_times(bundle, tmp_path):
    sanitizer = tmp_path / "compute-sanitizer"  # The real one cannot watch the test GPU.
    sanitizer.write_text('#!/bin/sh\nshift 4\nexec "$@"\n')
    sanitizer.chmod(0o755)
    done, tables, problems = run(bundle, tmp_path, PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert done.returncode == 0 and not problems
    _, checks, sanitized, pendulum, resident, host = tables
    assert [row["racecheck"] for row in sanitized] == ["ok", "ok"]
    variants = ["auto", "rows", "layers", "tf32", "guard", "cublas"]
    assert checks == [{"model": "dqn", **dict.fromkeys(variants, "ok")}]
    assert pendulum[0]["return"] < 0
    for (row,) in (resident, host):
        for contender in ("polc rows", "polc layers", "eager", "reduce-overhead", "compile+graph"):
            assert row[contender] > 0
    assert (tmp_path / "report.md").read_text() in done.stdout


def test_a_failing_card_or_a_lack_of_time_is_reported(bundle, tmp_path):
    done, tables, problems = run(bundle, tmp_path, "--seconds", 1, TEST_GPU_FAIL="cuGraphLaunch:1")
    assert done.returncode == 1
    assert tables[1][0]["rows"] == "FAILED"
    assert any("PyTorch failed or ran out of time" in problem for problem in problems)


def test_another_folder_is_never_replaced(tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert pack(tmp_path, check=False).returncode == 2
    assert (tmp_path / "notes").read_text() == "mine"
