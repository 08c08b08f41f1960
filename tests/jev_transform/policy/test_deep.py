"""When a deep cut is made, and the promises that it keeps in any session."""

import json
import random
import re
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from bridge.hosts.session_files import read_session_file
from jev_transform import Compactor
from jev_transform.policy import reasons
from jev_transform.provider.model import Model
from jev_transform.request import Trigger
from jev_transform.sessions.cuts import Abilities, Action
from jev_transform.store import review
from jev_transform.store.ledger import ledger_path
from jev_transform.store.recall import UNREADABLE
from jev_transform.transcript.messages import Kind, Usage
from tests.jev_transform.builders import CLAUDE, HOUR_MS, FixedJudge, Talk, edit, filler, read, run, tool, write
from tests.jev_transform.integrations.scripts import warnings
from tests.jev_transform.library import strict_provider as provider
from tests.jev_transform.policy.agents import FORMS, Agent, module
from tests.paths import DEMO, ROOT


def of_size(tokens, **options):
    """A session of writes, in which no result is stale."""
    talk = Talk(**options)
    for number in range((tokens - 10_000) // 1000):
        talk.step(write(f"/repo/n{number}.txt", filler(990, f"w{number}")), text="Writing.")
    talk.step(run("make", "ok"))
    return talk


def folds(talk):
    return any(each.action is Action.DROP_MESSAGE for each in talk.outcome.edits)


@pytest.mark.parametrize(
    ("options", "free_from", "pays_from"),
    [
        ({}, 100_000, 200_000),
        ({"strength": "strong"}, 60_000, 120_000),
        ({"strength": "gentle"}, None, None),
        ({"mode": "room"}, None, None),
        ({"abilities": Abilities(recall=False)}, None, None),
    ],
)
def test_deep_cuts_for_money_begin_at_the_sizes_of_the_strength(options, free_from, pays_from):
    def is_cut(tokens, idle_ms):
        talk = of_size(tokens, **options)
        talk.request(idle_ms)
        return folds(talk)

    for idle_ms, start in ((HOUR_MS, free_from), (1000, pays_from)):
        assert not is_cut(int(0.93 * start) if start else 300_000, idle_ms)
        assert not start or is_cut(int(1.07 * start), idle_ms)


def test_a_deep_cut_leaves_little_and_keeps_the_newest_steps_whole():
    talk = of_size(220_000)
    outcome = talk.request()
    assert isinstance(outcome.reason, reasons.ItPays) and outcome.used < 40_000
    assert max(each.message for each in outcome.edits) < len(talk.messages) - 8


def test_the_user_can_ask_for_a_deep_cut_at_any_size():
    talk = of_size(50_000)
    assert talk.request(trigger=Trigger.DEEP).reason == reasons.UserAsked() and folds(talk)


@pytest.mark.parametrize(("prose", "is_cut"), [(20_000, True), (75_000, False)])
def test_near_the_limit_a_cut_that_frees_little_is_left_to_the_hosts_summary(prose, is_cut):
    talk = of_size(97_000 - prose, prompt=filler(prose), model=replace(CLAUDE, context_limit=100_000))
    assert isinstance(talk.request().reason, reasons.RoomIsShort if is_cut else reasons.FreesTooLittle)


def test_the_judge_is_asked_before_a_result_goes_and_a_call_that_it_wants_keeps_its_line():
    scores = {"job 3": (0.9, 0.9), "job 5": (0.9, 0.1)}
    talk = Talk(judge=(judge := FixedJudge(lambda call: scores.get(call.command, (0.1, 0.1)))))
    steps = [talk.step(run(f"job {number}", filler(1000)), text=filler(300)) for number in range(120)]
    edits = talk.request(HOUR_MS).edits
    gone = {talk.messages[each.message].calls[0].command for each in edits}
    records = "\n".join(each.text or "" for each in edits)

    assert len(judge.asked) == 1 and gone <= {call.command for call in judge.asked[0]} and len(gone) > 90
    assert talk.is_whole(steps[3]) and "- bash job 5 (" in records and "- bash job 6 (" not in records


def test_the_newest_report_of_a_subagent_stays_and_an_old_one_goes():
    talk = Talk()
    old = talk.step(tool("task", Kind.SUBAGENT, filler(3000, "old")))
    for number in range(180):
        talk.step(run(f"job {number}", filler(1000)))
    new = talk.step(tool("task", Kind.SUBAGENT, filler(3000, "new")))
    for number in range(20):
        talk.step(run(f"check {number}", filler(1000)))
    talk.request(HOUR_MS)
    assert talk.is_whole(new) and not talk.is_whole(old)


def test_the_file_that_is_being_edited_stays_however_old_its_read():
    talk = Talk()
    shown = talk.step(read("/repo/app.py", filler(15_000)))
    for number in range(120):
        talk.step(run(f"job {number}", filler(1000)))
    talk.step(edit("/repo/app.py"))
    assert talk.request(HOUR_MS).freed > 90_000 and talk.is_whole(shown)


def test_without_recall_a_result_that_cannot_be_had_again_goes_only_for_room_or_on_demand():
    talk = Talk(abilities=Abilities(recall=False))
    migration, search = (
        talk.step(run("./migrate", filler(15_000))),
        talk.step(tool("grep", Kind.SEARCH, filler(15_000))),
    )
    talk.idle(30)
    talk.request(HOUR_MS)
    assert talk.is_whole(migration) and talk.is_truncated(search)
    talk.force()
    assert talk.is_truncated(migration)


@pytest.mark.parametrize("mode", ["careful", "room", "eager"])
def test_writes_with_no_narration_fit_in_every_mode_and_none_goes_unmarked(mode):
    agent = Agent("chat", limit=12_000, JEV_MODE=mode)
    for number in range(60):
        agent.step("write_file", {"path": f"gen/f{number}.py", "content": module(f"f{number}", 20)}, "ok")
        sent = agent.request()
        assert not agent.result.stats.too_large
    assert agent.cuts and all(f"gen/f{number}.py" in sent for number in range(60))


def test_a_budget_that_is_nearly_filled_by_what_has_to_stay_brings_no_small_cuts_and_one_notice(caplog):
    agent = Agent(limit=200_000, JEV_BUDGET="60k")
    agent.history[0]["content"] = filler(34_000)
    for number in range(120):
        before = agent.compactor.compact(agent.history).stats.tokens_after
        agent.read(f"m{number}")
        agent.request()
        assert not agent.was_cut or before - agent.result.stats.tokens_after > 15_000
    assert 0 < agent.cuts <= 6 and ["JEV_BUDGET" in each for each in warnings(caplog)] == [True]


@pytest.mark.parametrize("keeps_reasoning", [True, False])
def test_reasoning_counts_for_a_local_model_only_if_its_template_sends_it(keeps_reasoning):
    talk = Talk(model=Model(id="qwen3:8b", token_rate=1, context_limit=100_000))
    for number in range(10):
        size = 500 + number * (1000 + 2000 * keeps_reasoning)
        talk.step(run(f"job {number}", filler(1000)), reasoning=(filler(2000),), usage=Usage(prompt=size, output=2020))
        outcome = talk.request()
    assert outcome.tokens == pytest.approx(30_000 if keeps_reasoning else 12_000, rel=0.1)


@pytest.mark.parametrize("form", FORMS)
def test_a_new_result_that_no_window_would_hold_is_sent_as_its_start_with_the_way_to_the_rest(form):
    agent, text = Agent(form, model="house-model", limit=16_000), filler(40_000)
    agent.step("Bash", {"command": "cat big.log"}, text)
    agent.request()
    start, _, marker = agent.results()[-1].rpartition("\n")

    assert not agent.result.stats.too_large and len(start) > 4000 and text.startswith(start)
    assert "page 1 of" in agent.compactor.recall(re.search(r'"(\w{8})"', marker)[1])
    agent.turn()
    agent.request()
    assert not agent.was_cut


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("change", ["redacted", "deleted", "input", "rewound"])
def test_a_record_is_sent_only_with_the_very_steps_that_it_tells_of(form, change):
    agent = Agent(form, limit=64_000)
    while not agent.cuts:
        agent.read(f"m{len(agent.history)}")
        agent.request()
    secret = re.findall(r"Now (m\d+)\.\n", "".join(agent.results()))[-3]
    own = [at for at, each in enumerate(agent.history) if re.search(rf"{secret}\b|{secret}_", json.dumps(each))]
    if change in ("deleted", "rewound"):
        del agent.history[own[0] : own[-1] + 1 if change == "deleted" else None]
        gone = f"{secret}."
    else:
        gone = f"Now {secret}." if change == "redacted" else f"{secret}.py"
        agent.history = json.loads(json.dumps(agent.history).replace(gone, "[removed]"))
    assert gone not in agent.request()


def test_between_two_old_system_messages_only_the_smallest_step_stays():
    agent = Agent(limit=64_000)
    for number in range(300):
        if number % 5 == 0:
            agent.history.append({"role": "system", "content": "Keep the user informed."})
        if number % 5 == 2:
            agent.step("Bash", {"command": f"ls {number}"}, "a b")
        else:
            agent.step("Write", {"file_path": f"/srv/w{number}.py", "content": module(f"w{number}")}, "Done.")
        sent = agent.request()
    old = provider.calls_and_results(agent.sent)[0][1:40]

    assert sent.count("Keep the user informed") == 60 and not agent.result.stats.too_large
    assert sum("ls " in given for _, given in old) > 25


def test_a_summariser_gets_no_record_of_steps_that_were_taken_back():
    talk = of_size(120_000)
    talk.request(HOUR_MS)
    whole, talk.messages = talk.messages, talk.messages[:60]
    assert "n80.txt" not in str(talk.request(trigger=Trigger.SUMMARY).edits) and folds(talk)
    talk.messages = whole
    assert "n80.txt" in str(talk.request().edits)


@pytest.mark.parametrize("step", [1, 5], ids=["the call that carries the record", "a folded call"])
def test_restoring_one_call_of_a_fold_brings_back_that_one(step):
    talk = Talk()
    for number in range(120):
        talk.step(run(f"job {number}", filler(1000, f"w{number}")))
    before = {each.message for each in talk.request(HOUR_MS).edits if each.action is Action.DROP_MESSAGE}
    review.restore(talk.engine.ledger, talk.id_of(step), "test")
    after = {each.message for each in talk.request().edits if each.action is Action.DROP_MESSAGE}

    assert talk.sent(step).startswith(talk.messages[step].calls[0].result)
    assert after == before - {step} and "are folded" in talk.sent(1)


def test_cuts_for_room_are_made_in_memory_while_the_ledger_is_locked_and_stored_afterwards(monkeypatch):
    monkeypatch.setattr("jev_transform.library.messages.PATIENCE_MS", 10)
    agent, options = Agent(), {"model": "claude-sonnet-4-6", "recall": True, "session": "shop"}
    agent.compactor = Compactor(**options, settings={"JEV_CONTEXT_LIMIT": 24_000})
    agent.request()
    with closing(sqlite3.connect(ledger_path(), isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        for number in range(40):
            agent.read(f"m{number}")
        assert "are folded" in agent.request() and not agent.result.stats.too_large
    agent.request()
    assert not agent.was_cut and Compactor(**options).compact(agent.history).messages == agent.sent


def test_recall_says_so_when_the_store_cannot_be_read():
    compactor = Compactor(model="gpt-5.4", recall=True, session="shop")
    compactor.compact([{"role": "user", "content": "The zebra is in bay 4."}])
    compactor.compact([{"role": "user", "content": "A summary."}])
    name = compactor.recall("zebra").split("\n")[1][:8]
    compactor.close()
    ledger_path().write_bytes(b"junk" * 3000)
    assert compactor.recall("zebra") == compactor.recall(name) == UNREADABLE


def test_the_record_in_the_manual_is_what_a_deep_cut_of_the_demo_session_leaves():
    manual = (ROOT / "docs" / "how-it-decides.md").read_text(encoding="utf-8")
    lines = re.search(r"```text\n(.*?)```", manual, re.DOTALL)[1].splitlines()
    talk = Talk()
    talk.messages = read_session_file(DEMO)[1].stretches[-1]
    left = "\n".join(each.text or "" for each in talk.request(trigger=Trigger.DEEP).edits).splitlines()
    assert len(lines) > 5 and set(lines) - {"..."} <= set(left)


def test_a_stored_reason_is_a_code_and_a_sentence_of_an_earlier_release_is_shown_as_it_is():
    for reason in (reasons.Folded(), reasons.ChanceOfUse(0.25), reasons.JudgeScored(0.1, 0.2)):
        assert reason.code.startswith(type(reason).__name__) and reasons.worded(reason.code) == str(reason)
    assert reasons.worded("old steps, folded to make room") == "old steps, folded to make room"


def random_step(agent, rng, number):
    """Takes one step, and returns the texts that have to stay from now on."""
    said, thought = rng.choice(["", f"Step {number}."]), rng.choice([None, None, filler(rng.randrange(400))])
    size, name = rng.choice([3, 20, 60, 120]), f"m{rng.randrange(40)}"
    match rng.choices(["read", "write", "run", "turn", "rules", "refusal"], [30, 15, 15, 8, 1, 1])[0]:
        case "turn":
            agent.turn(f"Prompt {number}.", f"Answer {number}.")
            return [f"Prompt {number}.", f"Answer {number}."]
        case "rules":
            agent.step("Read", {"file_path": f"/srv/p{number}/AGENTS.md"}, f"Rule {number}. " * 30, said, thought)
            return [f"Rule {number}. " * 30]
        case "refusal":
            agent.step("Bash", {"command": f"rm f{number}"}, f"The user rejected it: no {number}.", said, thought)
            return [f"rm f{number}", f"no {number}."]
        case "write":
            agent.step("Write", {"file_path": f"/srv/{name}.py", "content": module(name, size)}, "Done.", said, thought)
        case "run":
            agent.step("Bash", {"command": f"./job {number}"}, filler(25 * size, f"log{number}"), said, thought)
        case _:
            agent.step("Read", {"file_path": f"/srv/{name}.py"}, module(f"{name}_{number}", size), said, thought)
    return []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_any_session_fits_holds_its_prefix_between_cuts_keeps_what_is_guarded_and_recalls_exactly(seed):
    rng = random.Random(seed)
    form, limit = FORMS[seed % 3], rng.choice([32_000, 48_000, 64_000])
    settings = rng.choice([{}, {"JEV_MODE": "room"}, {"JEV_BUDGET": 30_000}, {"JEV_STRENGTH": "strong"}])
    agent, stays = Agent(form, limit, model=rng.choice(provider.MODELS[form][:2]), **settings), []
    names = set()
    for number in range(200):
        stays += random_step(agent, rng, number)
        sent, stats = agent.request(), agent.result.stats
        assert stats.tokens_after < limit and not stats.too_large
        assert agent.was_cut == stats.report.startswith("cut")
        if agent.was_cut:
            assert all(text in sent for text in stays)
            results = "\n".join(agent.results())
            names.update(re.findall(r'(?:cut; jev_recall "|^- .* \()(\w{8})(?:" restores|\))', results, re.MULTILINE))

    originals = {text for _, text in provider.calls_and_results(agent.history)[1]}
    recalled = [agent.compactor.recall(name).rpartition("\n\nresult:\n")[2] for name in names]
    assert 3 <= agent.cuts <= 40 and recalled and originals.issuperset(recalled)
