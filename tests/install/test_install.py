"""polc as a user gets it: from `cmake --install`, from a .deb and from pip."""

import re
import shutil
import sys
import venv
from pathlib import Path

import numpy
import pytest

import harness

# Runs the command after the `--`, with nothing in place of the files and folders before it.
HIDING = """set -e
for path; do
  shift
  if [ "$path" = -- ]; then exec "$@"; fi
  if [ -d "$path" ]; then mount -t tmpfs none "$path"; else mount --bind /dev/null "$path"; fi
done"""


def hide(*paths):
    """The start of a command that cannot see them, where the system allows a mount namespace."""
    words = "unshare", "-rm", "sh", "-c", HIDING, "sh"
    is_allowed = harness.execute(*words, "--", "true", check=False).returncode == 0
    return (*words, *paths, "--") if is_allowed else ()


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
    """Runs a command with the checkout hidden."""
    hiding = hide(harness.BUILD, harness.ROOT)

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
    commands = [[], ["run"], ["check"], ["bench"], ["explain"], ["export"]]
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


@pytest.mark.parametrize(
    ("setting", "package"),
    [
        ("CMAKE_CXX_COMPILER=NOTFOUND", "build-essential"),
        ("POLC_LLVM_CONFIG=OFF", "llvm-19-dev"),
        ("POLC_ARCHIVE_lldELF=OFF", "liblld-19-dev"),
    ],
)
def test_a_build_names_the_package_that_it_lacks(tmp_path, setting, package):
    done = harness.execute("cmake", "-S", harness.ROOT, "-B", tmp_path, f"-D{setting}", check=False)
    assert f"install {package}" in " ".join(done.stderr.split())


def toolchain():
    """The folders and the libraries of LLVM, the C compiler, the CUDA toolkit and MPI."""
    patterns = (
        *("lib/llvm-*", "lib/gcc*", "include", "local/cuda*"),
        *("lib/*/openmpi", "lib/*/libLLVM*", "lib/*/libmpi*", "lib/*/libnvrtc*", "bin/*ld"),
    )
    found = {path.resolve() for pattern in patterns for path in Path("/usr").glob(pattern)}
    return sorted(path for path in found if not found & set(path.parents) and path.exists())


def test_a_wheel_from_a_git_url_trains_in_a_bare_environment(project, tmp_path):
    """It is built from the last commit, and unoptimised, to be quick."""
    script = harness.ROOT / "scripts/wheel", tmp_path, "--no-index"
    source = "--config-settings=cmake.build-type=Debug", f"git+{harness.ROOT.as_uri()}"
    harness.execute(*script, *source, env={"PYTHON": sys.executable}, timeout=1800)
    (wheel,) = tmp_path.glob("polc-*manylinux*.whl")
    assert wheel.stat().st_size < 50e6
    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    (packages,) = environment.glob("lib/*/site-packages")
    for folder in Path(numpy.__file__).parent.parent.glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    harness.execute(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel)
    metadata = next(packages.glob("polc-*/METADATA")).read_text()
    assert {"cuda", "onnx"} <= set(re.findall(r"Provides-Extra: (\w+)", metadata))
    assert (packages / "polc/py.typed").exists() and (packages / "polc/_torch/helpers.ir").exists()
    assert not list(packages.glob("polc.libs/*"))  # auditwheel found nothing that it needs.

    def bare(*command):
        hiding = hide(harness.BUILD, harness.ROOT, *toolchain())
        cache = f"POLC_CACHE={tmp_path / 'cache'}"
        return harness.execute(*hiding, "env", "-i", cache, *command, cwd=project).stdout

    code = (
        "import polc; print(polc.load('line.so').update([1, -1]).learnt.round(3));"
        "model = polc.compile('line.ir'); open(polc.get_include() + '/polc.h');"
        "print([model.update([1, -1]) for _ in range(100)][-1].learnt.round(3))"
    )
    bare(environment / "bin/polc", "line.ir", "-o", "line.so")
    assert bare(python, "-c", code) == "0.6\n3.0\n"
    export = environment / "bin/polc", "export", harness.ROOT / "tests/export/policies.ir", "by_gru"
    harness.execute(*export, "-o", tmp_path / "policy.c")
    assert "polc[onnx]" in harness.execute(*export, "-o", tmp_path / "p.onnx", check=False).stderr
    if harness.has_cuda() and hide():
        assert bare(environment / "bin/polc", "--version").endswith(": cpu\n")
        (packages / "nvidia").symlink_to(Path(numpy.__file__).parent.parent / "nvidia")
        assert ".entry" in bare(environment / "bin/polc", "line.ir", "--emit", "ptx")
