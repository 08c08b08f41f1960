"""What the local judge keeps that no guard protects."""

import pytest

from jev_transform.policy import reasons
from jev_transform.transcript.messages import Message
from tests.jev_transform.builders import Talk, edit, filler, read, run, source


def largest_kept(make_talk):
    """The size up to which the first read stays whole."""
    for tokens in range(300, 40_000, 300):
        talk = make_talk(tokens)
        talk.force()
        if not talk.is_whole(1):
            return tokens
    return 40_000


def after(*calls, idle=30, **options):
    talk = Talk(compaction_threshold=0, **options)
    for call in calls:
        talk.step(call)
    talk.idle(idle)
    talk.user()
    return talk


def part(tokens):
    return read("/repo/app.py", filler(tokens), offset=50, limit=tokens // 10)


def test_the_hosts_own_notes_and_a_prompt_in_several_messages_are_not_more_turns():
    talk = after(read("a.py"))
    talk.user("And the tests.")
    talk.idle(1)
    talk.messages.append(Message(role="user", texts=("A task has ended.",), from_host=True, time=10**6))
    talk.request()
    assert talk.session.history.turn == 2


def test_a_read_that_goes_between_turns_stays_in_mid_turn():
    def talk_with(ending):
        talk = after(read("/repo/app.py", filler(3000)), run("make", filler(40_000)), edit("/elsewhere/b.py"))
        talk.idle(30)
        ending(talk)
        assert isinstance(talk.request().reason, reasons.ItPays)
        return talk

    assert talk_with(lambda talk: None).is_whole(1) and not talk_with(Talk.user).is_whole(1)


def test_a_small_whole_file_stays_where_a_part_of_the_same_size_goes():
    assert largest_kept(lambda n: after(read("/repo/app.py", filler(n)))) > largest_kept(lambda n: after(part(n)))


def test_a_file_that_was_edited_by_this_read_stays_longer():
    def editing(path):
        return lambda tokens: after(read("/repo/app.py", source(functions=tokens // 22)), edit(path))

    assert largest_kept(editing("/repo/app.py")) > largest_kept(editing("/repo/other.py"))


def test_a_command_that_shows_several_files_stays_longer():
    def showing(names):
        return lambda tokens: after(run(f"cat {names}", filler(tokens)))

    assert largest_kept(showing("a.py b.py c.py d.py")) > largest_kept(showing("a.py"))


@pytest.mark.parametrize(("weaker", "stronger"), [("gentle", "normal"), ("normal", "strong")])
def test_a_stronger_setting_cuts_smaller_reads(weaker, stronger):
    def at(strength):
        return lambda tokens: after(read("/repo/app.py", source(functions=tokens // 22)), strength=strength)

    assert largest_kept(at(weaker)) > largest_kept(at(stronger))
