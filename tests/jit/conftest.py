"""These tests use the package that the build lays out, with a cache of their own."""

import sys

import pytest

import harness

PACKAGES = harness.BUILD / "python"
sys.path.insert(0, str(PACKAGES))


@pytest.fixture(scope="session", autouse=True)
def package_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POLC_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYTHONPATH", str(PACKAGES))
        yield
