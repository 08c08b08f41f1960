"""`status` counts the summaries that were averted, and the saving counts what they would have cost."""

import pytest
from msgspec.structs import replace

from bridge.cli.parser import dispatch
from bridge.reports import slash
from jev_transform.config.settings import Settings
from jev_transform.provider.model import Model
from jev_transform.request import Request, Trigger
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.process import service
from jev_transform.service.sessions import OpenSession
from jev_transform.sessions.cuts import Abilities
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import Kind, Status
from tests.jev_transform.builders import CLAUDE, STEP_MS, Talk, filler, run


def opened_in(host):
    front_end = FrontEnd(service(500), host, Settings(), lambda *_: None)
    return OpenSession(front_end, "chat", Abilities(), None)


def prune(opened, talk, **fields):
    opened.follow(talk.messages)
    return opened.prune(Request(now=talk.messages[-1].time + STEP_MS, **fields))


def figures(opened):
    return opened.front_end.service.activity.session("chat"), slash.answer("status", "chat", opened.front_end)


def test_a_small_window_shows_the_summaries_averted_and_what_they_would_have_cost():
    opened, talk, without_summaries = opened_in("pi"), Talk(), 0
    for number in range(40):
        talk.step(run(f"job {number}", filler(2500)))
        without_summaries += prune(opened, talk, model=replace(CLAUDE, context_limit=24_000)).saving
    session, text = figures(opened)

    assert 5 <= session.summaries_averted <= 7 and f"{session.summaries_averted} summaries averted" in text
    assert session.saved_tokens > without_summaries + 5 * 12_000 and "%" not in text

    talk.messages[1:] = []
    prune(opened, talk, model=replace(CLAUDE, context_limit=24_000))
    assert figures(opened)[0].summaries_averted == session.summaries_averted - 1


def test_claude_code_says_when_it_acts_and_then_what_its_cut_replaced():
    opened, talk = opened_in("claude-code"), Talk()
    assert "acts only at a compaction" in figures(opened)[1] and "no request" not in figures(opened)[1]

    for number in range(24):
        talk.step(run(f"job {number}", filler(3000)))
    outcome = prune(opened, talk, model=CLAUDE, trigger=Trigger.FULL)
    session, text = figures(opened)

    assert "1 summary averted" in text and "against the summaries that these cuts replaced" in text
    assert session.saved_tokens == pytest.approx(outcome.saving + outcome.summary_cost, abs=1)
    assert session.saved_tokens > 0


def test_a_local_model_is_reported_in_tokens_read_again_and_not_in_dollars(capsys):
    model = Model(id="qwen3:8b", context_limit=24_000)
    opened, talk = opened_in("pi"), Talk(model=model)
    for number in range(40):
        talk.step(run(f"job {number}", filler(2500)))
        prune(opened, talk, model=model)
    session, text = figures(opened)
    dispatch(["status"])

    assert session.read_again > 0 and f"Read again after cuts: {session.read_again:,} tokens" in text
    assert "summaries averted" in text and "saving" not in (text + capsys.readouterr().out).lower()


@pytest.mark.parametrize(
    ("name", "kind", "field"),
    [("send_mail", Kind.OTHER, "body"), ("write", Kind.EDIT, "content"), ("edit", Kind.EDIT, "newString")],
)
def test_a_refusal_shows_in_the_log_in_status_and_in_the_panel(name, kind, field, capsys):
    opened, talk = opened_in("pi"), Talk()
    opened.front_end.keeps_records = True
    for number in range(24):
        talk.step(run(f"job {number}", filler(3000)))
    stand_in = prune(opened, talk, model=CLAUDE, trigger=Trigger.FORCED).edits[0].text
    assert opened.refusal(make_call(name, kind, {"filePath": "notes.txt", field: stand_in}, Status.RUNNING))

    for command, words in (
        (["log"], f"Refused {name}"),
        (["status"], "1 write refused"),
        (["status", "chat"], "refused 1 call"),
        (["panel", "chat"], "1 write refused"),
    ):
        assert dispatch(command) == 0 and words in capsys.readouterr().out
