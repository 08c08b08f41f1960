"""How deeply each candidate would be cut: not at all, to an outline, to its head, or altogether.

A result stays unless the chance that it is needed is small for the tokens that it frees. `pressure` multiplies the
risk that we accept: it is low in mid-turn, higher between turns, and rises further when room is short.
"""

from collections.abc import Mapping
from enum import Enum, auto
from math import exp
from typing import NamedTuple

from jev_transform.evidence.data import is_data
from jev_transform.evidence.estimate import Estimate, could_be_edited, estimate
from jev_transform.evidence.files import NEVER
from jev_transform.policy import guards, reasons
from jev_transform.policy.opinions import current_opinion, judge_is_silent, reason_of, verdict_of
from jev_transform.policy.reasons import Reason
from jev_transform.request import Request
from jev_transform.sessions.cuts import CutRecord, Verdict
from jev_transform.sessions.session import Pacing, Session
from jev_transform.transcript.history import Entry
from jev_transform.transcript.messages import CHARS_PER_TOKEN
from jev_transform.tuning import Tuning

MARKER_TOKENS = 25
"""The size that we assume for a marker before it is written."""
CHARS_PER_NAME = 50
"""The length that we expect an outline to need for each distinctive name."""


class StandIn(Enum):
    """What a truncated result keeps. Each of these includes the ones after it."""

    OUTLINE = auto()
    HEAD = auto()
    MARKER = auto()


class Proposal(NamedTuple):
    entry: Entry
    verdict: Verdict
    reason: Reason
    freed: int = 0
    """In the provider's tokens. It is an estimate, since the stand-in is written only when the cut is made."""
    budget: int = 0
    """The characters of outline to keep after the head."""
    stand_in: StandIn = StandIn.OUTLINE


class Selection(NamedTuple):
    """What a timing rule makes of the proposals."""

    reason: Reason
    """Why to cut now, or why to wait."""
    weighed: tuple[Proposal, ...] = ()
    """The proposal for every candidate, if the rule got as far as weighing them."""
    chosen: list[Proposal] | None = None
    """The cuts to make. None means to wait."""
    least: int = 0
    """The cut is called off if its real texts free fewer tokens than this."""
    pacing: Pacing | None = None
    """The pacing to remember, if the rule has changed it."""
    reasoning: tuple[int, ...] = ()
    """The messages whose reasoning is to go as a last resort."""
    folds: Mapping[Entry, CutRecord] = {}
    """The records of the calls to fold. They take the place of any other cut of those calls."""

    @classmethod
    def of(cls, reason: Reason, weighed: tuple[Proposal, ...], least: int = 0) -> "Selection":
        """Makes every cut that was proposed."""
        return cls(reason, weighed, cuts_among(weighed), least)


def cuts_among(proposals: tuple[Proposal, ...]) -> list[Proposal]:
    return [proposal for proposal in proposals if proposal.verdict is not Verdict.KEEP]


def freed_by(proposals: tuple[Proposal, ...] | list[Proposal]) -> int:
    return sum(proposal.freed for proposal in proposals)


def least_that_frees(wanted: float, propose: "Proposer", tuning: Tuning) -> tuple[Proposal, ...]:
    """Returns the proposals at the lowest pressure that is expected to free this much, or else at the highest."""
    for pressure in tuning.pressures:
        # The cache is lost anyway, so all that a free cut would take goes too.
        if freed_by(proposals := propose(max(pressure, tuning.between_turns_pressure))) >= wanted:
            break
    return proposals


def most_freed(entry: Entry, freed_before: int, tuning: Tuning) -> int:
    """Returns what truncating to the head alone would add to an earlier cut."""
    return entry.tokens - freed_before - tuning.settings.truncate_head_chars // CHARS_PER_TOKEN - MARKER_TOKENS


def accepted_risk(tokens: int, is_whole_file: bool, tuning: Tuning) -> float:
    """Returns the chance of an edit that we accept for freeing this many tokens.

    A larger read frees more, but also has more lines to lose, so the risk that we accept grows ever more slowly.

    A part of a file was read for one edit. A whole file stays useful, and a small one is hardly worth any risk.
    """
    worth = max(tokens - tuning.small_file_tokens, tokens * tuning.small_file_share) if is_whole_file else tokens
    return float(tuning.edit_risk * (max(worth, 1) / 1000) ** tuning.edit_risk_power)


