"""polc in a root folder that has nothing but libc and libm."""

import platform
import re
import shutil
from pathlib import Path

import pytest

import harness

TRAINER = Path(__file__).with_name("trainer")
IN_ROOT = 'mount --rbind /proc "$1/proc" && exec chroot "$@"'
WHEEL = "nvidia/cu13/lib"


def add_with_libraries(root, program, at):
    """Gives the names of the shared libraries that it needs."""
    libraries = re.findall(r"(/\S+) \(0x", harness.execute("ldd", program).stdout)
    for source, target in [(program, at), *((path, path) for path in libraries)]:
        copy = root / target.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not copy.exists():
            shutil.copy(source, copy)
    return {re.match(r"[a-z+]+", Path(path).name)[0] for path in libraries}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = shutil.copytree(TRAINER, tmp_path_factory.mktemp("bare") / "root")
    for name in ("proc", "tmp"):
        (folder / name).mkdir()
    assert add_with_libraries(folder, harness.POLC, "/polc") == {"ld", "libc", "libm"}
    if harness.execute("unshare", "-rm", "true", check=False).returncode != 0:
        pytest.skip("this system allows no mount namespace")
    return folder


def polc(root, *arguments, check=True, **env):
    unset = dict.fromkeys(["CUDA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "POLC_NVIDIA_PATH"], "")
    env = {**unset, "TMPDIR": "", "LD_LIBRARY_PATH": "", **env}
    command = "unshare", "-rm", "sh", "-c", IN_ROOT, "sh", root, "/polc", *arguments
    done = harness.execute(*command, check=check, env=env)
    return done.stdout + done.stderr


def test_it_compiles_and_checks_for_the_cpu_by_default(root, tmp_path):
    assert polc(root, "--version").endswith("back ends: cpu\n")
    polc(root, "line.ir", "-o", "line.so")
    assert "ok: " in polc(root, "check", "line.so")
    harness.polc("line.ir", "-o", tmp_path / "line.so", "--target", "cpu", cwd=root)
    assert (tmp_path / "line.so").read_bytes() == (root / "line.so").read_bytes()


def test_it_compiles_for_the_other_architecture(root):
    other = "x86-64-v3" if platform.machine() == "aarch64" else "neoverse-n1"
    printed = polc(root, "line.ir", "-o", "other.so", "--cpu", other, check=False)
    if "has no runtime for" in printed:
        pytest.skip("polc was built without a cross compiler")
    assert "another kind of CPU" in harness.refusal("run", root / "other.so", "update")


def test_what_is_missing_is_named(root):
    harness.require("cuda")
    for flags in (["--target", "cuda", "-o", "gpu.so"], ["--emit", "ptx"]):
        assert "pip install 'nvidia-cuda-nvrtc" in polc(root, "line.ir", *flags, check=False)
    polc(root, "line.ir", "-o", "ranks.so", "--data-parallel")
    assert "openmpi" in polc(root, "run", "ranks.so", "update", "--mpi", check=False)


@pytest.fixture(scope="module")
def wheel(root):
    """NVRTC as pip installs it, which PyTorch has brought."""
    harness.require("cuda")
    installed = Path(pytest.importorskip("nvidia").__path__[0]).parent / WHEEL
    for library in installed.glob("libnvrtc*.so.*"):
        add_with_libraries(root, library, f"/wheel/{library.name}")
    return "/wheel"


@pytest.mark.parametrize(
    ("variable", "value", "folder"),
    [
        ("POLC_NVIDIA_PATH", "/none:/site/nvidia", f"site/{WHEEL}"),
        ("VIRTUAL_ENV", "/venv", f"venv/lib/python3.13/site-packages/{WHEEL}"),
        ("CONDA_PREFIX", "/conda", "conda/lib"),
        ("CUDA_HOME", "/toolkit", "toolkit/lib64"),
    ],
)
def test_nvrtc_is_found_where_it_is_installed(root, wheel, variable, value, folder):
    (root / folder).parent.mkdir(parents=True)
    (root / folder).symlink_to(wheel)
    polc(root, "line.ir", "-o", "both.so", "--arch", "sm_80", **{variable: value})
    assert "ok: " in harness.polc("check", root / "both.so", "--device", "cuda").stdout
