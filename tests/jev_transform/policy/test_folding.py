import json
import re
from itertools import pairwise

import pytest
from msgspec.structs import replace

from bridge.cli.parser import dispatch
from jev_transform import Compactor
from jev_transform.policy import reasons
from jev_transform.sessions.cuts import Abilities, Action
from jev_transform.timing.room import SYSTEM_TOKENS
from tests.jev_transform.builders import CLAUDE, FixedJudge, Talk, edit, filler, read, run, write
from tests.jev_transform.integrations.scripts import warnings
from tests.jev_transform.library import strict_provider as provider
from tests.jev_transform.library.chats import user

TIGHT = replace(CLAUDE, context_limit=20_000)


def writing(number, form="anthropic"):
    call = (f"call_{number}", "write_file", {"path": f"notes/n{number}.txt", "content": filler(250, f"word{number}x")})
    said = provider.reply(form, "", [], f"Now I write the note about topic{number}x.", [call], None)
    return said + provider.answers(form, [(call[0], "Written.")])


def play(compactor, steps, form="anthropic", turn=50):
    history, results = [user("Write the notes.")], []
    for number in range(steps):
        history += writing(number, form)
        if number % turn == turn - 1:
            history += [{"role": "assistant", "content": f"Answer {number}."}, user(f"Prompt {number}.")]
        results.append(compactor.compact(history))
    cuts = sum(new.messages[: len(old.messages)] != old.messages for old, new in pairwise(results))
    return history, results, cuts


@pytest.mark.parametrize(("form", "turn"), [("anthropic", 50), ("chat", 1000), ("responses", 20)])
@pytest.mark.slow
def test_600_steps_that_each_write_a_file_fit_64000_tokens_and_nothing_is_forgotten(form, turn):
    compactor = Compactor(model="claude-opus-4-8", recall=True, settings={"JEV_CONTEXT_LIMIT": 64_000})
    history, results, cuts = play(compactor, 600, form, turn)

    assert cuts <= 40 and not any(each.stats.too_large for each in results)
    assert not list(provider.refusals(form, "", results[-1].messages, history))
    assert all(
        each in results[-1].messages for each in history if re.match("Answer|Prompt|Write", str(each.get("content")))
    )
    for number in range(0, 600, 37):
        found = re.search(r"^(\w{8}): write_file", compactor.recall(f"word{number}x"), re.MULTILINE)
        text = compactor.recall(found[1]) if found else json.dumps(results[-1].messages)
        assert f"word{number}x output" in text


def test_a_record_has_what_each_step_said_and_its_calls_and_the_oldest_shrink_to_a_count():
    compactor = Compactor(model="gpt-5.4", recall=True, settings={"JEV_CONTEXT_LIMIT": 24_000})
    _, results, _ = play(compactor, 250, turn=1000)
    first = next(each for each in results if "are folded" in str(each.messages))
    record = "\n".join(text for _, text in provider.calls_and_results(first.messages)[1])
    name = re.search(r"topic(\d+)x\.\n- write_file notes/n\1.txt \((\w{8})\)\nNow I write", record)
    assert f"word{name[1]}x output" in compactor.recall(name[2])

    oldest = provider.calls_and_results(results[-1].messages)[1][0][1]
    assert "topic1x" not in oldest and "changed these files: " in oldest and not results[-1].stats.too_large
    assert compactor.recall(re.search(r'"(\w{8})" lists them', oldest)[1]).startswith(
        "Now I write the note about topic1x."
    )


def test_without_folding_the_request_is_too_large():
    settings = {"JEV_CONTEXT_LIMIT": 8000, "JEV_FOLD": 0}
    assert play(Compactor(model="gpt-5.4", settings=settings), 40)[1][-1].stats.too_large


def test_a_fold_is_listed_shown_guarded_and_restored_like_any_cut(capsys):
    def said(*arguments):
        assert dispatch(list(arguments)) == 0
        return capsys.readouterr().out

    options = {"model": "gpt-5.4", "recall": True, "session": "chat", "settings": {"JEV_CONTEXT_LIMIT": 8000}}
    history, results, _ = play(compactor := Compactor(**options), 22)
    [fold] = json.loads(said("status", "chat", "--json"))["cuts"]
    rewrite = ("write_file", {"path": "notes/n1.txt", "content": "From memory."})

    assert Compactor(**options).compact(history).messages == results[-1].messages
    assert fold["folded"] > 3 and "folded" in said("status", "chat") and "are folded" in said("show", fold["id"])
    assert "word1x output" in said("show", "--original", re.search(r'with "(\w{8})"', compactor.refusal(*rewrite))[1])
    said("restore", fold["id"])
    assert compactor.compact(history).messages[:7] == history[:7] and compactor.refusal(*rewrite) is None


