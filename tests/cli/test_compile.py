"""polc MODEL.ir -o MODEL.so: what it writes, and what it leaves when it fails."""

import json
import platform
import re
import resource

import pytest

import harness
from harness import LEARNER, execute, polc, refusal

DOUBLE = "const N = 2\nentry double(x: f32[N]) {\n  y = 2.0 * x\n  return y\n}\n"
OTHER_ARCHITECTURE = {"x86_64": ("neoverse-n1", "AArch64"), "aarch64": ("x86-64-v3", "X86-64")}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, which holds m.ir and is also where temporary files go."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "m.ir").write_text(DOUBLE)
    return tmp_path


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_an_artifact_needs_only_libc_and_exports_only_its_names(build, compiled_device):
    artifact = build(LEARNER).artifact(compiled_device)
    needed = re.findall(r"NEEDED.*\[(.*?)[.-]", execute("readelf", "-d", artifact).stdout)
    assert set(needed) <= {"libc", "libm", "ld"}
    symbols = execute("nm", "-D", "--defined-only", "-j", artifact).stdout.split()
    assert {name for name in symbols if not name.startswith("learner_")} == {"polc_get_api"}


def test_the_same_source_gives_the_same_files(folder):
    polc("m.ir", "-o", "m.so")
    first = contents(folder)
    assert first.keys() == {"m.ir", "m.so", "m.h"}
    polc("m.ir", "-o", "m.so")
    assert contents(folder) == first


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_source_as_other_systems_save_it(folder, newline):
    expected = polc("run", "m.ir", "double").stdout
    text = "\ufeff# Größe\n" + DOUBLE.replace("  ", "\t").rstrip()
    (folder / "m.ir").write_bytes(text.replace("\n", newline).encode())
    polc("m.ir", "-o", "m.so", "--target", "cpu")
    assert polc("run", "m.so", "double").stdout == expected
    polc("check", "m.so")


def test_defines_name_and_depfile(folder):
    (folder / "top level.ir").write_text('import "m.ir"\n')
    flags = ["--target=cpu", "-DN=5", "-D", "N=3", "--name", "net", "--depfile", "m.d"]
    polc("top level.ir", "-o", "m.so", *flags)
    assert "#define NET_DOUBLE_IN_X_DIM0 3\n" in (folder / "m.h").read_text()
    assert (folder / "m.d").read_text() == "m.so: top\\ level.ir m.ir\n"
    assert "M" in refusal("m.ir", "-o", "m.so", "-DM=1")


def test_every_stage_prints(folder):
    stages = polc("--emit", "list").stdout.split()
    marks = {"llvm": "define ", "cuda": "__global__", "ptx": ".entry"}
    assert {"graph", "plan", *marks} <= set(stages)
    for stage in stages:
        if harness.has_cuda() or not stage.startswith(("cuda", "ptx")):
            assert marks.get(stage, "double") in polc("m.ir", "--emit", stage).stdout, stage
    assert contents(folder).keys() == {"m.ir"}


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["missing.ir"], {}, "No such file"),
        (["m.ir", "-DN=0"], {}, "m.ir:2:"),
        (["m.ir", "--cpu", "abacus"], {}, "abacus"),
        (["m.ir", "--depfile", "no/m.d"], {}, "cannot write no/m.d"),
        (["m.ir", "--depfile", "m.ir"], {}, "would overwrite the model's source"),
        (["m.ir"], {"env": {"TMPDIR": "/no/such/folder"}}, "cannot create /no/such/folder"),
        (["m.ir"], {"preexec_fn": limit_file_size}, "File too large"),
    ],
)
def test_a_failure_keeps_the_old_files(folder, arguments, options, message):
    (folder / "m.so").write_text("old")
    (folder / "m.h").write_text("old")
    before = contents(folder)
    assert message in refusal(*arguments, "-o", "m.so", "--target", "cpu", **options)
    assert contents(folder) == before


def test_another_architecture_is_cross_linked(folder):
    cpu, machine = OTHER_ARCHITECTURE[platform.machine()]
    done = polc("m.ir", "-o", "m.so", "--cpu", cpu, check=False)
    if "has no runtime for" in done.stderr:
        pytest.skip("polc was built without a cross compiler")
    assert machine in execute("readelf", "-h", "m.so").stdout
    assert "another kind of CPU" in refusal("run", "m.so", "double")


HOSTILE_PATHS = [
    "a b;touch pwned",
    "$(touch pwned)`touch pwned`$HOME",
    "quote\"'\\ ??= %s%n,",
    "new\nline\t",
    "-lm",
    "@args",
    "polc",
    "9 模型",
    "not utf-8 \udcff",
]


@pytest.mark.parametrize("name", HOSTILE_PATHS)
def test_paths_stay_text(folder, name):
    inner = folder / name
    inner.mkdir()
    (inner / f"{name}.ir").write_text(DOUBLE)
    polc("-o", f"{name}.so", "--", f"{name}.ir", cwd=inner, env={"TMPDIR": str(inner)})
    assert contents(inner).keys() == {f"{name}.ir", f"{name}.so", f"{name}.h"}
    artifact = inner / f"{name}.so"
    polc("check", artifact)
    explained = json.loads(polc("explain", artifact, "--json").stdout)
    assert explained["source"] == f"{name}.ir".replace("\udcff", "\ufffd")
    execute("cc", "-fsyntax-only", "-Wall", "-Werror", artifact.with_suffix(".h"))
    assert contents(folder).keys() == {"m.ir", name}
