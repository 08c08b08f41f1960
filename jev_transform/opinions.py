"""Turns a judge's scores into verdicts, and its ranking into a shift of the local estimate."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import log

from jev_transform.cuts import Verdict
from jev_transform.history import Entry
from jev_transform.judges import Candidate, Judge, Score
from jev_transform.session import Opinion, Session

RANK_WEIGHT = 0.5
"""Scores are poorly calibrated, so only their order within a pass is used."""
MESSAGES_TO_MOVE_ON = 20


def current_opinion(session: Session, entry: Entry) -> Opinion | None:
    """What the judge said about this call, unless the conversation has moved on since."""
    opinion, history = session.opinions.get(entry.key), session.history
    if opinion and opinion.turn == history.turn and len(history.messages) - opinion.length < MESSAGES_TO_MOVE_ON:
        return opinion
    return None


async def ask(judge: Judge, session: Session, entries: Sequence[Entry], keep_threshold: float) -> None:
    """Records an opinion on every one of `entries`. One without a sound answer is kept."""
    messages, sent = session.as_sent()
    numbers = {entry: number for number, entry in enumerate(sent)}
    candidates = [Candidate(numbers[entry], entry.message, entry.call) for entry in entries]
    session.pacing.asked_at = len(messages)
    answers = await judge.score(messages, candidates)
    scores = {
        entry: score
        for entry in entries
        if (score := answers.get(numbers[entry])) and 0 <= score.keep_call <= 1 and 0 <= score.keep_result <= 1
    }
    ranked = sorted(score.keep_result for score in scores.values())
    for entry in entries:
        verdict, shift, reason = Verdict.KEEP, 0.0, "the judge gave no answer"
        if score := scores.get(entry):
            verdict, shift = verdict_of(score, keep_threshold), _shift(score.keep_result, ranked)
            reason = f"judge: keep_call {score.keep_call:.2f}, keep_result {score.keep_result:.2f}"
        session.opinions[entry.key] = Opinion(verdict, shift, reason, len(messages), session.history.turn)


def verdict_of(score: Score, keep_threshold: float) -> Verdict:
    if score.keep_result >= keep_threshold:
        return Verdict.KEEP
    return Verdict.TRUNCATE if score.keep_call >= keep_threshold else Verdict.REMOVE


def _shift(score: float, ranked: list[float]) -> float:
    rank = (bisect_left(ranked, score) + bisect_right(ranked, score) + 1) / (2 * (len(ranked) + 1))
    return RANK_WEIGHT * log(rank / (1 - rank))
