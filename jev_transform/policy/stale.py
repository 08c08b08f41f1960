"""Truncates the results that are stale: those whose chance of being needed is small for the tokens that they free.

`pressure` multiplies the risk that we accept. It is low in mid-turn, and higher between turns.
"""

from collections import Counter
from typing import NamedTuple

from jev_transform.evidence.data import is_data
from jev_transform.evidence.estimate import Estimate, chance, could_be_edited
from jev_transform.evidence.files import NEVER
from jev_transform.policy import guards, reasons
from jev_transform.policy.batch import LEAST_GAIN_TOKENS, Batch, calls_in, truncation
from jev_transform.policy.opinions import judges_reason_to_keep, odds_of, unscored
from jev_transform.policy.price import price_of
from jev_transform.policy.reasons import Reason
from jev_transform.policy.target import Target, keeps_fetching
from jev_transform.policy.view import View
from jev_transform.request import Trigger
from jev_transform.sessions.cuts import CutRecord
from jev_transform.text.excerpts import excerpt
from jev_transform.transcript.history import Entry
from jev_transform.transcript.messages import CHARS_PER_TOKEN, ONLY_READS, Kind
from jev_transform.tuning import Tuning

MARKER_TOKENS = 25
CHARS_PER_NAME = 50
BARE_OUTLINE_CHARS = 200
"""What we expect of a stand-in before it is written: its marker, and its outline with and without distinctive names."""


class Proposal(NamedTuple):
    reason: Reason
    freed: int = 0
    """An estimate, since the stand-in is written only when the cut is due. Zero means that the result stays."""
    outline_chars: int = 0


def cut_stale_results(view: View, target: Target) -> Batch:
    session, tuning = view.session, view.tuning
    if not target.reason and keeps_fetching(view):
        return Batch(reasons.StillFetching())
    is_mid_turn = not (target.reason or view.cache.cold or session.history.messages[-1].role == "user")
    pressure = tuning.mid_turn_pressure if is_mid_turn else tuning.between_turns_pressure
    entries, kept = candidates(view, guards.protection)
    if not entries:
        return Batch(reasons.NoCandidates(), looked_at=kept)
    held = guards.fetched_and_in_use(view)
    proposals = {entry: _reason_to_keep(view, entry, held) or propose(view, entry, pressure) for entry in entries}
    looked_at = kept | {entry: each.reason for entry, each in proposals.items()}
    stale, reason = {entry: each for entry, each in proposals.items() if each.freed}, target.reason
    if not reason:
        gains = Counter[int]()
        for entry, each in stale.items():
            gains[entry.message] += session.counted(each.freed)
        price = price_of(view, gains, in_part=True)
        looked_at |= {entry: reasons.NotDue() for entry in stale if not price.is_due or entry.message < price.start}
        if not price.is_due:
            return Batch(price.reason, looked_at=looked_at)
        stale = {entry: each for entry, each in stale.items() if entry.message >= price.start}
    made = {entry: cut for entry, each in stale.items() if (cut := outlined(view, entry, each))}
    looked_at |= dict.fromkeys(stale.keys() - made.keys(), reasons.LittleToGain())
    is_due = bool(made)
    if not reason:  # The real texts may free less than was estimated.
        is_due, reason, _ = price_of(view, session.gains(made.values()), in_part=True)
    elif not made:
        reason = reasons.AllStillNeeded(len(entries))
    to_ask = unscored(view, entries) if target.reason or unscored(view, made) else []
    is_asked_for = bool(target.reason and to_ask and not view.judging.was_asked)
    return Batch(reason, is_due or is_asked_for, looked_at, made, unscored=to_ask)


def candidates(
    view: View, guard: guards.Guard, *, however_small: bool = False
) -> tuple[list[Entry], dict[Entry, Reason]]:
    """Sorts the calls outside the newest messages into those that may be truncated, and those that stay."""
    session, unpinned = view.session, view.session.history.unpinned(view.tuning.settings.pinned)
    entries, kept = [], dict[Entry, Reason]()
    for entry in calls_in(session, unpinned):
        cut = session.cuts.get(entry.key)
        if entry.untouchable or (cut and (cut.fold or cut.is_refill)):
            continue
        is_spent = cut and not session.signals.traces[entry].superseded  # A second cut would gain next to nothing.
        if not however_small and (is_spent or _most_freed(view, entry) <= LEAST_GAIN_TOKENS):
            kept[entry] = reasons.LittleToGain()
        elif reason := guards.in_any_case(entry, session, unpinned) or guard(entry, session.signals, view.tuning):
            kept[entry] = reason
        else:
            entries.append(entry)
    return entries, kept


def _reason_to_keep(view: View, entry: Entry, held: set[Entry]) -> Proposal | None:
    has_way_back = view.session.abilities.recall or entry.call.kind in ONLY_READS
    if entry.call.kind is Kind.SUBAGENT:
        return Proposal(reasons.SubagentReport())
    if entry in held:
        return Proposal(reasons.FetchedBack())
    if not has_way_back and view.request.trigger is Trigger.REQUEST:
        return Proposal(reasons.NoWayBack())
    return Proposal(reason) if (reason := judges_reason_to_keep(view, entry)) else None


