"""What to ask a judge, and what its scores mean for each call."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from math import log
from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.judges import Candidate, Score
from jev_transform.policy import reasons
from jev_transform.policy.reasons import Reason
from jev_transform.request import Request, Trigger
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


def may_ask(session: Session, request: Request) -> bool:
    """Tells whether the judge may be asked: once a request, and during a back-off only if the cut cannot wait."""
    is_due = len(session.history.messages) >= session.pacing.next_asking
    return not request.asked and (is_due or request.is_urgent or request.trigger is not Trigger.REQUEST)


def judge_is_silent(session: Session, request: Request) -> bool:
    """Tells whether there is a judge, but no more answers are to be had from it for this request."""
    return request.has_judge and not may_ask(session, request)


def current_opinion(session: Session, entry: Entry, tuning: Tuning) -> Opinion | None:
    """Returns what the judge said about this call, unless the conversation has moved on since."""
    opinion, history = session.opinions.get(entry.key), session.history
    if opinion and opinion.turn == history.turn and len(history.messages) - opinion.length < tuning.opinion_messages:
        return opinion
    return None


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
