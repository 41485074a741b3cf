"""polc's statuses and diagnostics, as exceptions."""

from typing import NoReturn


class Error(RuntimeError):
    """The base of polc's exceptions."""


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
}


def raise_status(code: int, message: bytes) -> NoReturn:
    raise _KINDS.get(code, Error)(message.decode(errors="replace"))
