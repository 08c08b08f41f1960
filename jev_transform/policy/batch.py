"""The cuts that one request would make, each with its exact text, and the verdict on every call that was looked at."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from jev_transform.policy import reasons
from jev_transform.policy.answers import CallVerdict
from jev_transform.policy.reasons import Reason
from jev_transform.sessions.cuts import Action, CutRecord, Verdict
from jev_transform.sessions.session import Session
from jev_transform.transcript.history import Entry, title_of
from jev_transform.transcript.markers import spelt_out
from jev_transform.transcript.messages import tokens_in, well_formed

LEAST_GAIN_TOKENS = 40
"""A cut of one result must free more than this."""


class Batch(NamedTuple):
    reason: Reason
    """Why to make these cuts, or why to wait."""
    is_due: bool = False
    looked_at: Mapping[Entry, Reason] = {}
    made: Mapping[Entry, CutRecord] = {}
    others: Sequence[CutRecord] = ()
    """The cuts of reasoning and reports, and the calls that move from one fold to another."""
    unscored: Collection[Entry] = ()
    """The calls that a judge has to be asked about first."""

    @property
    def cuts(self) -> list[CutRecord]:
        return [*self.made.values(), *self.others]

    def verdicts(self, session: Session) -> tuple[CallVerdict, ...]:
        """Leaves out the calls that were cut before, and are not cut further."""
        verdicts = []
        for entry, reason in self.looked_at.items():
            before, cut = session.freed(entry), self.made.get(entry)
            place, size = (entry.message, entry.place, entry.call.tool), session.counted(entry.tokens - before)
            if cut and self.is_due:
                verdict = Verdict.TRUNCATE if cut.text else Verdict.REMOVE
                verdicts.append(CallVerdict(*place, verdict, reason, size, session.counted(max(0, cut.freed - before))))
            elif not before:
                verdicts.append(CallVerdict(*place, Verdict.KEEP, reasons.NotDue() if cut else reason, size))
        return tuple(sorted(verdicts, key=lambda each: (each.message, each.call)))


def calls_in(session: Session, messages: Iterable[int]) -> list[Entry]:
    """Returns the calls of these messages that are still sent."""
    sent = (session.history.by_message[at] for at in messages if at not in session.applied.dropped)
    return [entry for entries in sent for entry in entries if not session.is_removed(entry)]


def record_of(entry: Entry, action: Action, text: str, reason: Reason, session: Session) -> CutRecord:
    freed = entry.tokens + (entry.input_tokens if action is Action.REMOVE else -tokens_in(text))
    earlier = session.cuts.get(entry.key)
    distance = earlier.distance if earlier and not earlier.is_refill else len(session.history.messages) - entry.message
    tool, paths = well_formed(entry.call.tool), tuple(map(well_formed, entry.paths))
    return CutRecord(entry.key, action, text, tool, freed, reason.code, title_of(entry.call), paths, distance)


def truncation(entry: Entry, text: str, reason: Reason, session: Session, least: int = 0) -> CutRecord | None:
    """Returns the record of a cut, or None unless this text is shorter by `least` tokens than what is sent now."""
    earlier, text = session.cuts.get(entry.key), spelt_out(text) if session.spells_out_markers else text
    is_longer = len(text) >= len(earlier.text if earlier else entry.call.result)
    loses_files = bool(entry.call.attachments) and not earlier
    if not loses_files and (is_longer or entry.tokens - tokens_in(text) <= session.freed(entry) + least):
        return None
    return record_of(entry, Action.TRUNCATE, text, reason, session)
