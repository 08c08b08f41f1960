"""Finds the parts of a file that the model once saw, and no longer sees because of our cuts. It takes linear time."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from jev_transform.evidence.quotes import unnumbered
from jev_transform.sessions.cuts import Action, CutRecord, CutStatus
from jev_transform.sessions.session import Session
from jev_transform.transcript.history import Entry, digest_in
from jev_transform.transcript.markers import ID_LENGTH, is_refusal, page_in, parse_id
from jev_transform.transcript.messages import UNKNOWN_SPAN, WHOLE_FILE, Call, Kind, Status, strings_in
from jev_transform.transcript.paths import is_rooted, may_be_same, resolved
from jev_transform.transcript.spans import is_stopped
from jev_transform.transcript.writes import files_removed, files_replaced

SHORT_ANSWER = 400
_NO_SUCH_FILE = re.compile(r"not ?found|no such file|does(?: not|n't) exist|cannot find|ENOENT", re.IGNORECASE)
_ERROR = re.compile(r"\W{0,3}(?:an )?(?:\w{0,30}error|failed|cannot|permission denied|the user)", re.IGNORECASE)


class Copy(NamedTuple):
    """A cut result, as a refusal names it."""

    id: str
    is_of_a_file: bool = True
    can_be_read_again: bool = True


def lost_parts(path: str, session: Session) -> list[Copy]:
    """Returns the cut copies of the file that still matter, and whose text is nowhere in what the model is sent."""
    cut = {entry: record for entry, record in session.stand_ins() if not (record and record.standing)}
    cut = {entry: record for entry, record in cut.items() if _loses_text(entry, record) and not entry.carries_record}
    cut = {entry: record for entry, record in cut.items() if session.signals.traces[entry].has_own_text}
    gone = _dropped_by_host(path, session)
    if not (gone or any(_shows(entry, path) for entry in cut)):
        return []
    copies: list[Entry] = []
    was_refused = False
    for entry in session.history.entries:
        was_refused = was_refused or (is_refusal(entry.call.result) and _replaces(entry, path))
        gone = {name: each for name, each in gone.items() if not _brings_all_back(entry, name)}
        if _makes_earlier_copies_old(entry, path, session, was_refused=was_refused):
            copies, gone = [], {name: at for name, at in gone.items() if at >= entry.message}
        copies += [entry] if _shows(entry, path) and not (entry.call.cleared or entry.carries_record) else []
    if lost := _not_read_again(copies, cut, session):
        sent = _lines_sent(session)
        lost = [entry for entry in lost if entry.marked or not _has_all(sent, entry)]
    return [Copy(name) for name in [*gone, *(entry.id for entry in lost)]]


def lines_of(text: str) -> list[str]:
    return [line for line in map(str.strip, unnumbered(text)) if line]


def _loses_text(entry: Entry, record: CutRecord | None) -> bool:
    """Of a call that wrote the file, the model has lost something only if the whole call has gone."""
    wrote = entry.call.kind is Kind.EDIT or (entry.call.kind is not Kind.READ and not entry.paths)
    return not wrote or (record is not None and record.action in (Action.REMOVE, Action.DROP_MESSAGE))


def _dropped_by_host(path: str, session: Session) -> dict[str, int]:
    """Where the host stores cuts, folded calls are in no history. Returns their ids, with their record's message."""
    if not session.abilities.stores_cuts:
        return {}
    places = {record.key: entry.message for entry, record in session.stand_ins() if record and record.fold}
    folded = (each for each in session.records.values() if each.fold in places and each.standing is CutStatus.CUT)
    own = (each for each in folded if any(may_be_same(one, path) for one in each.paths))
    return {digest_in(each.key)[:ID_LENGTH]: places[each.fold] for each in own}


def _brings_all_back(entry: Entry, name: str) -> bool:
    (page, pages), wanted = page_in(entry.call.result), parse_id(str(entry.call.input.get("query")))
    return page == pages and not entry.marked and wanted is not None and wanted[0] == name


def _replaces(entry: Entry, path: str) -> bool:
    names = (name for call in entry.call.inner or (entry.call,) for name in files_replaced(call))
    return any(may_be_same(resolved(name, entry.directory), path) for name in names)


def _shows(entry: Entry, path: str) -> bool:
    """Tells whether the call has the file's text: it reads the file, or it wrote all of it."""
    call = entry.call
    if call.status is not Status.OK or call.kind is Kind.SEARCH or _is_error(call):
        return False
    names_it = call.kind is not Kind.EDIT and any(may_be_same(each, path) for each in entry.paths)
    return names_it or (call.kind is not Kind.READ and _replaces(entry, path))


