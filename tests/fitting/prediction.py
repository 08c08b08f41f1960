"""Compares the size that we predict for each recorded request with the provider's count, once one has been seen.

python -m tests.fitting.prediction SESSION...
"""

import sys
from collections import defaultdict
from pathlib import Path

from bridge.hosts.session_files import read_session_file
from jev_transform.provider.model import Model
from jev_transform.request import Request
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Session
from jev_transform.timing.room import tokens_used

NEAR = 0.05


def errors_in(messages):
    session = Session("prediction", Abilities())
    for index, reply in enumerate(messages):
        if reply.usage and (reply.time or 0) >= (messages[0].time or 0):
            session.update(messages[:index])
            session.measure(Model(id=reply.model))
            if session.scale.outside is not None:
                yield tokens_used(session, Request(now=0), 0) / reply.usage.prompt - 1


def errors_by_folder(paths):
    errors = defaultdict(list)
    for path in map(Path, paths):
        for messages in read_session_file(path)[1].stretches:
            errors[path.parent.name] += errors_in(messages)
    return errors


def share_near(errors):
    return sum(abs(error) <= NEAR for error in errors) / len(errors)


if __name__ == "__main__":
    for folder, errors in errors_by_folder(sys.argv[1:]).items():
        median = sorted(map(abs, errors))[len(errors) // 2]
        print(f"{folder}: {share_near(errors):.1%} of {len(errors):,} within 5%; the median error is {median:.2%}")
