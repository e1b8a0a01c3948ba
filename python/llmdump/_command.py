"""The `llmdump` command: the tool, in a process that is set up as Rust's own would be."""

import os
import signal
import sys

from . import _native


def main() -> int | None:
    # Python's handler only sets a flag, which nothing would look at until the tool was done.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A file that took the number of a closed stream would receive the tool's messages.
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    return _native.main(["llmdump", *sys.argv[1:]], sys.executable or None)
