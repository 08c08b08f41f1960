"""The `jev-compaction` command. `parser.py` lists its subcommands."""

import sys


def main() -> int:
    # The worker starts with every host, so it does not wait for the other commands to load.
    if sys.argv[1:] == ["worker"]:
        from bridge.worker.serving import serve

        serve()
        return 0
    if sys.argv[1:] in (["hook"], ["status-line"]):
        from bridge.proxy.hook import relay

        relay(sys.argv[1])
        return 0
    from bridge.cli.parser import dispatch

    return dispatch(sys.argv[1:])
