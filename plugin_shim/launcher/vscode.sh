#!/bin/sh
# jev-compaction for Claude Code's extension, which gives the real program as the first argument.
python=@PYTHON@
if "$python" -EP -c 'import bridge.cli.launcher' </dev/null >/dev/null 2>&1; then
    exec "$python" -EP -m bridge.cli.launcher claude "$@"
fi
exec "$@"
