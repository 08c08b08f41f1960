"""The `search` command, and `show --original`. Both read the host's own record, and what we have stored."""

import argparse
from collections import defaultdict
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bridge.cli import sources
from bridge.cli.parallel import in_parallel
from bridge.cli.terminal import complain, open_reports, say, say_text, show_json
from bridge.hosts import NAMES, host_named
from bridge.hosts.records import files_of, messages_in
from bridge.reports.wording import counted, heading
from jev_transform.config.environment import load_settings
from jev_transform.errors import InputError
from jev_transform.privacy.masking import masked
from jev_transform.service.activity import SessionActivity
from jev_transform.store import review
from jev_transform.store.archive import Original
from jev_transform.store.ledger import Ledger, ledger_path
from jev_transform.store.memory import originals_in, text_with
from jev_transform.store.recall import best_lines
from jev_transform.store.words import folded, words_asked
from jev_transform.transcript.markers import ID_LENGTH
from jev_transform.transcript.messages import Message

HITS_A_SESSION = 10
LINES_A_HIT = 3
PATIENCE_MS = 5000
NO_RECORD = "its client keeps no record that we can read"
_Saved = tuple[SessionActivity, list[Path]]
"""A session, with the files in which its host has saved it."""


class _Hit(NamedTuple):
    session: str
    id: str
    title: str
    lines: list[str]


def configure_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="+", metavar="WORDS", help="a text is found if it has all of these")
    parser.add_argument("--session", help="search only this session")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def search_command(arguments: argparse.Namespace) -> int:
    """Find something in any session, even if it was cut or summarised."""
    if not (words := words_asked(" ".join(arguments.words))):
        raise InputError("Give at least one word or number to search for.")
    sessions, partly = _sessions(arguments.session), defaultdict(list)
    results = in_parallel(partial(_search, words, load_settings()[0].secrets), sessions, "Searching")
    for (session, _), (hits, gap) in zip(sessions, results, strict=True):
        partly[gap].append(session.id)
        if hits and not arguments.json:
            say(f"{heading(session)}, session {session.id}")
            for hit in hits[-HITS_A_SESSION:]:
                say(f"  {hit.id}  {hit.title}", *(f"      {line}" for line in hit.lines))
            say(
                *[f"  {len(hits) - HITS_A_SESSION:,} older texts match too. Add a word."] * (len(hits) > HITS_A_SESSION)
            )
    found = [hit._asdict() for hits, _ in results for hit in hits]
    if arguments.json:
        show_json(found)
    elif found:
        say("`jev-compaction show --original ID` prints one in full.")
    else:
        say(f"Those words are not in what we could search of {counted(len(sessions), 'session')}.")
    for gap, names in partly.items():
        if gap:
            which = names[0] + (f" and {len(names) - 1:,} more" if names[1:] else "")
            complain(f"We could search only what we have stored of {which}, because {gap}.")
    return 0


def show_original(name: str, session: str | None, *, as_json: bool) -> None:
    """Prints a text as it was, by the id in a marker, a fold or a search."""
    name, gaps = name.strip().lower(), set()
    with closing(Ledger(ledger_path(), patience_ms=PATIENCE_MS)) as ledger:
        with suppress(InputError):  # It may be the id of something that was never cut.
            session, (cut, *_) = review.find_cut(ledger, name, session, any_copy=True)
            name = name if len(name) == ID_LENGTH else cut.id
        if len(name) != ID_LENGTH:
            raise InputError(f"No cut's id starts with {name[:40]!r}. Give all {ID_LENGTH} characters of the id.")
        for each, paths in _sessions(session or ledger.session_that_archived(name)):
            folds = (Original(name, "", cut.steps) for cut in ledger.records(each.id).values() if cut.id == name)
            original = next((own for own in (*folds, *ledger.originals(each.id, [name])) if own.text), None)
            if not original:
                record, gap = _record_of(each, paths)
                original = found[0] if (found := text_with(name, record)) else None
                gaps.add(gap)
            if original and as_json:
                return show_json({"session": each.id, "id": name, "input": original.input, "text": original.text})
            if original:
                return say_text(original.with_input)
    because = "".join(f" One session could not be searched, because {gap}." for gap in sorted(gaps - {""})[:1])
    raise InputError(f"The original of {name} is neither stored nor in a host's record.{because}")


def _sessions(name: str | None) -> list[_Saved]:
    with open_reports() as reports:
        sessions = [reports.session(reports.full_id(name))] if name else reports.sessions(with_empty=True)
    saved = [path for host in NAMES for path in host_named(host).session_files()]
    return [(each, files_of(each.id, saved)) for each in sessions]


def _search(words: list[str], secrets: tuple[str, ...], saved: _Saved) -> tuple[list[_Hit], str]:
    """Returns the texts that have every word, the oldest first, and why the host's record could not be read."""
    session, (record, gap) = saved[0], _record_of(*saved)
    with closing(Ledger(ledger_path(), patience_ms=PATIENCE_MS)) as ledger:
        cuts = ledger.records(session.id).values() if gap else ()
        stored = [*(Original(cut.id, cut.title, cut.steps or cut.text) for cut in cuts), *ledger.archived(session.id)]
    hits = []
    for each in {each.id: each for each in (*stored, *originals_in(record))}.values():
        if all(map(folded(f"{each.title}\n{each.input}\n{each.text}").__contains__, words)):
            lines = [masked(line, secrets) for _, line in best_lines(" ".join(words), each)[:LINES_A_HIT]]
            hits.append(_Hit(session.id, each.id, masked(each.title, secrets), lines))
    return hits, gap


def _record_of(session: SessionActivity, paths: list[Path]) -> tuple[list[Message], str]:
    """Returns all that the host has saved of a session, or else why we do not have that."""
    try:
        if session.host.startswith("opencode"):
            return [message for stretch in sources.load(session.id)[1].stretches for message in stretch], ""
        return messages_in(paths), "" if paths else NO_RECORD
    except InputError as error:
        return [], f"of this: {error}".removesuffix(".")
