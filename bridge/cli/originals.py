"""The `search` command, and `show --original`. Both read the host's own record, or else what we have stored."""

import argparse
from collections.abc import Iterator
from contextlib import closing, suppress

from bridge.cli import sources
from bridge.cli.terminal import complain, open_reports, say, say_text, show_json
from bridge.hosts import NAMES, host_named
from jev_transform.config.environment import load_settings
from jev_transform.errors import InputError
from jev_transform.privacy.masking import masked
from jev_transform.service.activity import SessionActivity
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Session
from jev_transform.store import review
from jev_transform.store.ledger import Ledger, ledger_path
from jev_transform.store.memory import Memory
from jev_transform.store.recall import LINES_A_HIT, MOST_HITS, best_lines, original_with
from jev_transform.store.words import words_asked
from jev_transform.transcript.markers import ID_LENGTH
from jev_transform.transcript.messages import Message

NEWEST = 5
"""Unless a session is named, so many of the newest are looked through."""


def configure_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="+", metavar="WORDS")
    parser.add_argument("--session", help=f"the session to search; by default, the newest {NEWEST}")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def search_command(arguments: argparse.Namespace) -> int:
    """Search a session's results, inputs and words, also those that were cut, folded or summarised."""
    words, secrets = words_asked(" ".join(arguments.words)), load_settings()[0].secrets
    with closing(Ledger(ledger_path())) as ledger:
        hits = [
            (each.id, hit)
            for each in _sessions(arguments.session, ledger)
            for hit in Memory().search(words, Session(each.id, Abilities()), ledger, _record_of(each), MOST_HITS)
        ]
    best = [(name, hit.original) for name, hit in hits if hit.tier == min(each.tier for _, each in hits)]
    found = [
        (name, each.id, masked(each.title, secrets), [masked(line, secrets) for _, line in lines[:LINES_A_HIT]])
        for name, each in best
        for lines in [best_lines(words, each)]
    ]
    if arguments.json:
        show_json([dict(zip(("session", "id", "title", "lines"), each, strict=True)) for each in found])
        return 0
    for name, text_id, title, lines in found:
        say(f"{text_id}  {title}  (session {name})", *(f"    {line}" for line in lines))
    say("`jev-compaction show --original ID` prints one in full." if found else "Nothing has those words.")
    return 0


def show_original(name: str, session: str | None, *, as_json: bool) -> None:
    """Prints a text as it was, by the id in a marker, a record or a search."""
    with closing(Ledger(ledger_path())) as ledger:
        with suppress(InputError):  # It may be the id of something that was never cut.
            session, (cut, *_) = review.find_cut(ledger, name, session, any_copy=True)
            name = name if len(name) == ID_LENGTH else cut.id
        for each in _sessions(session or ledger.session_that_archived(name), ledger):
            own = Session(each.id, Abilities())
            own.records = ledger.records(each.id)
            if original := original_with(name.lower(), own, Memory(), ledger, _record_of(each))[0]:
                if as_json:
                    show_json({"session": each.id, "id": name, "input": original.input, "text": original.text})
                else:
                    say_text(original.with_input)
                return
    raise InputError(f"The original of {name} is neither in the host's record nor stored. Try --session SESSION.")


def _sessions(name: str | None, ledger: Ledger) -> list[SessionActivity]:
    """Returns the named session or the newest. One that Claude Code has only summarised has texts but no figures."""
    with open_reports() as reports:
        if name:
            return [reports.session(reports.full_id(name))]
        found = {own: SessionActivity(own, seen=seen) for own, seen in ledger.sessions_with_archive()}
        found |= {each.id: each for each in reports.sessions()}
    return sorted(found.values(), key=lambda each: -each.seen)[:NEWEST]


def _record_of(session: SessionActivity) -> list[Message]:
    """Returns all that the host has saved of a session."""
    try:
        return [message for stretch in _stretches(session) for message in stretch]
    except InputError as error:
        complain(f"Only what we have stored of {session.id} is searched. {error}")
        return []


def _stretches(session: SessionActivity) -> Iterator[list[Message]]:
    if session.host.startswith("opencode"):
        yield from sources.load(session.id)[1].stretches
    elif session.host in NAMES:
        for path in (each for each in host_named(session.host).session_files() if session.id in str(each)):
            yield from sources.load(str(path))[1].stretches
