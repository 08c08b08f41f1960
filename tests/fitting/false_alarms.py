"""Lists every recorded call that the write guard would have refused, to be read one by one.

python -m tests.fitting.false_alarms SESSION...
"""

import sys
from pathlib import Path

from msgspec.structs import replace

from bridge.hosts.session_files import read_session_file
from bridge.replay.comparison import pruning
from bridge.replay.simulation import MODELS, play
from jev_transform.config.settings import Settings
from jev_transform.engine import Engine
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Ledger
from jev_transform.transcript.history import title_of
from jev_transform.transcript.messages import Kind
from jev_transform.transcript.writes import files_replaced

SETTINGS = {name: MODELS[name] for name in ("breakpoint", "prefix", "claude-5")}
SETTINGS["a limit of 100,000"] = replace(MODELS["breakpoint"], context_limit=100_000)


def refused_in(messages, model):
    engine, session, refused = Engine(Settings(), None, Ledger()), Session("alarms", Abilities(recall=True)), []
    prune = pruning(engine, session, model)

    def policy(history, now):
        edits = prune(history, now)
        for call in messages[len(history)].calls:
            if refusal := engine.refusal(session, call):
                refused.append(f"message {len(history)}, {title_of(call)}: {refusal.problem}")
        return edits

    play(messages, [[] for _ in messages], policy, model)
    return refused


def main():
    stretches = [
        (Path(path).name, each) for path in sys.argv[1:] for each in read_session_file(Path(path))[1].stretches
    ]
    calls = (call for _, messages in stretches for message in messages for call in message.calls)
    changes = sum(call.kind is Kind.EDIT or bool(files_replaced(call)) for call in calls)
    for name, model in SETTINGS.items():
        refused = [f"  {session}, {each}" for session, messages in stretches for each in refused_in(messages, model)]
        print(f"{name}: {len(refused)} of {changes} calls that change a file", *refused, sep="\n", flush=True)


if __name__ == "__main__":
    main()
