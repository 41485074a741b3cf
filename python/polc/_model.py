"""An instance of a compiled model."""

import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polc import _cache, _native
from polc._command import point_to_nvidia_wheels
from polc._entry import Entry, TensorInfo
from polc._errors import InvalidArgument
from polc._export import export_entry
from polc._keys import rename_keys, whole_numbers

StrPath = str | os.PathLike[str]

_Callbacks = tuple[Callable[[int, str], object], Callable[[int, int], object] | None]

_DEVICES = {"cpu": 1, "cuda": 2}
_RANDOM_STATE = (5, 6)  # The polc_role of the seed, and of call counts.
_SUPPLEMENT = 7
_NAMES_SHOWN = 8
_REBUILT = ("_path", "_instance", "_artifact", "_facts", "_callbacks", "_states", "_entries")


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def parse_device(device: object) -> tuple[int, int]:
    """polc's type and index for "cpu", "cuda", "cuda:1" or a torch.device. None is the default."""
    if device is None:
        return 0, 0
    match = re.fullmatch(r"(cpu|cuda)(?::(\d+))?", str(device))
    if not match:
        raise InvalidArgument(f"the device must be 'cpu', 'cuda' or 'cuda:N', not '{device}'")
    return _DEVICES[match[1]], int(match[2] or 0)


def _checked_seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**64:
        raise InvalidArgument(f"the seed must be from 0 to 2**64 - 1, not {seed}")
    return operator.index(seed)


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _joined(names: str | Iterable[str] | None) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(names)


def _print_line(_member: int, text: str) -> None:
    print(text, flush=True)


def _print_members_line(member: int, text: str) -> None:
    print(f"[{member}] {text}", flush=True)


@lru_cache(maxsize=8)
def _contents(path: Path, *_identity: int) -> bytes:
    """Instances share them. The file itself may be replaced or evicted while they live."""
    return path.read_bytes()


