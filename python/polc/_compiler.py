"""Compiling through a cache that is keyed by content."""

import ctypes
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, TypedDict, TypeVar, Unpack

from polc import _cache
from polc._cache import cache_folder
from polc._command import COMMAND, point_to_nvidia_wheels
from polc._errors import CompileError, FileError
from polc._model import Model, StrPath, parse_device

ModelT = TypeVar("ModelT", bound=Model)

_COMPUTE_CAPABILITY_MAJOR = 75  # The driver's number for that attribute.
_OTHER_CUBINS = {7: "sm_75", 10: "sm_100", 11: "sm_110", 12: "sm_120"}


class Options(TypedDict, total=False):
    """The first three are polc.load's. The others are the polc command's."""

    device: object
    threads: int | None
    seed: int
    defines: Mapping[str, object]
    guard: bool
    population: int | None
    matmul: Literal["highest", "high", "medium"]
    schedule: StrPath  # The name of one, or a file that `polc tune` wrote.
    flags: Sequence[str]  # Any others, as they would be typed.
    output: StrPath  # Where to put a copy of the artifact. Its header goes beside it.


def compile(
    path: StrPath | None = None, *, source: str | None = None, **options: Unpack[Options]
) -> Model:
    """A new instance of the model in a file, or in `source`, compiled unless it is in the cache."""
    if (path is None) == (source is None):
        raise TypeError("compile() takes either a path or source=")
    artifact = build(source_file(source or "") if path is None else Path(path), options)
    return instantiate(Model, artifact, options)


def instantiate(kind: type[ModelT], artifact: Path, options: Options) -> ModelT:
    device, threads = options.get("device"), options.get("threads")
    return kind(artifact, device=device, threads=threads, seed=options.get("seed", 0))


def source_file(text: str) -> Path:
    """Text as a file in the cache, where diagnostics can point to it."""
    return _cache.store("model.ir", text.encode())


def build(source: Path, options: Options) -> Path:
    """The artifact of a source file."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option named '{min(unknown)}'")
    output = Path(options["output"]) if "output" in options else None
    if output and output.exists() and (output.suffix.lower() == ".ir" or output.samefile(source)):
        raise FileError(f"writing {output} would overwrite a model's source")
    name = (output or source).stem
    flags = _flags(options)
    try:
        text = source.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {source}: {error.strerror}") from None
    folder = cache_folder() / _digest(text, name, flags, _toolchain())
    _cache.mark_as_used(folder)
    if not (artifact := _look_up(folder, source, name)):
        limit = _cache.limit_in_bytes()
        artifact = _compile_into(folder, source, name, flags)
        _cache.trim(limit, folder, source.parent)
    if output is None:
        return artifact
    _copy_atomically(artifact.with_suffix(".h"), output.with_suffix(".h"))
    _copy_atomically(artifact, output)
    return output


def _flags(options: Options) -> list[str]:
    kind, index = parse_device(options.get("device"))
    is_cuda = kind == parse_device("cuda")[0]
    flags = ["--target", "cuda", *_arch_flags(index)] if is_cuda else ["--target", "cpu"]
    for name, value in sorted(options.get("defines", {}).items()):
        flags.append(f"-D{name}={_constant(value)}")
    if options.get("guard"):
        flags.append("--guard")
    if options.get("population") is not None:
        flags.append(f"--population={options['population']}")
    if "matmul" in options:
        flags.append(f"--matmul={options['matmul']}")
    if "schedule" in options:
        flags.append(f"--schedule={os.fspath(options['schedule'])}")
    return [*flags, *options.get("flags", ())]


def _arch_flags(index: int) -> list[str]:
    """Adds a cubin for a card that the default ones miss. Its driver may be too old for the PTX."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []  # Creating the model will say what is missing.
    device, major = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) == 0 and driver.cuDeviceGet(ctypes.byref(device), index) == 0:
        driver.cuDeviceGetAttribute(ctypes.byref(major), _COMPUTE_CAPABILITY_MAJOR, device)
    extra = _OTHER_CUBINS.get(major.value)
    return [f"--arch=sm_80,sm_90,{extra}"] if extra else []


def _constant(value: object) -> str:
    """A Python value in the language. A string is source text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_constant, value))}]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _digest(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            hashlib.sha256(part if isinstance(part, bytes) else ascii(part).encode()).digest()
        )
    return digest.hexdigest()[:32]


@cache
def _processor() -> str:
    """Machines may share a home folder, and the default is native code."""
    with open("/proc/cpuinfo") as facts:
        features = (line for line in facts if line.startswith(("flags", "Features")))
        return platform.machine() + next(features, "")


def _toolchain() -> object:
    command = COMMAND.stat()
    return command.st_size, command.st_mtime_ns, _processor()


def _variant(folder: Path, source: Path, imports: list[str]) -> Path:
    """The folder for what these files, which are named from the source's own folder, now hold."""
    return folder / _digest([(name, (source.parent / name).read_bytes()) for name in imports])


def _look_up(folder: Path, source: Path, name: str) -> Path | None:
    for listing in folder.glob("*/imports.json"):
        artifact = listing.with_name(f"{name}.so")
        with suppress(OSError, ValueError):
            imports, checksum = json.loads(listing.read_text())
            if _variant(folder, source, imports) == listing.parent:
                return artifact if _digest(artifact.read_bytes()) == checksum else None
    return None


def _prerequisites(rule: str) -> list[str]:
    """The files after the colon of a Make rule."""
    words = re.findall(r"(?:\\[ \t#:]|\S)+", rule)[1:]
    return [re.sub(r"\\([ \t#:])|\$(\$)", r"\1\2", word) for word in words]


def _compile_into(folder: Path, source: Path, name: str, flags: list[str]) -> Path:
    """Each file takes its place in one step, so any number of processes may do this at once."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        artifact, rule = Path(scratch, f"{name}.so"), Path(scratch, "rule")
        started = Path(scratch).stat().st_mtime_ns
        command = [COMMAND, *flags, "-o", artifact, "--depfile", rule, "--", source]
        point_to_nvidia_wheels()
        done = subprocess.run(list(map(str, command)), capture_output=True, errors="replace")
        if done.returncode != 0:
            raise CompileError(done.stderr.strip() or f"polc ended with {done.returncode}")
        files = _prerequisites(os.fsdecode(rule.read_bytes()))
        imports = [os.path.relpath(file, source.parent) for file in files[1:]]
        variant = _variant(folder, source, imports)
        variant.mkdir(parents=True, exist_ok=True)
        listing = Path(scratch, "imports.json")
        listing.write_text(json.dumps([imports, _digest(artifact.read_bytes())]))
        # If a file was edited meanwhile, the artifact may not match it, so it is not listed.
        is_settled = all(os.stat(file).st_mtime_ns <= started for file in files)
        for made in (artifact, artifact.with_suffix(".h"), *([listing] if is_settled else [])):
            os.replace(made, variant / made.name)
    return variant / artifact.name


def _copy_atomically(source: Path, target: Path) -> None:
    """Writing over an artifact in place would crash the processes that have loaded it."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        os.replace(shutil.copy(source, scratch), target)
