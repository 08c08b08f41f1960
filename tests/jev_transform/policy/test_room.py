import pytest
from msgspec.structs import replace

from jev_transform.policy import reasons
from jev_transform.provider.model import Model
from jev_transform.sessions.cuts import Abilities, Action
from jev_transform.transcript.messages import SYSTEM_TOKENS, Kind, Media, Usage
from tests.jev_transform.builders import (
    CLAUDE,
    GPT,
    Talk,
    filler,
    message_tokens,
    numbered,
    read,
    run,
    source,
    tool,
    write,
)


def drive(talk, steps, unseen_tokens=lambda call: 0):
    """Request by request, with a warm cache and the provider's true usage. Gives each outcome and size."""
    for call, fields in steps:
        outcome = talk.request()
        whole = [each for at, one in enumerate(talk.messages) for each in one.calls if talk.is_whole(at)]
        size = SYSTEM_TOKENS + sum(map(message_tokens, talk.session.as_sent()[0])) + sum(map(unseen_tokens, whole))
        gone = [cut.freed for cut in talk.session.cuts.values() if cut.action is Action.DROP_REASONING]
        talk.step(call, usage=Usage(prompt=size - sum(gone), cached=1), **fields)
        yield outcome, size - sum(gone), whole


def reads(count, sizes=(3000, 6000, 4500)):
    for number in range(count):
        yield read(f"/repo/m{number}.py", numbered(source(f"m{number}", sizes[number % len(sizes)] // 27))), {}


def within(limit, **options):
    return Talk(model=replace(options.pop("model", CLAUDE), context_limit=limit), **options)


@pytest.mark.parametrize(("limit", "count"), [(28_672, 30), (32_768, 80)])
def test_a_small_window_takes_many_large_reads_with_no_summary(limit, count):
    talk = within(limit)
    assert max(size for _, size, _ in drive(talk, reads(count))) < limit
    assert all(map(talk.is_whole, range(len(talk.messages) - 2, len(talk.messages))))


def test_the_newest_results_stay_if_the_user_has_pinned_them():
    talk = within(28_672, preserve_recent=6)
    outcomes = [outcome for outcome, _, _ in drive(talk, reads(7))]
    assert talk.outcome.edits == [] and isinstance(outcomes[-1].reason, reasons.FreesTooLittle)


def test_a_cut_among_the_newest_messages_outlasts_a_restart_and_the_shim_is_told_of_it():
    talk = within(28_672)
    last = [outcome for outcome, _, _ in drive(talk, reads(6))][-1]
    again = within(28_672, ledger=talk.engine.ledger)
    again.messages = talk.messages[:-1]
    assert again.request(hold="off").edits == last.edits != [] and 2 <= last.pinned < 6


def crowded(reasoning, edits, log=6000, **options):
    """A log, eight steps with reasoning, eight writes and a write with narration, and then six large reads."""
    talk = within(100_000, **options)
    talk.step(run("make", filler(log)), reasoning=("The turn begins.",))
    for number in range(8):
        talk.step(run(f"ls {number}", "a"), reasoning=(filler(reasoning // 8, f"thought{number}"),))
    for number in range(8):
        talk.step(write(f"/repo/new{number}.py", filler(edits // 8, f"written{number}")))
    talk.step(write("/repo/told.py", filler(500)), text="I wrote it.")
    for call, _ in reads(6, [5000]):
        talk.step(call)
    return talk


def taken(outcome):
    newest = any(each.message > 18 for each in outcome.edits)
    return {each.action.value for each in outcome.edits} | ({"newest"} if newest else set())


def test_what_a_deep_cut_left_out_can_be_recalled_and_its_file_is_guarded():
    talk = crowded(10_000, 10_000)
    talk.request(used=125_000)
    for word, text in (("thought3", filler(1250, "thought3")), ("written3", filler(1250, "written3"))):
        name = talk.recall(word).split("\n")[1][:8]
        assert text in talk.recall(name)
    assert talk.refusal(write("/repo/new3.py", "from memory"))


def test_reasoning_stays_where_the_provider_would_refuse_a_reply_without_it():
    outcome = crowded(10_000, 10_000, model=replace(GPT, id="deepseek/deepseek-v4")).request(used=104_000)
    assert "drop_message" in taken(outcome) and "drop_reasoning" not in taken(outcome)


def test_with_no_summariser_all_that_can_go_does_and_the_report_says_that_it_is_not_enough():
    outcome = crowded(10_000, 10_000, abilities=Abilities(summarises=False)).request(used=170_000)
    assert "newest" in taken(outcome) and isinstance(outcome.reason, reasons.StillTooLarge)


def test_with_no_summariser_bound_reasoning_goes_in_mid_turn_so_that_the_request_does_not_fail():
    talk = within(48_000, model=replace(CLAUDE, id="claude-opus-5-5"), abilities=Abilities(summarises=False))
    steps = ((call, {"reasoning": ("Next.",)}) for call, _ in reads(20))
    for outcome, size, _ in drive(talk, steps):
        dropped = {
            each.message for each in outcome.edits if each.action in (Action.DROP_REASONING, Action.DROP_MESSAGE)
        }
        first_cut = min((each.message for each in outcome.verdicts if each.freed), default=1000)
        assert size < 48_000 and dropped >= set(range(first_cut + 1, len(talk.messages) - 1))


def attaching(count, each, size, mime="image/png"):
    for number in range(count):
        call = tool("screenshot", Kind.OTHER, f"Took {number}.")
        yield replace(call, attachments=each, media=(Media(mime, size),) * each), {}


@pytest.mark.parametrize("mode", ["careful", "room"])
@pytest.mark.parametrize(("each", "size"), [(1, 1_700_000), (1, 6_000_000), (4, 9000), (12, 9000), (3, 700_000)])
def test_old_attachments_go_before_32_megabytes_or_50_images(each, size, mode):
    for _, _, whole in drive(within(1_000_000, mode=mode), attaching(30, each, size)):
        assert len(whole) * each < 50 and len(whole) * each * size < 32_000_000


@pytest.mark.parametrize("size", [0, 40_000, 1_000_000, 9_000_000])
def test_a_pdf_counts_at_the_size_that_the_provider_reports_and_is_cut(size):
    talk, commands = within(200_000), ((run(f"job {number}", filler(4000)), {}) for number in range(30))
    guess = Media("application/pdf", size).tokens
    steps = [*attaching(3, 1, size, "application/pdf"), *commands]
    sizes = [each for _, each, _ in drive(talk, steps, lambda call: call.attachments * (50_000 - guess))]
    assert 160_000 < max(sizes) < 200_000 and talk.is_truncated(1)
    assert talk.session.history.entries[0].tokens == pytest.approx(50_000, abs=100)


@pytest.mark.parametrize(("used", "is_cut"), [(90_000, False), (101_000, True), (400_000, False)])
def test_staying_under_a_price_tier_is_worth_a_cut(used, is_cut):
    talk = Talk(model=replace(CLAUDE, tier_start=100_000, tier_factor=5))
    talk.step(run("make", filler(40_000)))
    talk.step(text=filler(50_000))
    talk.idle()
    assert isinstance(talk.request(used=used).reason, reasons.PriceTier) is is_cut


@pytest.mark.parametrize(("used", "is_cut"), [(39_000, False), (41_000, True)])
def test_with_a_trigger_ratio_cutting_starts_at_that_share_of_the_window(used, is_cut):
    talk = Talk(model=Model(id="some/model", window=100_000, context_limit=80_000), trigger_ratio=0.4)
    talk.step(run("make", filler(20_000)))
    talk.idle()
    assert bool(talk.request(10**9, used=used).freed) is is_cut
