"""Recorded sessions for fitting and for the studies. A file is named REPOSITORY-NUMBER."""

from pathlib import Path
from typing import NamedTuple

from bridge.hosts.session_files import read_session_file
from bridge.replay.comparison import no_plugin, pruning
from bridge.replay.evidence import needs_of
from bridge.replay.figures import figures
from bridge.replay.simulation import Run, play
from jev_transform.config.settings import Settings
from jev_transform.engine import Engine
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Ledger


class Recorded(NamedTuple):
    folder: str
    repository: str
    stretches: list
    """Pairs of messages and their needs."""


def first_uses(messages):
    """The local judge foretells only what the model takes from a result."""
    return [[need for need in needs if need.is_first_use] for needs in needs_of(messages)]


def load(path):
    path = Path(path)
    stretches = [(messages, first_uses(messages)) for messages in read_session_file(path)[1].stretches]
    return Recorded(path.parent.name, path.name.split(".")[0].rsplit("-", 1)[0], stretches)


def ours(model, tuning_for, judge_for=lambda messages, needs: None):
    """Gives the policy for each stretch: the real engine, with `tuning_for(session)`."""

    def policy_for(session, messages, needs):
        engine = Engine(Settings(), judge_for(messages, needs), Ledger(), tuning=tuning_for(session))
        return pruning(engine, Session("replay", Abilities(recall=True)), model)

    return policy_for


def runs_of(sessions, model, policy_for):
    return [
        Run.joined([play(*each, policy_for(session, *each), model) for each in session.stretches])
        for session in sessions
    ]


def replayed(sessions, model, policy_for):
    return figures(runs_of(sessions, model, policy_for), runs_of(sessions, model, lambda *_: no_plugin))