def _is_error(call: Call) -> bool:
    """Many formats have no flag for a failure."""
    return call.status is Status.FAILED or (len(call.result) < SHORT_ANSWER and _ERROR.match(call.result) is not None)


def _makes_earlier_copies_old(entry: Entry, path: str, session: Session, *, was_refused: bool) -> bool:
    """Tells whether the call shows all that the file now holds, or that the file is gone."""
    call = entry.call
    if call.kind is not Kind.READ:
        if call.status is not Status.OK or _is_error(call):
            return False
        removed = (resolved(name, entry.directory) for each in call.inner or (call,) for name in files_removed(each))
        return _replaces(entry, path) or any(may_be_same(each, path) or path.startswith(f"{each}/") for each in removed)
    # `/work/docs/README.md` may or may not be the `README.md` that is meant, unless the model was told to read that.
    is_it = path in entry.paths or any(
        may_be_same(each, path) and (was_refused or "/" in min(each, path, key=is_rooted)) for each in entry.paths
    )
    if (
        not is_it
        or entry.recalls
        or call.cleared
        or entry.carries_record
        or not session.signals.traces[entry].has_own_text
    ):
        return False
    if len(call.result) < SHORT_ANSWER and _NO_SUCH_FILE.search(call.result):
        return len(entry.paths) == 1 and (_is_error(call) or call.result.count("\n") < 2 or bool(call.command))
    if _is_error(call):
        return False
    asks_for_all = not call.command and not any(
        type(each) in (int, list) and each not in (0, 1) for each in call.input.values()
    )
    return call.is_whole_file or (was_refused and asks_for_all and not is_stopped(call.result))


def _not_read_again(copies: list[Entry], cut: dict[Entry, CutRecord | None], session: Session) -> list[Entry]:
    """Returns the cut copies that have not been recalled in full, asked for again, or covered by later reads."""
    pages: dict[str, set[int]] = defaultdict(set)
    recalled: set[str] = set()
    covered: list[tuple[int, int]] = []
    repeated: set[str] = set()
    lost = []
    for entry in reversed(copies):
        call, name, asked = entry.call, (entry.recalls or entry).id, f"{entry.call.tool} {entry.call.input}"
        if entry in cut:
            first, last = WHOLE_FILE if call.span == UNKNOWN_SPAN else call.span
            is_covered = any(start <= first and last <= end for start, end in covered)
            lost += [] if is_covered or name in recalled or asked in repeated else [entry]
        elif entry.recalls:
            page, count = page_in(call.result)
            pages[name].add(page)
            recalled |= {name} if len(pages[name]) >= count else set()
        elif session.signals.traces[entry].has_own_text:
            repeated.add(asked)
            if call.kind is Kind.READ and call.span[0]:
                covered = _joined(covered, (call.span[0], WHOLE_FILE[1] if call.to_end else call.span[1]))
    return lost[::-1]


def _joined(spans: list[tuple[int, int]], new: tuple[int, int]) -> list[tuple[int, int]]:
    touching = [new, *(each for each in spans if each[0] <= new[1] + 1 and new[0] <= each[1] + 1)]
    return [*(each for each in spans if each not in touching), (min(touching)[0], max(end for _, end in touching))]


def _lines_sent(session: Session) -> Counter[str]:
    """Counts the lines of every result and input that the model is sent, also where they stand inside JSON."""
    lines: Counter[str] = Counter()
    for message in session.as_sent()[0][session.history.live_from :]:
        for call in (each for each in message.calls if not each.cleared):
            text = "\n".join([call.result, *(strings_in(call.input) if call.status is Status.OK else ())])
            is_escaped = text.count("\\n") > text.count("\n")
            lines.update(lines_of(text.replace("\\n", "\n").replace('\\"', '"') if is_escaped else text))
    return lines


def _has_all(sent: Counter[str], entry: Entry) -> bool:
    """Tells whether every line that the call showed is sent. The tool's own notes are in its stand-in."""
    call, (start, end) = entry.call, entry.call.numbered
    own = Counter(lines_of(call.result[start:end] if end else call.result))
    is_text = call.kind is not Kind.EDIT and bool(entry.paths) and not call.attachments
    return is_text and all(sent[line] >= count for line, count in own.items())
