"""Fixtures for all end-to-end tests. Their helpers are in harness.py."""

import math
import os

import pytest

import harness

# Every compilation in a test verifies its plans, those of the Python package included.
os.environ["POLC_VERIFY_PLANS"] = "1"
# The package would set this to pip's NVRTC, and later tests would depend on the order of the files.
os.environ.setdefault("POLC_NVIDIA_PATH", "")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """build(text or Path, defines=None, flags=()) gives a harness.Model, compiled at most once."""
    models = {}

    def get(source, defines=None, flags=()):
        key = (source, repr(defines), tuple(flags))
        if key not in models:
            models[key] = harness.Model(source, tmp_path_factory.mktemp("model"), defines, flags)
        return models[key]

    return get


@pytest.fixture(params=harness.DEVICES)
def device(request):
    harness.require(request.param)
    return request.param


@pytest.fixture(params=harness.COMPILED_DEVICES)
def compiled_device(request):
    harness.require(request.param)
    return request.param


@pytest.fixture(autouse=True)
def floating_point_mode_is_kept():
    """A test that leaves denormals flushed would change the expected values of later ones."""
    yield
    assert 2 * math.ulp(0.0) > 0, "the test left this process flushing denormals to zero"


def fail_if_skipped(report):
    """CI has every dependency, so a skip there hides something."""
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"skipped, which is a failure in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))
