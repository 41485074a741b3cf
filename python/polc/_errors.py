"""polc's statuses and diagnostics, as exceptions."""

from typing import Any, NoReturn


class Error(RuntimeError):
    """The base of polc's exceptions."""

    members: tuple[int, ...] = ()  # Those of a population whose call failed. The others went on,
    outputs: Any = None  # and these are the call's outputs.


class CompileError(Error):
    """The source or an option is wrong. The message is the compiler's diagnostic."""


class InvalidArgument(Error, ValueError):
    """A wrong name, type or shape. Nothing has changed."""


class FileError(Error, OSError):
    """A file cannot be read or written, or is damaged."""


class IndexOutOfRange(Error, IndexError):
    """An index in a tensor lies outside what it indexes."""


class NotFinite(Error, FloatingPointError):
    """A guarded update met a NaN or an infinity, and left the state as it was."""


class AssertionFailed(Error, AssertionError):
    """An `assert` on a tensor did not hold, in the model or in the library."""


class Cancelled(Error):
    """`Model.cancel` stopped a long call at the end of a step."""


class UnsupportedOperation(Error, NotImplementedError):
    """from_torch or jit met something that it cannot translate."""


# By polc_code.
_KINDS = {
    1: InvalidArgument,
    3: FileError,
    4: FileError,
    8: IndexOutOfRange,
    9: NotFinite,
    11: AssertionFailed,
    12: Cancelled,
}


def raise_status(code: int, message: bytes, failed: bytes | None, outputs: Any) -> NoReturn:
    """`failed` has a flag for each member, if this is about a population's call."""
    raise _error_of(code, message, failed, outputs)


def _error_of(code: int, message: bytes, failed: bytes | None, outputs: Any) -> Error:
    error = _KINDS.get(code, Error)(message.decode(errors="replace"))
    if failed and any(failed):
        error.members = tuple(member for member, flag in enumerate(failed) if flag)
        error.outputs = outputs
    return error
