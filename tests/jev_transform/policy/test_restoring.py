import pytest
from msgspec.structs import replace

from jev_transform.errors import InputError
from jev_transform.policy import reasons
from jev_transform.sessions.cuts import Abilities, Action, CutRecord, Restore
from jev_transform.store import review
from jev_transform.store.ledger import Ledger, Original
from tests.jev_transform.builders import CLAUDE, HOUR_MS, Talk, edit, filler, read, recall, run


def with_cuts(reasoning=(), **options):
    talk = Talk(**options)
    for call in (run("make", filler(9000)), read("/repo/big.py", filler(40_000)), run("make docs", filler(9000))):
        talk.step(call, text="Next.", reasoning=reasoning)
    talk.idle(30)
    talk.user()
    talk.force()
    assert all(map(talk.is_truncated, (1, 2, 3)))
    return talk


def restarted(talk, **options):
    again = Talk(ledger=talk.engine.ledger, abilities=talk.session.abilities, **options)
    again.messages = talk.messages
    return again


def test_a_restored_result_is_sent_again_and_never_cut_again_while_the_other_cuts_stay():
    talk = with_cuts()
    others = [talk.sent(1), talk.sent(3)]
    review.restore(talk.engine.ledger, talk.id_of(2))
    assert talk.request(hold="off").saving < 0
    for each in (talk, restarted(talk)):
        each.force()
        assert each.is_whole(2) and [each.sent(1), each.sent(3)] == others


def test_restoring_a_session_brings_every_result_back():
    talk = with_cuts()
    assert len(review.restore(talk.engine.ledger, session="test").cuts) == 3
    assert talk.request(HOUR_MS).edits == []


@pytest.mark.parametrize(("protect", "whole"), [("*.py", [2]), ("bash", [1, 3]), ("other", [])])
def test_naming_a_tool_or_path_in_jev_protect_later_brings_its_results_back(protect, whole):
    talk = restarted(with_cuts(), protect=protect)
    talk.request()
    assert [at for at in (1, 2, 3) if talk.is_whole(at)] == whole


@pytest.mark.parametrize("model", ["anthropic/claude-opus-5-5", "openai/gpt-6.2"])
def test_where_reasoning_is_bound_a_restore_waits_for_a_prompt_and_drops_the_later_blocks(model):
    talk = with_cuts(reasoning=("Hm.",), model=replace(CLAUDE, id=model))
    newest = talk.step(run("ls", "a"), reasoning=("Written after the cut.",))
    review.restore(talk.engine.ledger, talk.id_of(2))
    assert talk.request().reason == reasons.RestoreWaits() and talk.is_truncated(2)
    talk.user()
    edits = talk.request().edits
    assert talk.is_whole(2)
    assert newest in [each.message for each in edits if each.action is Action.DROP_REASONING]


@pytest.mark.parametrize("archived", [False, True])
def test_a_host_that_stores_cuts_is_told_to_restore_until_the_original_is_back(archived):
    talk = with_cuts(abilities=Abilities(recall=True, stores_cuts=True, loses_originals=archived))
    name, original = talk.id_of(2), talk.messages[2]
    for at, text in [(at, talk.sent(at)) for at in (1, 2, 3)]:
        talk.messages[at] = replace(talk.messages[at], calls=(replace(talk.messages[at].calls[0], result=text),))
    assert talk.request().restores == ()
    review.restore(talk.engine.ledger, name)
    wanted = (Restore(name, 2, 0, original.calls[0].result if archived else None),)
    assert talk.request().restores == restarted(talk).request().restores == wanted
    talk.messages[2] = original
    assert (talk.force().restores, talk.outcome.edits) == ((), [])


def cut(digest):
    return CutRecord(f"{digest:0<32}#1", Action.TRUNCATE, "text", "bash", 9, "old")


@pytest.mark.parametrize(
    ("name", "session", "complaint"),
    [
        ("ffffffff", None, "No cut has the id"),
        ("%", None, "is not a marker id"),
        ("aaaa", None, "more than one cut starts with it"),
        ("bbbb0000", None, "2 sessions have it"),
        ("cccc0000", None, "has expired"),
        (None, "absent", "No session absent"),
    ],
)
def test_a_restore_that_cannot_be_made_says_why_and_changes_nothing(name, session, complaint):
    ledger = Ledger(archive_bytes=10)
    ledger.commit("one", [cut("aaaa1"), cut("aaaa2"), cut("bbbb")])
    ledger.commit("two", [cut("bbbb")])
    for digest in ("cccc", "dddd"):
        ledger.commit("archived", [cut(digest)], [Original(f"{digest:0<32}", "bash", "x" * 10)])
    with pytest.raises(InputError, match=complaint):
        review.restore(ledger, name, session)
    assert not any(each.standing for name in ("one", "two", "archived") for each in review.cuts_of(ledger, name))


@pytest.mark.parametrize(
    ("fetch", "count"),
    [
        (lambda talk: [recall(talk.id_of(1), filler(9000))], 1),
        (lambda talk: [talk.messages[2].calls[0]], 1),
        (lambda talk: [read("/repo/big.py", filler(2000), offset=50, limit=200)], 1),
        (lambda talk: [edit("/repo/big.py"), talk.messages[2].calls[0]], 0),
        (lambda talk: [read("/repo/other.py")], 0),
    ],
    ids=["recall", "read", "part", "after an edit", "another file"],
)
def test_a_result_that_is_fetched_back_is_counted_and_comes_off_the_saving(fetch, count):
    talk = with_cuts()
    for call in fetch(talk):
        talk.step(call)
    at_once = talk.request(hold="off")
    talk.idle(1)
    later, gross = talk.request(hold="off"), pytest.approx(0.1 * at_once.hidden)
    assert later.fetched_back == count
    assert at_once.saving < later.saving < 0.1 * later.hidden - 200 if count else later.saving == gross
