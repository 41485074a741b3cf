import json
import re
import tempfile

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


@pytest.fixture
def scheduled(tmp_path):
    """scheduled(source, field=value, ...) gives the flags that set those fields in every entry."""

    def flags(source, **fields):
        lines = "".join(f"{name} = {value}\n" for name, value in fields.items())
        with tempfile.NamedTemporaryFile("w", dir=tmp_path, delete=False) as file:
            for entry in re.findall(r"^ *entry (\w+)", source, re.MULTILINE):
                file.write(f"[cuda {entry}]\n{lines}")
        return ["--schedule", file.name]

    return flags
