#!/bin/sh
# jev-compaction for @CLIENT@: starts it behind the pruning proxy. `jev-compaction uninstall` removes this file.
python=@PYTHON@
if "$python" -EP -c 'from importlib.util import find_spec; find_spec("bridge.cli.launcher").name' \
    </dev/null >/dev/null 2>&1; then
    exec "$python" -EP -m bridge.cli.launcher @CLIENT@ - "$@"
fi

# The package is gone, so the client starts as it would have without this folder.
set -f
IFS=:
others=
for folder in $PATH; do
    [ "$folder/@CLIENT@" -ef "$0" ] || others="${others:+$others:}$folder"
done
PATH=$others
exec @CLIENT@ "$@"
