"""`make bench`: speed, memory and a soak. A speed is a ratio within one run, as the median of five runs."""

import argparse
import gzip
import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.bench import launch, local, programs, proxy, shapes, soak, team, worker
from tests.bench.sessions import session
from tests.paths import CORPUS, DEMO

USUAL_RECORDING = CORPUS / "opencode" / "k1-lib-bootstrap-01.json.gz"
PARTS = {
    "warm": worker.warm,
    "pipe": worker.pipe,
    "start-up": worker.start_up,
    "first-sight": worker.first_sight,
    "jev": worker.jev,
    "sessions": worker.many_sessions,
    "library": programs.library,
    "replay": programs.replay,
    "search": programs.search,
    "proxy": proxy.through_serve,
    "large-results": shapes.large_results,
    "launch": launch.through_launcher,
    "soak": soak.long_soak,
    "local": local.small_window,
    "team": team.shared_state,
}


class Files(NamedTuple):
    """Each holds a list of opencode 1.x messages."""

    small: Path
    large: Path
    huge: Path
    recorded: list[Path]


def unpacked(export, folder):
    data = export.read_bytes()
    copy = folder / f"{export.name.partition('.')[0]}.json"
    copy.write_text(json.dumps(json.loads(gzip.decompress(data) if export.suffix == ".gz" else data)["messages"]))
    return copy


def main():
    usual = USUAL_RECORDING if USUAL_RECORDING.exists() else DEMO
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("exports", nargs="*", type=Path, default=[usual], help="sessions from `opencode export`, 1.x")
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        # The developer's own settings and ledger play no part.
        for variable in [each for each in os.environ if each.startswith(("JEV_", "XDG_"))]:
            del os.environ[variable]
        os.environ.update(HOME=name, JEV_PROVIDER="local")
        folder = Path(name)
        made_up = [folder / f"made-up-{calls}.json" for calls in (100, 500, 5000)]
        for file in made_up:
            file.write_text(json.dumps(session(int(file.stem.rpartition("-")[2]))))
        files = Files(*made_up, [unpacked(export, folder) for export in arguments.exports])
        for part in arguments.only or PARTS:
            PARTS[part](files)


if __name__ == "__main__":
    main()
