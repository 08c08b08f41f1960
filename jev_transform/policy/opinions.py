"""What to ask a judge, and what its scores mean for each call."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from math import log
from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.evidence.estimate import Estimate, estimate
from jev_transform.judges import Candidate, Score
from jev_transform.policy import reasons
from jev_transform.policy.reasons import Reason
from jev_transform.policy.view import View
from jev_transform.request import Trigger
from jev_transform.sessions.cuts import Opinion, Verdict
from jev_transform.sessions.session import Pacing, Session
from jev_transform.transcript.history import Entry
from jev_transform.transcript.messages import Message
from jev_transform.tuning import Tuning

LONGEST_SILENCE_MESSAGES = 15
"""A judge that keeps failing is still asked again after this many messages."""


class Inquiry(NamedTuple):
    """The conversation as it is now sent, and the candidates to score, by their keys."""

    messages: list[Message]
    candidates: dict[str, Candidate]


def inquiry_about(session: Session, keys: Sequence[str]) -> Inquiry:
    messages, sent = session.as_sent()
    numbers = {entry: number for number, entry in enumerate(sent)}
    entries = (session.history.by_key[key] for key in keys)
    return Inquiry(messages, {entry.key: Candidate(numbers[entry], entry.message, entry.call) for entry in entries})


def opinions_from(
    answers: Mapping[int, Score], inquiry: Inquiry, session: Session, tuning: Tuning
) -> dict[str, Opinion]:
    """Returns an opinion on every candidate that got a usable answer.

    Scores are poorly calibrated, so it is their rank that shifts our estimate.
    """
    scores = {
        key: score
        for key, candidate in inquiry.candidates.items()
        if (score := answers.get(candidate.number)) and 0 <= score.keep_call <= 1 and 0 <= score.keep_result <= 1
    }
    ranked = sorted(score.keep_result for score in scores.values())
    moment = (len(inquiry.messages), session.history.turn)
    opinions = {}
    for key, score in scores.items():
        shift = tuning.rank_weight * _log_odds_of_rank(score.keep_result, ranked)
        opinions[key] = Opinion((score.keep_call, score.keep_result), shift, *moment)
    return opinions


def pacing_after(answered: int, inquiry: Inquiry, pacing: Pacing) -> Pacing:
    """Returns the pacing after a question. A judge that leaves calls unanswered is asked ever more rarely."""
    length = len(inquiry.messages)
    asked_at = length if answered else pacing.asked_at
    if answered == len(inquiry.candidates):
        return replace(pacing, asked_at=asked_at, silences=0, next_asking=0)
    wait = min(2**pacing.silences - 1, LONGEST_SILENCE_MESSAGES)
    return replace(pacing, asked_at=asked_at, silences=pacing.silences + 1, next_asking=length + wait)


def may_ask(view: View) -> bool:
    """Tells whether the judge may be asked: once a request, and during a back-off only if the cut cannot wait."""
    is_due = len(view.session.history.messages) >= view.session.pacing.next_asking
    is_pressing = (
        view.room.critical or view.request.trigger is not Trigger.REQUEST or view.tuning.settings.mode == "eager"
    )
    return not view.judging.was_asked and (is_due or is_pressing)


def unscored(view: View, entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if not current_opinion(view, entry)] if view.judging.has_a_say else []


def judges_reason_to_keep(view: View, entry: Entry) -> Reason | None:
    """A call that the judge has left unanswered stays too, unless there may be no later request in which to cut it."""
    if opinion := current_opinion(view, entry):
        return reason_of(opinion) if verdict_of(opinion, view.tuning) is Verdict.KEEP else None
    goes_without = view.judging.has_failed and view.room.critical and view.request.trigger is not Trigger.FULL
    return reasons.JudgeWasSilent() if view.judging.has_a_say and not (may_ask(view) or goes_without) else None


def odds_of(view: View, entry: Entry) -> Estimate:
    """Returns the local estimate, shifted by the call's rank among the judge's scores."""
    odds, opinion = estimate(entry, view.session.signals, view.tuning.weights), current_opinion(view, entry)
    return odds.shifted(opinion.shift) if opinion else odds


def current_opinion(view: View, entry: Entry) -> Opinion | None:
    """Returns what the judge said about this call, unless the conversation has moved on since."""
    opinion, history = view.session.opinions.get(entry.key), view.session.history
    if not opinion or opinion.turn != history.turn:
        return None
    return opinion if len(history.messages) - opinion.length < view.tuning.opinion_messages else None


def verdict_of(opinion: Opinion, tuning: Tuning) -> Verdict:
    threshold = tuning.settings.keep_threshold
    if opinion.scores[1] >= threshold:
        return Verdict.KEEP
    return Verdict.TRUNCATE if opinion.scores[0] >= threshold else Verdict.REMOVE


def reason_of(opinion: Opinion) -> Reason:
    return reasons.JudgeScored(*opinion.scores)


def _log_odds_of_rank(score: float, ranked: list[float]) -> float:
    rank = (bisect_left(ranked, score) + bisect_right(ranked, score) + 1) / (2 * (len(ranked) + 1))
    return log(rank / (1 - rank))
