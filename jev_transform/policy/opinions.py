"""What to ask a judge, and what its scores mean for each call."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from math import log
from typing import NamedTuple

from jev_transform.conversation.history import Entry
from jev_transform.conversation.transcript import Message
from jev_transform.judges import Candidate, Score
from jev_transform.policy import reasons
from jev_transform.policy.reasons import Reason
from jev_transform.sessions.cuts import Verdict
from jev_transform.sessions.session import Opinion, Session
from jev_transform.tuning import Tuning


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
    """An opinion on every candidate. Scores are poorly calibrated, so it is their rank that shifts our estimate."""
    scores = {
        key: score
        for key, candidate in inquiry.candidates.items()
        if (score := answers.get(candidate.number)) and 0 <= score.keep_call <= 1 and 0 <= score.keep_result <= 1
    }
    ranked = sorted(score.keep_result for score in scores.values())
    moment = (len(inquiry.messages), session.history.turn)
    opinions = dict.fromkeys(inquiry.candidates, Opinion(None, 0, *moment))
    for key, score in scores.items():
        shift = tuning.rank_weight * _log_odds_of_rank(score.keep_result, ranked)
        opinions[key] = Opinion((score.keep_call, score.keep_result), shift, *moment)
    return opinions


def current_opinion(session: Session, entry: Entry, tuning: Tuning) -> Opinion | None:
    """What the judge said about this call, unless the conversation has moved on since."""
    opinion, history = session.opinions.get(entry.key), session.history
    if opinion and opinion.turn == history.turn and len(history.messages) - opinion.length < tuning.opinion_messages:
        return opinion
    return None


def verdict_of(opinion: Opinion, tuning: Tuning) -> Verdict:
    threshold = tuning.settings.keep_threshold
    if not opinion.scores or opinion.scores[1] >= threshold:
        return Verdict.KEEP
    return Verdict.TRUNCATE if opinion.scores[0] >= threshold else Verdict.REMOVE


def reason_of(opinion: Opinion) -> Reason:
    return reasons.JudgeScored(*opinion.scores) if opinion.scores else reasons.JudgeWasSilent()


def _log_odds_of_rank(score: float, ranked: list[float]) -> float:
    rank = (bisect_left(ranked, score) + bisect_right(ranked, score) + 1) / (2 * (len(ranked) + 1))
    return log(rank / (1 - rank))
