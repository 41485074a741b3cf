"""polc as a user gets it: from `cmake --install`, from a .deb and from pip."""

import re
import shutil
import sys
import venv
from pathlib import Path

import numpy
import pytest

import harness

# Runs a command with empty folders mounted over the checkout and the build.
HIDING = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It has moved since it was installed."""
    folder = tmp_path_factory.mktemp("install")
    harness.execute("cmake", "--install", harness.BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(Path(__file__).with_name("trainer"), tmp_path / "my trainer")


@pytest.fixture
def outside(tmp_path):
    """Runs a command with the checkout hidden, where the system allows a mount namespace."""
    hiding = "unshare", "-rm", "sh", "-c", HIDING, "sh", harness.BUILD, harness.ROOT
    if harness.execute(*hiding, "true", check=False).returncode != 0:
        hiding = ()

    def run(*command, **env):
        env = {"PYTHONPATH": "", "LD_LIBRARY_PATH": "", **env}
        return harness.execute(*hiding, *command, cwd=tmp_path, env=env).stdout

    return run


def test_nothing_installed_points_to_the_checkout(prefix):
    files = [path for path in prefix.rglob("*") if path.is_file()]
    texts = {path.name: path.read_text() for path in files if path.name != "polc"}
    texts["polc"] = harness.execute("readelf", "--dynamic", prefix / "bin/polc").stdout
    assert {"polc.h", "polc_mpi.h", "polc.1", "polc.pc", "polcConfig.cmake"} <= texts.keys()
    assert not [name for name in texts if "cuda" in name]  # The test GPU stays behind.
    for name, text in texts.items():
        assert str(harness.ROOT) not in text and str(harness.BUILD) not in text, name


def test_a_cmake_project_rebuilds_when_an_import_changes(prefix, project, outside):
    build = project / "build"
    outside("cmake", "-S", project, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    outside("cmake", "--build", build)
    assert outside(build / "through_library") == outside(build / "direct") == "3.000\n"
    assert "Compiling the model" not in outside("cmake", "--build", build)
    (project / "goal.ir").write_text("const GOAL = 5.0\n")
    outside("cmake", "--build", build)
    assert outside(build / "through_library") == outside(build / "direct") == "5.000\n"


def test_a_trainer_builds_with_pkg_config(prefix, project, outside):
    path = str(next(prefix.rglob("pkgconfig")))
    flags = outside("pkg-config", "--cflags", "--libs", "polc", PKG_CONFIG_PATH=path).split()
    polc = outside("pkg-config", "--variable=polc", "polc", PKG_CONFIG_PATH=path).strip()
    outside(polc, project / "line.ir", "-o", project / "line.so", "--target", "cpu")
    outside("cc", project / "trainer.c", project / "line.so", *flags, "-o", project / "trainer")
    assert outside(project / "trainer") == "3.000\n"


def test_the_man_page_has_every_option(prefix):
    commands = [[], ["run"], ["check"], ["bench"], ["explain"]]
    helps = "".join(harness.polc(*command, "--help").stdout for command in commands)
    page = harness.execute("man", "--warnings", "-l", prefix / "share/man/man1/polc.1")
    option = re.compile(r"(?<![\w-])--?[a-zA-Z][a-z-]*")
    assert set(option.findall(helps)) <= set(option.findall(page.stdout))
    assert not page.stderr


def test_the_debian_package(project, outside, tmp_path):
    harness.execute("cpack", "--config", harness.BUILD / "CPackConfig.cmake", cwd=tmp_path)
    (package,) = tmp_path.glob("polc_*.deb")
    assert re.fullmatch(r"libc6 \(.*\)\n", outside("dpkg-deb", "--field", package, "Depends"))
    outside("dpkg-deb", "--extract", package, tmp_path / "root")
    outside(tmp_path / "root/usr/bin/polc", "check", project / "line.ir")
    assert (tmp_path / "root/usr/include/polc.h").exists()


def test_a_wheel_from_a_git_url(project, outside, tmp_path):
    """It is built from the last commit, unoptimised and for the CPU alone, to be quick."""
    pip = sys.executable, "-m", "pip", "--disable-pip-version-check"
    settings = "cmake.build-type=Debug", "cmake.define.POLC_CUDA=OFF"
    harness.execute(
        *(*pip, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", tmp_path),
        *(f"--config-settings={setting}" for setting in settings),
        f"git+{harness.ROOT.as_uri()}",
    )
    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    (packages,) = environment.glob("lib/*/site-packages")
    for folder in Path(numpy.__file__).parent.parent.glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    outside(*pip, "--python", python, "install", "--no-index", *tmp_path.glob("polc-*.whl"))

    outside(environment / "bin/polc", project / "line.ir", "-o", "line.so")
    code = (
        "import polc; model = polc.load('line.so'); print(model.update([1, -1]).learnt.round(3));"
        f"polc.compile({str(project / 'line.ir')!r}); open(polc.get_include() + '/polc.h')"
    )
    assert outside(python, "-c", code, POLC_CACHE=str(tmp_path / "cache")) == "0.6\n"
    assert (packages / "polc/py.typed").exists() and (packages / "polc/_torch/helpers.ir").exists()