def test_going_back_into_a_fold_gives_its_steps_back():
    history, _, _ = play(compactor := Compactor(model="gpt-5.4", settings={"JEV_CONTEXT_LIMIT": 8000}), 22)
    assert compactor.compact(history[:7]).messages == history[:7]


def narrated(talk, count):
    return [talk.step(write(f"/repo/n{len(talk.messages)}.txt", filler(700)), text="Writing.") for _ in range(count)]


@pytest.mark.parametrize(
    "stays",
    [
        lambda talk: talk.user(),
        lambda talk: talk.step(text="A final answer."),
        lambda talk: talk.step(read("/repo/AGENTS.md", filler(100)), text="Rules."),
        lambda talk: talk.step(read("/repo/open.py", filler(50)), text="The file that is being edited."),
        lambda talk: talk.step(run("make", "error: it broke"), text="A failure that is still open."),
    ],
)
def test_what_has_to_stay_is_not_folded(stays):
    talk = Talk(model=TIGHT, abilities=Abilities(recall=True, summarises=False))
    before, kept = narrated(talk, 5), stays(talk)
    narrated(talk, 22)
    talk.step(edit("/repo/open.py"))
    edits = {each.message: each.action for each in talk.request().edits}

    assert kept not in edits and [edits[at] for at in before] == [Action.TRUNCATE] + [Action.DROP_MESSAGE] * 4


def test_a_host_that_cannot_drop_messages_gets_no_fold():
    talk = Talk(model=TIGHT, abilities=Abilities(actions=frozenset({Action.TRUNCATE})))
    narrated(talk, 24)
    assert talk.request().edits == [] and isinstance(talk.outcome.reason, reasons.FreesTooLittle)


def test_a_result_that_the_judge_wants_is_not_folded():
    talk = Talk(model=TIGHT, judge=FixedJudge((1, 1)), abilities=Abilities(summarises=False))
    narrated(talk, 4)
    wanted = talk.step(run("./report", filler(900)), text="Reporting.")
    narrated(talk, 20)
    assert talk.request().edits and talk.is_whole(wanted)


@pytest.mark.parametrize("budget", ["20k", 20_000, "0.02m"])
def test_a_budget_is_kept_in_a_few_deep_cuts_however_large_the_window(budget, caplog):
    _, results, cuts = play(Compactor(model="gpt-5.4", settings={"JEV_BUDGET": budget}), 120, turn=1000)
    assert max(each.stats.tokens_after for each in results) < 20_000 and 2 <= cuts <= 12 and warnings(caplog) == []


def test_with_a_warm_cache_nothing_is_cut_for_a_budget_until_its_brim():
    _, results, _ = play(Compactor(model="gpt-5.4", settings={"JEV_BUDGET": "20k"}), 60, turn=1000)
    first_cut = next(old for old, new in pairwise(results) if new.messages[: len(old.messages)] != old.messages)
    assert 19_000 < first_cut.stats.tokens_after + SYSTEM_TOKENS < 20_000


def test_from_half_of_the_budget_a_cold_cache_is_a_reason_to_go_down():
    talk = Talk(budget=40_000)
    narrated(talk, 28)
    talk.idle(60)
    assert talk.request().edits == []
    assert talk.request(3_600_000).reason == reasons.CacheExpired() and talk.outcome.used < 24_000


def test_a_budget_that_cannot_be_met_is_passed_with_one_notice_and_few_cuts(caplog):
    compactor, history, sent = Compactor(model="gpt-5.4", settings={"JEV_BUDGET": "10k"}), [user(filler(30_000))], []
    for number in range(80):
        history += writing(number)
        sent.append(compactor.compact(history).messages)

    assert sum(new[: len(old)] != old for old, new in pairwise(sent)) <= 2
    assert ["JEV_BUDGET" in each for each in warnings(caplog)] == [True]


def test_a_cut_behind_a_summary_is_reported_as_such(capsys):
    compactor = Compactor(model="gpt-5.4", recall=True, session="chat", settings={"JEV_CONTEXT_LIMIT": 8000})
    play(compactor, 22)
    compactor.compact([user("A summary.")])
    dispatch(["status", "chat", "--json"])
    [cut] = json.loads(capsys.readouterr().out)["cuts"]

    assert cut["state"] == "summarised" and dispatch(["restore", cut["id"]]) == 1
    assert "behind the host's summary" in capsys.readouterr().err
    for command in (["show", cut["id"]], ["status", "chat"], ["search", "topic3x"]):
        dispatch(command)
    printed = capsys.readouterr().out
    assert all(each in printed for each in ("sees nothing of it", "0 cuts, with", "note about topic3x"))
    assert dispatch(["panel", "chat"]) == 0 and "0 cuts (see" in capsys.readouterr().out
