"""Lets the user look at cuts and take them back. Every function raises `InputError` with one line, or does it all."""

from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.errors import InputError
from jev_transform.sessions.cuts import Action, CutRecord, CutStatus
from jev_transform.store.ledger import Ledger
from jev_transform.transcript.markers import ID_LENGTH

SHORTEST_ID = 4
_HEX = frozenset("0123456789abcdef")


class Found(NamedTuple):
    session: str
    cuts: list[CutRecord]
    """For one id there are several only if the very same call was made, and cut, more than once."""


def cuts_of(ledger: Ledger, session: str) -> list[CutRecord]:
    """Returns a session's cuts, the oldest first, with those that have been restored."""
    titles = ledger.archived_titles(session)
    cuts = (cut for cut in ledger.records(session).values() if not cut.is_refill)
    return [replace(cut, title=cut.title or titles.get(cut.id, "")) for cut in cuts]


def find_cut(ledger: Ledger, name: str, session: str | None = None, *, any_copy: bool = False) -> Found:
    """Finds a cut by a marker's id or its start. With `any_copy`, forks that send the same text are no ambiguity."""
    name = name.strip().strip("\"'").lower()
    if not (SHORTEST_ID <= len(name) <= ID_LENGTH and _HEX.issuperset(name)):
        raise InputError(f"{name[:40]!r} is not a marker id. `jev-compaction status SESSION` lists the ids.")
    sessions = [each for each in ledger.sessions_with(name) if session in (None, each)]
    found = [Found(each, _named(cuts_of(ledger, each), name)) for each in sessions]
    if not found:
        where = f" in session {session}" if session else ""
        raise InputError(f"No cut has the id {name}{where}. It may have expired with its session.")
    if len({cut.id for each in found for cut in each.cuts}) > 1:
        raise InputError(f"The id {name} is ambiguous: more than one cut starts with it. Give all of it.")
    if len(found) > 1 and not (any_copy and len({each.cuts[0].text for each in found}) == 1):
        raise InputError(f"The id {name} is ambiguous: {len(found)} sessions have it. Add --session {sessions[0]}.")
    return found[0]


def restore(ledger: Ledger, name: str | None = None, session: str | None = None) -> Found:
    """Asks for one result, or with no `name` for all of a session's. Returns the cuts that this call has asked for."""
    if name is not None:
        session, cuts = find_cut(ledger, name, session)
    elif session is not None and ledger.knows(session):
        cuts = cuts_of(ledger, session)
    else:
        raise InputError(f"No session {session} has been seen. `jev-compaction status` lists them.")
    if name is not None and all(cut.is_behind for cut in cuts):
        raise InputError(
            f"{cuts[0].id} is behind the host's summary, so it cannot be put back. {how_to_recall(cuts[0])}"
        )
    if any(cut.fold for cut in cuts) and ledger.loses_originals(session):
        if name is not None:
            raise InputError(f"This host cannot take folded steps back. {how_to_recall(cuts[0])}")
        cuts = [cut for cut in cuts if not cut.fold]
    elif name is not None and (folds := {cut.key for cut in cuts if cut.fold == cut.key and cut.text}):
        cuts = [cut for cut in cuts_of(ledger, session) if cut.fold in folds]  # The id of a fold stands for all of it.
    results = [cut for cut in cuts if cut.action is not Action.DROP_REASONING and not cut.is_behind]
    if name is not None and not results:
        raise InputError(f"{cuts[0].id} is reasoning, which cannot be put back. The model can still recall it.")
    expired = ledger.expired_originals(session)
    wanted = [cut for cut in results if cut.standing is CutStatus.CUT and cut.key not in expired]
    if not wanted and (lost := [cut for cut in results if cut.standing is CutStatus.CUT]):
        raise InputError(f"The original of {lost[0].id} has expired from the archive, so it cannot be restored.")
    ledger.want_back(session, [cut.key for cut in wanted])
    return Found(session, wanted)


def own_call(cut: CutRecord) -> CutRecord:
    """Returns the call that carries a fold's record as a cut of its own, with its own id in place of the fold's."""
    return replace(cut, text="") if cut.fold == cut.key else cut


def _named(cuts: list[CutRecord], name: str) -> list[CutRecord]:
    choices = ([each for each in (cut, own_call(cut)) if each.id.startswith(name)] for cut in cuts)
    return [matches[0] for matches in choices if matches]


def how_to_recall(cut: CutRecord) -> str:
    return (
        f'The model can still call jev_recall with "{cut.id}", and `jev-compaction show --original {cut.id}` prints it.'
    )
