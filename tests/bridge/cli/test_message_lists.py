import json

import pytest

from tests.jev_transform.library.chats import anthropic, openai, rereads, user


def chat(step):
    return [user(), *rereads(step), user()]


@pytest.fixture
def saved(tmp_path):
    def save(*values):
        (tmp_path / "chats.json").write_text("\n".join(map(json.dumps, values)))
        return str(tmp_path / "chats.json")

    return save


@pytest.mark.parametrize("step", [anthropic, openai])
def test_prune_reads_a_list_of_messages_and_writes_one(step, saved, said, tmp_path):
    report = json.loads(said("prune", saved(chat(step)), "--json", "--output", str(tmp_path / "out.json")))
    written = json.loads((tmp_path / "out.json").read_text())

    assert len(report["calls"]) == 12 and report["tokens_saved"] > report["tokens_after"]
    assert written[0] == user() and len(json.dumps(written)) < len(json.dumps(chat(step))) / 2


@pytest.mark.parametrize("one_a_line", [False, True])
def test_prune_cuts_every_conversation_in_a_list_of_lists(one_a_line, saved, said, tmp_path):
    chats = [chat(anthropic), [user()], chat(openai)]
    path = saved(*chats) if one_a_line else saved(chats)
    report = json.loads(said("prune", path, "--json", "--output", str(tmp_path / "out.json")))
    written = json.loads((tmp_path / "out.json").read_text())

    assert [each["tokens_saved"] > 0 for each in report["conversations"]] == [True, False, True]
    assert [new != old for new, old in zip(written, chats, strict=True)] == [True, False, True]
    assert "Conversation 3" in said("prune", path)


def test_replay_plays_every_conversation_and_counts_no_summary_between_them(saved, said):
    one = json.loads(said("replay", saved(chat(openai)), "--json"))
    two = json.loads(said("replay", saved([chat(openai), chat(openai)]), "--json"))

    assert two["requests"] == 2 * one["requests"] == 24
    assert "0 summaries averted" in two["verdict"][0]


def test_bad_message_is_named_with_its_conversation(saved, said):
    stray = {"role": "tool", "tool_call_id": "nobody", "content": "x"}

    assert "in conversation 2, messages[1]" in said("prune", saved([[user()], [user(), stray]]), status=1)