class Proposer:
    """Call it with a pressure to get a proposal for every candidate. The estimates are worked out only once."""

    def __init__(self, session: Session, request: Request, entries: list[Entry], tuning: Tuning) -> None:
        self.entries = entries
        self._session, self._signals, self._tuning = session, session.signals, tuning
        self._estimates: list[tuple[Entry, Estimate]] = []
        self._judge_is_silent = judge_is_silent(session, request)
        # With no hosted judge, JEV_KEEP_THRESHOLD scales the risk instead. Its default of 0.5 changes nothing.
        threshold = tuning.settings.keep_threshold
        self._scale = 1 if request.has_judge else max(threshold, 1e-9) / max(1 - threshold, 1e-9)

    def __call__(self, pressure: float) -> tuple[Proposal, ...]:
        if not self._estimates:
            weights, shift = self._tuning.weights, self._tuning.unknown_tool_shift
            self._estimates = [(entry, estimate(entry, self._signals, weights, shift)) for entry in self.entries]
        return tuple(self._propose(entry, odds, pressure * self._scale) for entry, odds in self._estimates)

    def _propose(self, entry: Entry, odds: Estimate, pressure: float) -> Proposal:
        """The judge's verdict is the deepest cut allowed, and its ranking shifts the local estimate."""
        session, tuning = self._session, self._tuning
        if opinion := current_opinion(session, entry, tuning):
            verdict = verdict_of(opinion, tuning)
            if verdict is Verdict.KEEP:
                return Proposal(entry, Verdict.KEEP, reason_of(opinion))
            odds, unwanted = odds.shifted(opinion.shift), verdict is Verdict.REMOVE
        elif self._judge_is_silent:
            return Proposal(entry, Verdict.KEEP, reasons.JudgeWasSilent())
        else:
            unwanted = self._signals.traces[entry].superseded
        proposal = self._by_estimate(entry, odds, pressure)
        if proposal.verdict is Verdict.KEEP:
            return proposal
        if unwanted and proposal.budget < tuning.bare_outline_chars and guards.may_remove(entry, session):
            freed = entry.tokens + entry.input_tokens - session.freed(entry)
            return Proposal(entry, Verdict.REMOVE, proposal.reason, session.counted(freed))
        shortfall = session.pacing.shortfall.get(entry.key, 0)
        if proposal.freed - shortfall <= tuning.least_gain_tokens:
            return Proposal(entry, Verdict.KEEP, reasons.LittleToGain())
        return proposal._replace(freed=proposal.freed - shortfall) if shortfall else proposal

    def _by_estimate(self, entry: Entry, odds: Estimate, pressure: float) -> Proposal:
        tuning, trace, before = self._tuning, self._signals.traces[entry], self._session.freed(entry)
        use, longest = chance(odds.use), tuning.largest_outline_share * len(entry.call.result)
        budget = int(
            min(tuning.outline_chars * use**tuning.outline_power / pressure**tuning.outline_pressure_power, longest)
        )
        if is_data(entry.call) and not trace.superseded:  # An id that is gone can seldom be guessed or looked up.
            budget = max(budget, int(min(CHARS_PER_NAME * len(trace.fresh), tuning.ids_chars * use, longest)))
        outline = min(budget, tuning.bare_outline_chars + CHARS_PER_NAME * len(trace.fresh))
        freed = most_freed(entry, before, tuning) - outline // CHARS_PER_TOKEN
        reason: Reason = reasons.Replaced() if trace.superseded else reasons.ChanceOfUse(use)
        if is_data(entry.call) and not trace.superseded:
            reason = reasons.ChanceOfValue(use)
            # A sum or a comparison uses values without quoting them. A page that a browser has left is of no more use.
            is_open = entry.turn == self._session.history.turn and not trace.page and not entry.call.attachments
            accepted = pressure * accepted_risk(freed + before, False, tuning)
            if tuning.lost_value_share * use + tuning.open_task_risk * is_open > accepted:
                return Proposal(
                    entry, Verdict.KEEP, reason if tuning.lost_value_share * use > accepted else reasons.InUse()
                )
        elif could_be_edited(entry, self._signals):
            edited = max([file.edited for file in trace.files]) if trace.files else NEVER
            editing = len(self._session.history.messages) - edited <= tuning.editing_messages
            # A command that shows several files is needed if any one of them is edited.
            edit = 1 if editing else 1 - (1 - chance(odds.edit)) ** max(1, len(set(trace.files)))
            reason = reasons.BeingEdited() if editing else reasons.ChanceOfEdit(edit)
            reason = reasons.ChanceOfQuote(edit) if self._signals.last_edit == NEVER else reason
            risk = edit * (tuning.current_work_factor if self._is_current_work(entry) else 1)
            risk *= tuning.edited_file_factor if edited > entry.message else 1
            if risk > pressure * accepted_risk(freed + before, entry.call.is_whole_file, tuning):
                return Proposal(entry, Verdict.KEEP, reason)
        # Estimates are rough, so a second cut has to promise a good part of what is left.
        too_shallow = before and freed < tuning.least_second_cut_share * (entry.tokens - before)
        if freed <= tuning.least_gain_tokens or too_shallow:
            return Proposal(entry, Verdict.KEEP, reasons.LittleToGain())
        return Proposal(entry, Verdict.TRUNCATE, reason, self._session.counted(freed), budget)

    def _is_current_work(self, entry: Entry) -> bool:
        """Whether it was read in this turn, or lately in preparation for edits that have not begun."""
        history, entry = self._session.history, self._signals.traces[entry].newest
        is_recent = entry.message >= len(history.messages) - self._tuning.current_work_messages
        return entry.turn == history.turn or (is_recent and self._signals.last_edit < entry.message)


def chance(log_odds: float) -> float:
    return 1 / (1 + exp(-log_odds))
