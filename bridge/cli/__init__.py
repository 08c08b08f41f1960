"""The `jev-compaction` command. Each command is a module with `configure(parser)` and `run(arguments)`."""

import sys


def main() -> int:
    # The worker starts with every host, so it does not wait for the other commands to load.
    if sys.argv[1:] == ["worker"]:
        from bridge.worker.serving import serve

        serve()
        return 0
    from bridge.cli.parser import dispatch

    return dispatch(sys.argv[1:])
