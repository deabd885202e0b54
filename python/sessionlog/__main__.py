"""The `sessionlog` command."""

import os
import signal
import sys

from . import _native


def main() -> int:
    """Run the command line of this process, and return its exit status."""
    # Python's handler would only run once the command had returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # `hook install` writes this path into an agent's settings, so it must be something that can be run.
    script = os.path.abspath(sys.argv[0])
    if script == os.path.abspath(__file__):
        import sysconfig

        script = os.path.join(sysconfig.get_path("scripts"), "sessionlog")
    return _native.main(script, ["sessionlog", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