def propose(view: View, entry: Entry, pressure: float) -> Proposal:
    """Returns what the local judge would do with a result."""
    session, tuning, trace, odds = view.session, view.tuning, view.session.signals.traces[entry], odds_of(view, entry)
    if not view.judging.has_a_say:  # JEV_KEEP_THRESHOLD then scales the risk. Its default of 0.5 changes nothing.
        pressure *= max(tuning.settings.keep_threshold, 1e-9) / max(1 - tuning.settings.keep_threshold, 1e-9)
    use, before, chars = chance(odds.use), session.freed(entry), outline_chars(view, entry, odds, pressure)
    expected = min(chars, BARE_OUTLINE_CHARS + CHARS_PER_NAME * len(trace.fresh))
    freed = _most_freed(view, entry) - expected // CHARS_PER_TOKEN
    reason: Reason = reasons.Replaced() if trace.superseded else reasons.ChanceOfUse(use)
    if is_data(entry.call) and not trace.superseded:
        # A sum or a comparison uses values without quoting them. A page that a browser has left is of no more use.
        is_open = entry.turn == session.history.turn and not trace.page and not entry.call.attachments
        reason, accepted = reasons.ChanceOfValue(use), pressure * accepted_risk(freed + before, False, tuning)
        if tuning.lost_value_share * use + tuning.open_task_risk * is_open > accepted:
            return Proposal(reason if tuning.lost_value_share * use > accepted else reasons.InUse())
    elif could_be_edited(entry, session.signals):
        risk, reason = _risk_of_edit(view, entry, odds)
        if risk > pressure * accepted_risk(freed + before, entry.call.is_whole_file, tuning):
            return Proposal(reason)
    if freed <= LEAST_GAIN_TOKENS:
        return Proposal(reasons.LittleToGain())
    return Proposal(reason, freed, chars)


def _risk_of_edit(view: View, entry: Entry, odds: Estimate) -> tuple[float, Reason]:
    history, signals, tuning = view.session.history, view.session.signals, view.tuning
    trace, length = signals.traces[entry], len(history.messages)
    is_editing = is_being_edited(view, entry)
    # A command that shows several files is needed if any one of them is edited.
    edit = 1 if is_editing else 1 - (1 - chance(odds.edit)) ** max(1, len(set(trace.files)))
    reason = reasons.BeingEdited() if is_editing else reasons.ChanceOfEdit(edit)
    # Edits quote about twice as much from a read of the current work, and from one that they have used before.
    is_recent = trace.newest.message >= length - tuning.current_work_messages
    is_current = trace.newest.turn == history.turn or (is_recent and signals.last_edit < trace.newest.message)
    risk = edit * (1 + is_current) * (1 + (trace.edited > entry.message))
    return risk, reasons.ChanceOfQuote(edit) if signals.last_edit == NEVER else reason


def is_being_edited(view: View, entry: Entry) -> bool:
    edited = view.session.signals.traces[entry].edited
    return len(view.session.history.messages) - edited <= view.tuning.editing_messages


def accepted_risk(tokens: int, is_whole_file: bool, tuning: Tuning) -> float:
    """Returns the chance of an edit that we accept for freeing this many tokens.

    A larger read frees more, but also has more lines to lose, so the risk that we accept grows ever more slowly.
    A part of a file was read for one edit. A whole file stays useful, and a small one is hardly worth any risk.
    """
    worth = max(tokens - tuning.small_file_tokens, tokens / 50) if is_whole_file else tokens
    return float(tuning.edit_risk * (max(worth, 1) / 1000) ** tuning.edit_risk_power)


def outline_chars(view: View, entry: Entry, odds: Estimate, pressure: float) -> int:
    """Returns how much a truncated result keeps after its head. That is at most half of it."""
    tuning, trace, use = view.tuning, view.session.signals.traces[entry], chance(odds.use)
    chars = tuning.outline_chars * use**tuning.outline_power / pressure**tuning.outline_pressure_power
    if is_data(entry.call) and not trace.superseded:  # An id that is gone can seldom be guessed or looked up.
        chars = max(chars, min(CHARS_PER_NAME * len(trace.fresh), tuning.ids_chars * use))
    return int(min(chars, len(entry.call.result) / 2))


def outlined(view: View, entry: Entry, proposal: Proposal) -> CutRecord | None:
    session = view.session
    text = excerpt(entry, session.signals, proposal.outline_chars, session.recall_id(entry), view.tuning)
    return truncation(entry, text, proposal.reason, session, LEAST_GAIN_TOKENS // 2)


def _most_freed(view: View, entry: Entry) -> int:
    """Returns what truncating to the head alone would add to an earlier cut."""
    head = view.tuning.settings.truncate_head_chars // CHARS_PER_TOKEN
    return entry.tokens - view.session.freed(entry) - head - MARKER_TOKENS
