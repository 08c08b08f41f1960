"""Refuses a write that would carry one of our cuts into the user's files. Every other call passes.

A model that remembers a file from a truncated read can write that outline back, and the rest of the file is lost.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from jev_transform.conversation.calls import files_replaced, text_written
from jev_transform.conversation.history import Entry
from jev_transform.conversation.markers import GAP, marker_of, page_in
from jev_transform.conversation.paths import may_be_same, resolved
from jev_transform.conversation.transcript import ONLY_READS, UNKNOWN_SPAN, Call, Kind, Status
from jev_transform.evidence.quotes import unnumbered
from jev_transform.sessions.cuts import Action
from jev_transform.sessions.session import Session

LEAST_SEAMS = 3
"""Text without its gap marks is taken for a copy of a stand-in only if it closes at least this many of the gaps."""

_NO_SUCH_FILE = re.compile(r"not found|no such file|does not exist|ENOENT", re.IGNORECASE)
_MARKER_LIKE = re.compile(r"\[jev:[^\]]{0,300}\]?")
_QUOTING = re.compile(r"""[\\"']""")


class _Partial(NamedTuple):
    """A call that the model sees only in part, and the text that it sees."""

    entry: Entry
    text: str


def refusal(session: Session, call: Call) -> str | None:
    """What to tell the model in place of running this call, or None to let it run."""
    written, replaced = text_written(call), files_replaced(call)
    if not (written or replaced):
        return None
    partials = [
        _Partial(entry, cut.text if cut else entry.call.result)
        for entry, cut in session.stand_ins()
        # Of an edit or a write, the model has lost something only if the whole call has gone.
        if entry.call.kind is not Kind.EDIT or (cut and cut.action is Action.REMOVE)
    ]
    for path in replaced:
        if lost := _lost_parts(resolved(path, session.history.directory), partials, session):
            problem = f"part of {path} was cut from this conversation, so replacing the whole file could lose text"
            return _refusal(problem, lost, session, "Then write it again, or edit only the lines that change.")
    if copied := _copied_from(written, partials):
        problem = "the new text copies a tool result that was cut short, with its marker or its gaps"
        return _refusal(problem, copied, session, "Then write the real text, with no [jev: ...] marker.")
    return None


def _refusal(problem: str, sources: list[Entry], session: Session, then: str) -> str:
    ids = dict.fromkeys(entry.id for entry in sources)
    quoted = " and ".join(f'"{name}"' for name in ids)
    ways = [f"call jev_recall with {quoted}"] if session.abilities.recall else []
    if all(entry.call.kind in ONLY_READS or entry.paths for entry in sources):
        ways.append("read the whole file again" if sources[0].paths else "run that tool again")
    way_back = f"To get the full text, {', or '.join(ways)}. " if ways else ""
    return f"jev-compaction refused this call, and nothing was changed: {problem}. {way_back}{then}"


def _lost_parts(path: str, partials: list[_Partial], session: Session) -> list[Entry]:
    """The cut copies of the file whose lines the model cannot see anywhere else."""
    cut = {partial.entry for partial in partials}
    if not (lost := [entry for entry in cut if _shows(entry, path)]):
        return []
    missing_at = max((entry.message for entry in session.history.entries if _finds_missing(entry, path)), default=-1)
    lost = [entry for entry in lost if entry.message > missing_at]
    visible = [entry for entry in session.history.entries if entry not in cut and _shows(entry, path)]
    visible = [entry for entry in visible if not entry.call.cleared and session.signals.traces[entry].has_own_text]
    # A cut copy that a later cut copy covers needs no recall of its own.
    lost = [
        entry for entry in lost if not any(_makes_up_for(other, entry) for other in lost if _is_later(other, entry))
    ]
    lost = [entry for entry in lost if not _is_seen(entry, _as_new_as(entry, visible, path, session))]
    return sorted(lost, key=lambda entry: (entry.message, entry.place))


