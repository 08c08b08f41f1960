#!/bin/sh
# jev-compaction for Claude Code's extension, which gives the real program as the first argument.
python=@PYTHON@
if "$python" -EP -c 'from importlib.util import find_spec; find_spec("bridge.cli.launcher").name' \
    </dev/null >/dev/null 2>&1; then
    exec "$python" -EP -m bridge.cli.launcher claude "$@"
fi
exec "$@"
