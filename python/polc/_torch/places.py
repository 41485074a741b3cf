"""Finds the user's line of Python, for messages."""

import linecache
import re
import sys
import sysconfig
import traceback
from pathlib import Path
from types import FrameType

import torch

from polc._errors import UnsupportedOperation

_PYTORCH = str(Path(torch.__file__).parent / "_")[:-1]
_GENERATED = ("<frozen", "<eval_with_key")
_NOT_THE_USERS = (_PYTORCH, str(Path(__file__).parent / "_")[:-1], *_GENERATED)
_PLACE = re.compile(r'File "(.*)", line (\d+), in .*(?:\n(?!\s*File ")(.*))?')


def is_users_file(path: str) -> bool:
    is_standard = path.startswith(sysconfig.get_path("stdlib")) and "-packages" not in path
    return not is_standard and not path.startswith(_NOT_THE_USERS)


def place_at(path: str, number: int, function: str) -> str:
    """As in a traceback."""
    code = linecache.getline(path, number).strip()
    return f'File "{path}", line {number}, in {function}\n    {code}'.rstrip()


def place_of(function: object) -> str:
    code = getattr(function, "__code__", None)
    return place_at(code.co_filename, code.co_firstlineno, code.co_name) if code else ""


def current_place(frame: FrameType | None = None) -> str:
    """The innermost line of the user's that is running, from `frame` outwards."""
    frame = frame or sys._getframe()
    while frame and not is_users_file(frame.f_code.co_filename):
        frame = frame.f_back
    return place_at(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name) if frame else ""


def place_of_error(error: BaseException) -> str:
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_users_file(frame.filename):
            return place_at(frame.filename, frame.lineno or 0, frame.name)
    return ""


def place_of_node(node: torch.fx.Node) -> str:
    """The innermost line of the user's that led to the node, or else PyTorch's."""
    frames = list(_PLACE.finditer(node.meta.get("stack_trace") or ""))
    own = [frame for frame in frames if is_users_file(frame[1])]
    return (own or frames)[-1][0] if frames else ""


def code_at(place: str) -> str:
    """The statement, if it is the user's."""
    match = _PLACE.match(place)
    return (match[3] or "") if match and is_users_file(match[1]) else ""


def in_one_line(place: str) -> str:
    match = _PLACE.match(place)
    return f"{Path(match[1]).name}:{match[2]}: {(match[3] or '').strip()}" if match else ""


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def refusal(message: str, place: str) -> UnsupportedOperation:
    return UnsupportedOperation(f"{message}\n  {place}".rstrip())