class Model:
    """One copy of a model's state, on one device, with a method for each entry.

    Calls from several threads take turns. An entry hides a method of the same name, which is then
    reached as `Model.save(model, path)`.
    """

    def __init__(
        self, path: StrPath, *, device: object = None, threads: int | None = None, seed: int = 0
    ) -> None:
        self._path = Path(path).absolute()
        point_to_nvidia_wheels()
        self._instance = _native.Instance(
            bytes(self._path), _checked_seed(seed), *parse_device(device), threads or 0
        )
        status = self._path.stat()
        self._artifact = _contents(self._path, status.st_ino, status.st_mtime_ns)
        self._facts = self._instance.describe()
        self._callbacks: _Callbacks = (
            _print_members_line if self._facts["population"] else _print_line,
            None,
        )
        self._instance.set_callbacks(*self._callbacks)
        self._states = tuple(map(TensorInfo._make, self._facts["states"]))
        self._entries = {
            entry[0]: Entry._of(self._instance, index, entry)
            for index, entry in enumerate(self._facts["entries"])
        }
        vars(self).update({name: e for name, e in self._entries.items() if name not in vars(self)})

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Entry: ...

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle holds the artifact and all state, and so can go to another machine."""
        state = tuple(
            (index, np.empty(each.shape, each.dtype)) for index, each in enumerate(self._states)
        )
        self._instance.transfer_state(state, True)
        placement = self.device, self.threads
        others = {
            name: value
            for name, value in vars(self).items()
            if name not in _REBUILT and not isinstance(value, Entry)
        }
        return _rebuild, (type(self), self._path, self._artifact, placement, state), others

    def __repr__(self) -> str:
        return f"<polc.Model {self._facts['name']} on {self.device}: {', '.join(self._entries)}>"

    @property
    def entries(self) -> Mapping[str, Entry]:
        return self._entries

    @property
    def path(self) -> Path:
        """The artifact. That of a compiled model has its C header beside it."""
        return self._path

    @property
    def source(self) -> str:
        return str(self._facts["source"])

    @property
    def device(self) -> str:
        kind, index, _ = self._instance.placement()
        return f"cuda:{index}" if kind == _DEVICES["cuda"] else "cpu"

    @property
    def threads(self) -> int:
        return self._instance.placement()[2]

    @cached_property  # Unlike a property, it gives way to an entry of the same name.
    def population(self) -> int | None:
        """The first dimension of every input, output and state, or None for a single model."""
        return self._facts["population"] or None

    def explain(self) -> str:
        """What `polc explain` prints."""
        return str(self._facts["explanation"])

    def _state_indices(self, module: str) -> dict[str, int]:
        """The state under `module`, by its name within it."""
        prefix = f"{module.rstrip('.')}." if module else ""
        indices = {
            state.name.removeprefix(prefix): index
            for index, state in enumerate(self._states)
            if state.name.startswith(prefix)
        }
        if not indices:
            raise InvalidArgument(f"{self._facts['name']} has no state under '{module}'")
        return indices

    def state_dict(self, module: str = "") -> dict[str, Any]:
        """NumPy copies of all state, or of that under `module`, by its name within it."""
        indices = self._state_indices(module)
        pairs = tuple(
            (index, np.empty(self._states[index].shape, self._states[index].dtype))
            for index in indices.values()
        )
        self._instance.transfer_state(pairs, True)
        return {name: array for name, (_, array) in zip(indices, pairs, strict=True)}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, *, module: str = ""
    ) -> IncompatibleKeys:
        """Writes all of the arrays, or none if one is wrong.

        With `strict`, the names must be exactly those of the model, or of `module` within it,
        though the random state and supplements may be left out.
        """
        indices = self._state_indices(module)
        given = rename_keys(state_dict, indices)
        supplied = {indices.get(name) for name in given}  # Tied weights have several names.
        unexpected = [name for name in given if name not in indices]
        zeros = {
            name: np.zeros(self._states[index].shape, self._states[index].dtype)
            for name, index in indices.items()
            if name not in given and self._states[index].role == _SUPPLEMENT
        }
        missing = [
            name
            for name, index in indices.items()
            if index not in supplied
            and self._states[index].role not in (*_RANDOM_STATE, _SUPPLEMENT)
        ]
        problems = [
            f"{kind} keys: {_listed(names)}"
            for kind, names in (("unexpected", unexpected), ("missing", missing))
            if names
        ]
        if strict and problems:
            raise InvalidArgument(f"{'; '.join(problems)}; strict=False would allow this")
        given |= {} if missing else zeros
        pairs = tuple(
            (indices[name], whole_numbers(value, self._states[indices[name]].dtype))
            for name, value in given.items()
            if name in indices
        )
        self._instance.transfer_state(pairs, False)
        return IncompatibleKeys(missing, unexpected)

    def copy_state(self, source: "Model", names: str | Iterable[str] | None = None) -> None:
        """Copies the state under `names` from `source`; by default, all params and buffers."""
        self._instance.copy_state(source._instance, _joined(names))

    def copy_member(
        self, target: int, source: int, names: str | Iterable[str] | None = None
    ) -> None:
        """Copies one member over another: all but its random streams, or what is under `names`."""
        self._instance.copy_member(target, self._instance, source, _joined(names))

    def copy_from(
        self,
        source: "Model",
        *,
        member: int = 0,
        into: int = 0,
        names: str | Iterable[str] | None = None,
    ) -> None:
        """Copies a member of `source` over the member `into`. A single model is its own member 0,
        and takes the random streams too, so that it goes on as that member would have."""
        self._instance.copy_member(into, source._instance, member, _joined(names))

    def save(self, path: StrPath) -> None:
        """Writes a checkpoint of all state, atomically, as a safetensors file."""
        self._instance.save(os.fsencode(path))

    def load(self, path: StrPath, *, partial: bool = False) -> None:
        """Reads a checkpoint or a file of weights. If `partial`, it may have fewer, or more."""
        self._instance.load(os.fsencode(path), partial)

    def export(self, entry: str, path: StrPath) -> None:
        """Writes an entry with the present state frozen in: as NAME.c and NAME.h, or NAME.onnx."""
        export_entry(self._artifact, partial(Model.save, self), entry, Path(path))

    def seed(self, seed: int) -> None:
        """Restarts the random streams."""
        self._instance.seed(_checked_seed(seed))

    @contextmanager
    def watch(
        self,
        *,
        progress: Callable[[int, int], object] | None = None,
        print: Callable[[int, str], object] | None = None,
    ) -> Iterator[None]:
        """Within this, long calls report `progress(steps_done, step_count)`, and the model's lines
        go to `print(member, text)`. An exception in either stops the call, which then raises it."""
        outer = self._callbacks
        self._callbacks = (print or outer[0], progress or outer[1])
        self._instance.set_callbacks(*self._callbacks)
        try:
            yield
        finally:
            self._callbacks = outer
            self._instance.set_callbacks(*outer)

    def cancel(self) -> None:
        """Makes a long call, which another thread is in, raise Cancelled at the end of a step."""
        self._instance.cancel()

    def synchronize(self) -> None:
        """Waits for calls that were queued on a CUDA stream, and raises their errors."""
        self._instance.synchronize()


def _rebuild(
    kind: type[Model],
    path: Path,
    artifact: bytes,
    placement: tuple[str, int],
    state: tuple[tuple[int, Any], ...],
) -> Model:
    if not (path.is_file() and path.read_bytes() == artifact):
        path = _cache.store(path.name, artifact)
    model = kind.__new__(kind)
    Model.__init__(model, path, device=placement[0], threads=placement[1])
    model._instance.transfer_state(state, False)
    return model


def load(
    path: StrPath, *, device: object = None, threads: int | None = None, seed: int = 0
) -> Model:
    """A new instance of a compiled artifact. This runs its code, so load only what you trust."""
    return Model(path, device=device, threads=threads, seed=seed)
