import math

from jev_transform.policy import reasons
from tests.jev_transform.builders import HOUR_MS, FixedJudge, Talk, filler, read, run


def with_old_logs(judge, **settings):
    talk = Talk(judge=judge, **settings)
    logs = [talk.step(run(f"job {number}", filler(6000))) for number in range(4)]
    talk.idle()
    return talk, logs


def test_result_that_the_judge_keeps_is_not_asked_about_again_until_the_conversation_moves_on():
    judge = FixedJudge((0.9, 0.9))
    talk, _ = with_old_logs(judge)
    for _ in range(10):
        assert talk.request(HOUR_MS).edits == []
        talk.step(text="On it.")
    assert len(judge.asked) == 1
    talk.user()
    talk.request(HOUR_MS)
    assert len(judge.asked) == 2


def test_cut_is_dropped_when_what_the_judge_leaves_no_longer_pays():
    talk, _ = with_old_logs(FixedJudge(lambda call: (0.9, 0.1 if call.command == "job 0" else 0.9)))
    unjudged, _ = with_old_logs(None)
    assert unjudged.request().freed
    assert isinstance(talk.request().reason, reasons.DoesNotPayYet)


def test_rank_within_a_pass_decides_between_results_that_the_local_estimate_cannot_tell_apart():
    talk = Talk(judge=FixedJudge(lambda call: (0.3, 0.05 + int(call.paths[0][0]) / 50)), compaction_threshold=0)
    reads = talk.step(*(read(f"{number}.py", filler(4000)) for number in range(10)), text="Reading.")
    talk.idle(10)
    talk.force()
    whole = [talk.is_whole(reads, call) for call in range(10)]
    assert whole == sorted(whole)
    assert (whole[0], whole[-1]) == (False, True)


def test_scores_that_are_no_probabilities_keep_their_call():
    scores = {"job 0": (0, math.nan), "job 1": (1.7, 0), "job 2": (0, -1), "job 3": (0.9, 0)}
    talk, logs = with_old_logs(FixedJudge(lambda call: scores[call.command]), mode="eager")
    talk.request()
    assert [talk.is_whole(log) for log in logs] == [True, True, True, False]


def test_eager_mode_gives_the_three_verdicts_at_the_threshold_and_keeps_the_plain_head():
    scores = {"job 0": (0, 0.5), "job 1": (0.5, 0.49), "job 2": (0.49, 0.49), "job 3": (1, 1)}
    talk, logs = with_old_logs(FixedJudge(lambda call: scores[call.command]), mode="eager")
    talk.request()
    assert talk.is_whole(logs[0])
    assert talk.sent(logs[1]).startswith(filler(6000)[:300] + "\n[jev: this call ran; 23700 chars cut; jev_recall")
    assert talk.sent(logs[2]) is None


def test_keep_threshold_of_zero_makes_the_local_judge_keep_reads():
    talk = Talk(keep_threshold=0)
    talk.step(read("big.py", filler(20_000)))
    talk.idle(60)
    assert talk.force().edits == []


class Unsteady(FixedJudge):
    """Gives no answer the first few times that it is asked."""

    def __init__(self, silences):
        super().__init__((0.9, 0.1))
        self.silences = silences

    async def score(self, messages, candidates):
        scores = await super().score(messages, candidates)
        return {} if len(self.asked) <= self.silences else scores


def test_a_judge_that_failed_once_while_room_is_short_is_asked_at_the_next_request():
    talk, _ = with_old_logs(Unsteady(1), context_limit=37_000)
    assert talk.request().reason == reasons.WaitingForJudge()
    talk.idle(1)
    assert talk.request().freed


def test_a_judge_that_keeps_failing_is_asked_ever_more_rarely_but_always_on_refresh():
    judge = Unsteady(100)
    talk, _ = with_old_logs(judge)
    for _ in range(30):
        assert talk.request(HOUR_MS).edits == []
        talk.idle(1)
    assert 4 <= len(judge.asked) <= 6
    judge.silences = 0
    assert talk.force().freed


def test_what_the_judge_answered_outlasts_the_sessions_leaving_memory():
    judge = FixedJudge((0.9, 0.9))
    talk, _ = with_old_logs(judge)
    talk.request(HOUR_MS)
    with_old_logs(judge, ledger=talk.engine.ledger)[0].request(HOUR_MS)
    assert len(judge.asked) == 1
