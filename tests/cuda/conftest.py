import json

import pytest

import harness


@pytest.fixture(autouse=True)
def needs_cuda():
    harness.require("cuda")


@pytest.fixture
def counted(tmp_path):
    """counted(model, verb, ...) runs a command on the test GPU, and gives its counters."""

    def run(model, verb, *arguments, **settings):
        report = tmp_path / "counters.json"
        report.unlink(missing_ok=True)
        settings = {f"TEST_GPU_{name.upper()}": str(value) for name, value in settings.items()}
        model.command(verb, "cuda", *arguments, env={"TEST_GPU_REPORT": str(report), **settings})
        return json.loads(report.read_text())

    return run
