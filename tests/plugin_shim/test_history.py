import copy

import pytest

from tests.plugin_shim.messages import (
    chat,
    command,
    conversation,
    cut_ids,
    forked,
    output,
    part,
    prompt,
    reply,
    texts,
    tool,
)


@pytest.fixture
def cut_once(host, jev):
    """A history and its first request. From then on Jev keeps everything, so a cut can only be the ledger's."""
    history = conversation()
    sent = host.request(history)
    assert len(cut_ids(sent)) == 8
    jev.score = lambda _: (1, 1)
    return history, sent


def test_cuts_that_an_undo_pins_again_are_lifted_and_do_not_come_back_as_they_age(host, cut_once):
    history, sent = cut_once
    undone = history[:9]
    assert host.request(undone) == sent[:3] + undone[3:]
    undone += chat(10)
    host.restart()
    assert host.request(undone) == sent[:3] + undone[3:]


def test_an_undo_while_the_worker_is_down_still_leaves_the_pinned_messages_whole(start):
    host, history = start(faulty=True), conversation()
    sent = host.request(history)
    host.arm("dies after a commit")
    assert host.request(history[:9]) == sent[:3] + history[3:9]


def test_a_restart_and_a_fork_send_the_same_bytes(host, cut_once):
    history, sent = cut_once
    host.restart()
    assert host.request(history) == sent
    assert texts(host.request(forked(history), "fork")) == texts(sent)
    host.call("delete", session="one")
    host.restart()
    assert texts(host.request(forked(history), "fork")) == texts(sent)


def test_an_undo_in_a_fork_leaves_its_parent_alone(host, cut_once):
    history, sent = cut_once
    host.request(forked(history[:5]), "fork")
    host.restart()
    assert host.request(history) == sent


def test_cuts_follow_their_calls_when_a_summary_reorders_the_history(host, cut_once):
    history, sent = cut_once
    assert host.request(history[:5], summary=True) == sent[:5]
    summary = [prompt("What did we do so far?"), *chat(1)]
    assert host.request(summary + history[5:]) == summary + sent[5:]


def test_a_plugin_before_ours_may_add_messages_and_change_results(host, cut_once):
    history, sent = cut_once
    changed, note = copy.deepcopy(history), prompt("A note from another plugin.")
    changed[2]["parts"][1]["state"]["output"] = output("redacted")
    assert host.request([changed[0], note, *changed[1:]]) == [sent[0], note, sent[1], changed[2], *sent[3:]]
    assert host.request(history) == sent


def test_what_a_plugin_after_ours_changes_in_place_never_costs_a_cut(host, cut_once):
    history, sent = cut_once
    assert [host.request(history, spoil=spoil) for spoil in (True, True, False)] == [sent] * 3


def test_unknown_parts_and_fields_pass_through_and_keep_their_message(host, jev):
    jev.score = lambda _: (0, 0)
    novel = part("hologram", text={"depth": 3}, filename=["a", "b"], ignored="partly", state=7, tool={})
    strange = reply(novel, tool("bash", {"command": "./strange"}, output("strange")))
    strange["info"]["mood"], strange["novelty"] = "calm", [1]
    queued = command("queued", status="queued")
    sent = host.request(conversation(strange, queued))
    assert sent[1:3] == [{**strange, "parts": [strange["parts"][0], novel, strange["parts"][3]]}, queued]
    assert host.warnings == []


def test_an_input_nested_too_deeply_is_refused_once_and_the_cuts_so_far_stay(host, cut_once):
    history, sent = cut_once
    nested = {}
    for _ in range(150):
        nested = {"inner": nested}
    history += [reply(tool("custom", nested, "done"))]
    assert [host.request(history)[:-1] for _ in range(2)] == [sent, sent]
    [warning] = host.warnings
    assert "nested more than 100 levels deep" in warning
