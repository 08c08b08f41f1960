"""Refuses a call that would carry one of our cuts into the user's data. Every other call passes.

A model that remembers a file from a truncated read can write that outline back, and the rest of the file is lost.
"""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from jev_transform.policy.out_of_sight import Copy, lines_of, lost_parts
from jev_transform.sessions.session import Session
from jev_transform.transcript.markers import REFUSED, is_gap, marker_of, recall_id_in
from jev_transform.transcript.messages import ONLY_READS, Call
from jev_transform.transcript.paths import resolved
from jev_transform.transcript.writes import files_replaced, text_sent

LEAST_SEAMS = 3
"""Text without its gap marks is taken for a copy of a stand-in only if it closes at least this many of the gaps."""
MOST_IDS = 8
_MARKER_LIKE = re.compile(r"\[jev:[^\]]{0,300}\]?")
_QUOTING = re.compile(r"""[\\"']""")


class Refusal(NamedTuple):
    problem: str
    text: str
    """All that the model is told in place of running the call."""


def refusal(session: Session, call: Call, is_gone: Callable[[str], bool]) -> Refusal | None:
    """Returns why this call must not run, or None. `is_gone` tells whether the disk shows that a file is not there."""
    calls = call.inner or (call,)
    for name in (name for each in calls for name in files_replaced(each)):
        path = resolved(name, session.history.directory)
        if (lost := lost_parts(path, session)) and not is_gone(path):
            problem = f"part of {name} was cut from this conversation, so replacing the whole file could lose text"
            then = "Then write it again, or edit only the lines that change."
            return _refusal(problem, lost, session, f"{then} The user can also lift this by restoring the cut.")
    if (sent := "\n".join(map(text_sent, calls))) and (copied := _copied_from(sent, session)):
        problem = "the new text copies a tool result that was cut short, with its marker or its gaps"
        return _refusal(problem, copied, session, "Then use the real text, with no [jev: ...] marker.")
    return None


def _refusal(problem: str, sources: list[Copy], session: Session, then: str) -> Refusal:
    ids = list(dict.fromkeys(each.id for each in sources))
    quoted = " and ".join(f'"{name}"' for name in ids[:MOST_IDS])
    ways = [f"call jev_recall with {quoted}"] if session.abilities.recall else []
    if all(each.can_be_read_again for each in sources):
        ways.append("read the whole file again" if sources[0].is_of_a_file else "run that tool again")
    way_back = f"To get the full text, {', or '.join(ways)}. " if ways else ""
    return Refusal(problem, f"{REFUSED}: {problem}. {way_back}{then}")


def _copied_from(sent: str, session: Session) -> list[Copy]:
    """Returns the cut results whose marker, or whose lines on both sides of a gap, stand in the text."""
    markers = "\n".join(_MARKER_LIKE.findall(_QUOTING.sub("", sent)))
    lines = lines_of(sent)
    neighbours, gapped = set(pairwise(lines)), _seams(sent)
    copied = []
    for entry, cut in session.stand_ins():
        text = cut.text if cut else entry.call.result
        name, bare = recall_id_in(text) or entry.id, _QUOTING.sub("", text)
        # The call that carries the record of a fold has a marker of its own before it.
        own = [
            _QUOTING.sub("", marker_of(text)),
            *(each for each in _MARKER_LIKE.findall(bare) if "this call ran" in each),
        ]
        seams = _seams(text)
        closed = len(seams & neighbours)
        has_marker = any(own) and any(each in markers for each in filter(None, [name, entry.id, *own]))
        if has_marker or seams & gapped or (closed >= LEAST_SEAMS and 4 * closed >= 3 * len(seams)):
            copied.append(Copy(name, bool(entry.paths), entry.call.kind in ONLY_READS or bool(entry.paths)))
    return copied


def _seams(text: str) -> set[tuple[str, str]]:
    """Returns the two lines on either side of each gap mark."""
    lines = lines_of(text) if "[..." in text else []
    return {(before, after) for before, gap, after in zip(lines, lines[1:], lines[2:], strict=False) if is_gap(gap)}
