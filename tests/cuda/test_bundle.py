"""A rehearsal of the GPU bundle, on the test GPU with the peers on the CPU."""

import json
import os
import sys
import tarfile

import pytest

import harness


def pack(folder, *options, **settings):
    command = sys.executable, "-m", "bench.gpu.pack", folder, "--build", harness.BUILD, *options
    return harness.execute(*command, cwd=harness.ROOT, **settings)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    harness.require("cuda")
    folder = tmp_path_factory.mktemp("packed") / "bundle"
    pack(folder, "--rehearsal", "--models", "dqn,whole_run", "--arch", "sm_80")
    return folder.rename(folder.with_name("moved elsewhere"))


def run(bundle, folder, *options, **environment):
    """The real sanitizer cannot watch the test GPU, and Inductor would take far too long."""
    (folder / "compute-sanitizer").write_text('#!/bin/sh\nshift 4\nexec "$@"\n')
    (folder / "compute-sanitizer").chmod(0o755)
    environment |= {"PYTHON": sys.executable, "TORCHDYNAMO_DISABLE": "1", "JAX_PLATFORMS": "cpu"}
    environment["PATH"] = f"{folder}:{os.environ['PATH']}"
    command = bundle / "run", "--results", folder / "results", *options
    done = harness.execute(*command, check=False, env=environment)
    with tarfile.open(folder / "results.tar.gz") as archive:
        report = json.load(archive.extractfile("results/report.json"))
    return done, [table["rows"] for table in report["tables"]], report["problems"]


def test_it_times_tunes_and_checks(bundle, tmp_path):
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 50 << 20
    done, tables, problems = run(bundle, tmp_path, "--seconds", 3600)  # So that no phase is cut.
    assert done.returncode == 0 and not problems
    _, resident, host, arrays, pendulum, checks, sanitized, ratios = tables
    ours = [f"polc {each}" for each in ("auto", "rows", "layers", "tf32", "bf16", "tuned")]
    peers = ["eager", "reduce-overhead", "compile+graph", "compile+graph tf32", "jax", "jax tf32"]
    for row, run_row in (resident, host):
        assert run_row["polc auto"] > 0 and run_row["jax"] > 0
        assert list(row)[1:7] == ours
        assert all(row[column] > 0 for column in [*ours, *peers, "polc.jit"])
    assert (
        next(row for row in ratios if row["entry"] == "dqn.update")["tuned, from the host"]
        == min(host[0][p] for p in ["eager+graph", *peers] if "tf32" not in p)
        / host[0]["polc tuned"]
    )
    assert {"case": "converted", "torch": "ok", "jax": "ok"} in arrays
    assert pendulum[0]["return"] < 0
    variants = ["auto", "rows", "layers", "guard", "cublas", "tf32, full size", "bf16, full size"]
    assert {row.pop("model"): row for row in checks} == {
        "dqn": dict.fromkeys(variants, "ok"),
        "whole_run.x3": {"auto": "ok"},
    }
    assert [row["racecheck"] for row in sanitized] == ["ok", "ok"]
    assert (tmp_path / "results/report.md").read_text() in done.stdout
    assert (tmp_path / "results/dqn.schedule").exists()


def test_a_failing_card_and_a_lack_of_time_are_reported(bundle, tmp_path):
    done, _, problems = run(bundle, tmp_path, "--seconds", 3, TEST_GPU_FAIL="cuGraphLaunch:1")
    assert done.returncode == 1
    assert any("has no time for" in problem for problem in problems)


@pytest.mark.parametrize("refuses_only", ["", "polc?check"])
def test_a_sanitizer_that_refuses_the_device_is_not_a_failure(bundle, tmp_path, refuses_only):
    sanitizer = tmp_path / "compute-sanitizer"
    refusal = "echo '========= Error: Device not supported.'; exit 1"
    sanitizer.write_text(f'#!/bin/sh\ncase "$*" in *{refuses_only}\\ *) {refusal};; esac\n')
    sanitizer.chmod(0o755)
    code = (
        "import sys, pathlib; from bench.gpu import checks, results, session;"
        "folder = pathlib.Path(sys.argv[1]); kept = results.Results(folder);"
        "checks.sanitize_all(session.Session(kept, 300, folder));"
        "print(kept.markdown()); sys.exit(kept.has_failure)"
    )
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert (
        "refuse"
        in harness.execute(sys.executable, "-c", code, tmp_path, cwd=bundle, env=path).stdout
    )


def test_another_folder_is_never_replaced(tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert pack(tmp_path, check=False).returncode == 2
    assert (tmp_path / "notes").read_text() == "mine"
