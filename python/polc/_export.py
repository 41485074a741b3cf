"""Exports an entry. The polc command freezes it and prints C; ONNX is written here."""

import os
import subprocess
import sys
import tempfile
from argparse import ArgumentError, ArgumentParser
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from polc._command import COMMAND
from polc._errors import CompileError, Error, FileError, InvalidArgument


def export_entry(artifact: bytes, save: Callable[[Path], None], entry: str, path: Path) -> None:
    """`save` writes a checkpoint of the artifact's state."""
    if path.suffix.lower() not in (".c", ".onnx"):
        raise InvalidArgument(f"an export is a file such as policy.c or policy.onnx, not '{path}'")
    if not path.parent.is_dir():
        raise FileError(f"cannot write {path}: there is no folder {path.parent}")
    with tempfile.TemporaryDirectory() as scratch:
        model, state = Path(scratch, "model.so"), Path(scratch, "state.safetensors")
        model.write_bytes(artifact)
        save(state)
        arguments = ["export", f"--load={state}", "-o", str(path), "--", str(model), entry]
        done = _run(arguments, is_onnx=path.suffix.lower() == ".onnx")
        if done.returncode != 0:
            message = done.stderr.strip().replace(str(model), "the model")
            raise CompileError(message or f"polc ended with {done.returncode}")
    if done.stdout:
        _write_onnx(done.stdout, path)


def onnx_output(arguments: Sequence[str]) -> Path | None:
    """The file that a command line asks for, if it is an export to ONNX."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-o", type=Path, default=Path())
    try:
        given, others = parser.parse_known_args(arguments)
    except ArgumentError:
        return None
    only_prints = {"-h", "--help", "--version", "--json"} & set(others)
    is_onnx = others[:1] == ["export"] and given.o.suffix.lower() == ".onnx" and not only_prints
    return Path(given.o) if is_onnx else None


def export_as_asked(arguments: Sequence[str], path: Path) -> int:
    """Carries out such a command line, and gives its exit status."""
    try:
        done = _run(arguments, is_onnx=True)
        sys.stderr.write(done.stderr)
        if done.returncode == 0:
            _write_onnx(done.stdout, path)
    except Error as error:
        print(f"polc: error: {error}", file=sys.stderr)
        return 1
    return done.returncode


def _run(arguments: Sequence[str], *, is_onnx: bool) -> subprocess.CompletedProcess[str]:
    if is_onnx and not find_spec("onnx"):
        raise Error("writing ONNX needs the onnx package: pip install 'polc[onnx]'")
    command = [str(COMMAND), arguments[0], *["--json"] * is_onnx, *arguments[1:]]
    return subprocess.run(command, capture_output=True, errors="replace")


def _write_onnx(graph: str, path: Path) -> None:
    from polc._onnx import translate  # Only this needs onnx.

    contents = translate(graph)
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            Path(scratch, "model").write_bytes(contents)
            os.replace(Path(scratch, "model"), target)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from None
