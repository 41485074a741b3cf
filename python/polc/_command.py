"""The polc command and the C headers, which come inside the package."""

import os
import signal
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent
COMMAND = PACKAGE / "bin" / "polc"


def get_include() -> str:
    """The folder of polc.h, for building a C program against an artifact."""
    return str(PACKAGE / "include")


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execv(COMMAND, ["polc", *sys.argv[1:]])
