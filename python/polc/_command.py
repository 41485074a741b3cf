"""The polc command and the C headers, which come inside the package."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

PACKAGE = Path(__file__).parent
COMMAND = PACKAGE / "bin" / "polc"


def get_include() -> str:
    """The folder of polc.h, for building a C program against an artifact."""
    return str(PACKAGE / "include")


def point_to_nvidia_wheels() -> None:
    """Tells the command and the artifacts where this Python has NVRTC, cuBLAS and NCCL."""
    if "POLC_NVIDIA_PATH" not in os.environ and (package := find_spec("nvidia")):
        os.environ["POLC_NVIDIA_PATH"] = ":".join(package.submodule_search_locations or ())


def main() -> None:
    from polc._export import export_as_asked, onnx_output  # They need COMMAND.

    if output := onnx_output(sys.argv[1:]):
        sys.exit(export_as_asked(sys.argv[1:], output))
    point_to_nvidia_wheels()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execv(COMMAND, ["polc", *sys.argv[1:]])