def _shows(entry: Entry, path: str) -> bool:
    """Whether the call shows the file's text: it reads the file, or it wrote all of it."""
    call = entry.call
    if call.status is not Status.OK or call.kind in (Kind.SEARCH, Kind.WEB):
        return False
    if call.kind in (Kind.EDIT, Kind.COMMAND) and (written := files_replaced(call)):
        return any(may_be_same(resolved(each, entry.directory), path) for each in written)
    return call.kind is not Kind.EDIT and any(may_be_same(each, path) for each in entry.paths)


def _finds_missing(entry: Entry, path: str) -> bool:
    """A file that has since been deleted has no text to lose, and could not be read again."""
    call = entry.call
    is_failed_read = call.kind is Kind.READ and call.status is Status.FAILED and entry.paths == (path,)
    return is_failed_read and _NO_SUCH_FILE.search(call.result[:300]) is not None


def _is_later(one: Entry, other: Entry) -> bool:
    return (one.message, one.place) > (other.message, other.place)


def _recalls(newer: Entry, lost: Entry) -> bool:
    return newer.recalls is not None and newer.recalls.id == (lost.recalls or lost).id


def _makes_up_for(newer: Entry, lost: Entry) -> bool:
    """Whether this one call has all that was cut from an earlier one."""
    if newer.recalls:
        return _recalls(newer, lost) and (newer.call.input == lost.call.input or page_in(newer.call.result)[1] == 1)
    if files_replaced(newer.call):
        return True
    is_repeat = newer.call.input == lost.call.input and (newer.call.to_end or 2 * newer.tokens >= lost.tokens)
    return is_repeat or newer.call.is_whole_file


def _as_new_as(lost: Entry, copies: list[Entry], path: str, session: Session) -> list[Entry]:
    """The later copies, and the earlier ones after which nothing ran that could have changed the file."""
    changes = (
        entry
        for entry in session.history.entries
        if _is_later(lost, entry) and entry.call.kind not in ONLY_READS
        if entry.call.kind is not Kind.EDIT or any(may_be_same(each, path) for each in entry.paths)
    )
    last = max(changes, key=lambda entry: (entry.message, entry.place), default=None)
    return [
        each
        for each in copies
        if _is_later(each, lost) or (each.turn == lost.turn and not (last and _is_later(last, each)))
    ]


def _is_seen(lost: Entry, copies: list[Entry]) -> bool:
    pages = {page_in(entry.call.result) for entry in copies if _recalls(entry, lost)}
    if any(_makes_up_for(entry, lost) for entry in copies) or any(len(pages) >= count for _, count in pages):
        return True
    line, last = lost.call.span if lost.call.span != UNKNOWN_SPAN else (1, None)
    for entry in sorted((each for each in copies if not each.recalls), key=lambda each: each.call.span):
        first, end = entry.call.span
        if 0 < first <= line:
            if entry.call.to_end or (last is not None and end >= last):
                return True
            line = max(line, end + 1)
    return False


def _copied_from(written: str, partials: list[_Partial]) -> list[Entry]:
    """The cut results whose marker, or whose lines on both sides of a gap, stand in the text."""
    markers = "\n".join(_MARKER_LIKE.findall(_QUOTING.sub("", written)))
    lines = _lines(written)
    neighbours, gapped = set(pairwise(lines)), _seams(lines)
    copied = []
    for entry, text in partials:
        has_marker = (
            markers and (marker := marker_of(text)) and (entry.id in markers or _QUOTING.sub("", marker) in markers)
        )
        seams = _seams(_lines(text)) if GAP in text else set()
        closed = len(seams & neighbours)
        if has_marker or seams & gapped or (closed >= LEAST_SEAMS and 4 * closed >= 3 * len(seams)):
            copied.append(entry)
    return copied


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, unnumbered(text)) if line]


def _seams(lines: list[str]) -> set[tuple[str, str]]:
    """The two lines on either side of each gap mark."""
    return {(before, after) for before, gap, after in zip(lines, lines[1:], lines[2:], strict=False) if gap == GAP}
