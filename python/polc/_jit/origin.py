"""Where in Python something happened, and the errors that say so."""

import linecache
import os
import sys
import sysconfig
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from types import FrameType

import numpy as np
import torch

from polc._errors import UnsupportedOperation


class Author(Enum):
    POLC = auto()
    PLATFORM = auto()  # Python's own library, NumPy and PyTorch.
    PACKAGE = auto()
    USER = auto()


@cache
def author_of(path: str) -> Author:
    def lies_in(folder: str) -> bool:
        return path.startswith(folder + os.sep)

    if lies_in(os.path.dirname(os.path.dirname(__file__))):
        return Author.POLC
    if any(lies_in(os.path.dirname(package.__file__ or "")) for package in (torch, np)):
        return Author.PLATFORM
    if {"site-packages", "dist-packages"} & set(path.split(os.sep)):
        return Author.PACKAGE
    is_standard = lies_in(sysconfig.get_path("stdlib")) or path.startswith("<frozen")
    return Author.PLATFORM if is_standard else Author.USER


@dataclass(frozen=True)
class Line:
    path: str
    number: int
    function: str

    @property
    def text(self) -> str:
        return linecache.getline(self.path, self.number).strip()

    def __str__(self) -> str:
        place = f'  File "{self.path}", line {self.number}, in {self.function}'
        return f"{place}\n    {self.text}".rstrip()


Origin = tuple[Line, ...]  # The user's innermost line, then that of a package that it called.


def origin_of(frame: FrameType | None = None) -> Origin:
    lines: list[Line] = []
    frame = frame or sys._getframe(1)
    while frame:
        code = frame.f_code
        author = author_of(code.co_filename)
        if author is Author.USER or (author is Author.PACKAGE and not lines):
            lines.insert(0, Line(code.co_filename, frame.f_lineno, code.co_name))
        if author is Author.USER:
            break
        frame = frame.f_back
    return tuple(lines)


def refusal(problem: str, fix: str, origin: Origin | None = None) -> UnsupportedOperation:
    lines = origin_of() if origin is None else origin
    return UnsupportedOperation("\n".join([f"polc.jit: {problem}", *map(str, lines), fix]))
