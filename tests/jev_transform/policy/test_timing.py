import pytest
from msgspec.structs import replace

from jev_transform.policy import reasons
from jev_transform.provider.model import Model
from jev_transform.transcript.messages import Usage
from tests.jev_transform.builders import CLAUDE, GPT, HOUR_MS, FixedJudge, Talk, edit, filler, read, run

MINUTE_MS = 60_000


def stale_near_the_start(**options):
    """200k tokens, of which 20k are stale."""
    talk = Talk(strength="gentle", **options)
    talk.step(run("make", filler(20_000)))
    for _ in range(18):
        talk.step(text=filler(10_000))
    return talk


def requests_until_a_cut(talk, most=400):
    for count in range(most):
        if talk.request().freed:
            return count
        talk.step(text="On it.")
    return None


def test_warm_cache_is_not_rewritten_for_a_tenth_of_the_context_and_the_report_says_why():
    judge = FixedJudge((0, 0))
    outcome = stale_near_the_start(judge=judge).request()
    assert outcome.edits == []
    assert isinstance(outcome.reason, reasons.DoesNotPayYet) and 19_000 < outcome.reason.tokens < 20_000
    assert judge.asked == []


@pytest.mark.parametrize(
    ("model", "settings", "warm", "cold"),
    [
        (CLAUDE, {}, 4, 6),
        (GPT, {}, 25, 35),
        (Model(id="deepseek/v4"), {}, 90, 150),
        (Model(id="some/model"), {}, 25, 35),
        (CLAUDE, {"cache_ttl_s": 3600}, 55, 65),
    ],
)
def test_cut_is_free_once_the_cache_has_expired(model, settings, warm, cold):
    talk = stale_near_the_start(model=model, **settings)
    assert not talk.request(warm * MINUTE_MS).freed
    outcome = talk.request(cold * MINUTE_MS)
    assert outcome.reason == reasons.CacheExpired()
    assert outcome.saving > outcome.freed * 0.99 > 19_000


def test_cut_is_free_when_the_model_changes():
    assert stale_near_the_start().request(model=GPT).reason == reasons.ModelChanged()


@pytest.mark.parametrize(("price", "cached", "is_cut"), [(1, 0, True), (1, 900, False), (0, 0, False)])
def test_cut_is_free_where_a_priced_provider_reports_no_cache(price, cached, is_cut):
    talk = stale_near_the_start(model=Model(id="some/model", input_price=price))
    for _ in range(4):
        talk.step(text="On it.", usage=Usage(prompt=200_000, cached=cached))
    assert bool(talk.request().freed) is is_cut


def test_cut_comes_once_resending_has_cost_twice_the_rewrite_and_its_saving_is_negative_at_first():
    talk = stale_near_the_start()
    assert 160 < requests_until_a_cut(talk) < 240
    assert isinstance(talk.outcome.reason, reasons.ItPays)
    assert talk.outcome.saving < -150_000
    talk.step(text="On it.")
    assert 1900 < talk.request().saving < 2000


def test_prefix_cache_cuts_the_recent_stale_result_and_leaves_the_early_one():
    talk = stale_near_the_start(model=GPT)
    late = talk.step(run("make docs", filler(10_000)))
    talk.idle(6)
    talk.request()
    assert talk.is_truncated(late)
    assert talk.is_whole(1)


def test_cut_waits_for_a_run_of_edits_to_end():
    talk = Talk()
    talk.step(run("make", filler(30_000)))
    talk.idle(10)
    talk.step(edit("a.py"))
    assert isinstance(talk.request().reason, reasons.EditsUnderWay)
    talk.step(run("pytest", "ok"))
    assert talk.request().freed


@pytest.mark.parametrize("score", [None, (0.9, 0.9)], ids=["after a cut", "after the judge kept all"])
def test_cut_that_pays_waits_twelve_messages_after_a_pass_and_a_free_one_does_not(score):
    def soon_after_a_pass():
        talk = Talk(judge=score and FixedJudge(lambda call: score if call.command == "make" else (0.9, 0.1)))
        talk.step(run("make", filler(16_000)))
        talk.idle()
        talk.request(HOUR_MS)
        talk.step(run("make docs", filler(120_000)))
        talk.idle()
        return talk

    talk = soon_after_a_pass()
    assert isinstance(talk.request().reason, reasons.TooSoon)
    assert requests_until_a_cut(talk) == 5
    assert soon_after_a_pass().request(HOUR_MS).freed


def test_young_session_does_not_risk_its_bill_on_a_rewrite():
    talk = Talk()
    talk.step(run("make", filler(60_000)), text=filler(23_000))
    talk.idle(6)
    assert isinstance(talk.request().reason, reasons.SessionTooYoung)


def test_status_notes_that_cannot_shrink_do_not_break_the_cache_again_and_again():
    talk = Talk(model=GPT, compaction_threshold=0)
    notes = "## Next steps\n" + "".join(f"- step {number} of the work that is still to do\n" for number in range(200))
    for number in range(12):
        talk.step(read(f"/repo/notes-{number}.md", notes))
    commits = 0
    for _ in range(80):
        talk.user()
        commits += bool(talk.request().freed)
        talk.step(text="On it.")
    assert 1 <= commits <= 4


def crowded(prose=0, **options):
    """Twenty reads of this turn, of 4k tokens each, in a window of 100k."""
    talk = Talk(model=replace(CLAUDE, context_limit=100_000), **options)
    reads = [
        talk.step(read(f"/repo/file{number}.py", filler(4000 - prose)), text=filler(prose)) for number in range(20)
    ]
    talk.idle(5)
    return talk, reads


@pytest.mark.parametrize("mode", ["careful", "room"])
def test_short_room_brings_a_deep_cut_that_spares_the_file_being_edited(mode):
    talk, reads = crowded(mode=mode)
    talk.step(edit("/repo/file0.py"), usage=Usage(prompt=92_000))
    outcome = talk.request()
    assert isinstance(outcome.reason, reasons.RoomIsShort)
    assert outcome.used <= 0.5 * outcome.limit
    assert talk.is_whole(reads[0])


def test_room_mode_cuts_nothing_while_there_is_room_even_for_free():
    talk, _ = crowded(mode="room")
    talk.step(text="On it.", usage=Usage(prompt=70_000))
    outcome = talk.request(HOUR_MS)
    assert outcome.edits == []
    assert outcome.reason == reasons.RoomIsNotShort(70_001, 100_000)


def test_context_limit_setting_serves_a_model_that_the_host_does_not_know_and_overrides_the_gate():
    talk = Talk(model=Model(), mode="room", context_limit=11_500)
    talk.step(run("make", filler(8000)))
    talk.idle()
    assert isinstance(talk.request().reason, reasons.RoomIsShort)
    assert talk.is_truncated(1)


def test_session_of_prose_near_the_limit_asks_no_judge_and_is_left_to_the_host_if_folding_is_off():
    judge = FixedJudge((0, 0))
    talk, _ = crowded(prose=3600, judge=judge, fold=False)
    talk.step(text="On it.", usage=Usage(prompt=110_000))
    outcome = talk.request()
    assert (outcome.edits, judge.asked) == ([], [])
    assert isinstance(outcome.reason, reasons.FreesTooLittle)


def test_what_the_judge_keeps_stays_when_room_is_short():
    talk, reads = crowded(judge=FixedJudge(lambda call: (0.9, 0.9 if "file1" in call.paths[0] else 0.1)))
    talk.step(text="On it.", usage=Usage(prompt=92_000))
    assert talk.request().freed
    assert all(map(talk.is_whole, [reads[1], *reads[10:]]))


def test_no_second_cut_follows_when_the_reported_usage_shows_that_the_first_fell_short():
    talk, _ = crowded()
    talk.step(text="On it.", usage=Usage(prompt=92_000))
    edits = talk.request().edits
    talk.step(run("make", filler(2000)), usage=Usage(prompt=91_000))
    talk.idle()
    outcome = talk.request()
    assert isinstance(outcome.reason, reasons.FreesTooLittle)
    assert outcome.edits == edits


def test_usage_from_before_a_summary_does_not_make_room_look_short():
    talk, _ = crowded(mode="room", prose=0)
    del talk.messages[5:]
    talk.messages.append(replace(talk.messages[1], calls=(), usage=Usage(prompt=99_000), time=1))
    talk.user()
    assert isinstance(talk.request().reason, reasons.RoomIsNotShort)
