"""Finds the original that a `recall` frame asks for, in the asking session alone."""

from collections.abc import Sequence
from contextlib import suppress

from bridge.frames import Text
from bridge.hosts import Host
from jev_transform import recall
from jev_transform.errors import LedgerError
from jev_transform.history import digest_in, digest_of, title_of
from jev_transform.ledger import Ledger, Original
from jev_transform.markers import recall_id_in
from jev_transform.transcript import Message


def answer(query: str, session: str, messages: Sequence[Message], host: Host, ledger: Ledger) -> Text:
    calls = {(at, place): call for at, message in enumerate(messages) for place, call in enumerate(message.calls)}
    digests = {place: digest_of(call) for place, call in calls.items()}
    originals = {digests[at]: Original(digests[at], title_of(call), call.result) for at, call in calls.items()}
    marked = {name for call in calls.values() if (name := recall_id_in(call.result))}
    cut = set(originals)
    # Without the ledger, an id can still be served from the host's history, and a search covers all of it.
    with suppress(LedgerError):
        archived = {original.digest: original for original in ledger.originals(session, marked)}
        cut = set(map(digest_in, ledger.cuts(session)))
        cut |= {digest for digest in [*archived, *originals] if digest.startswith(tuple(marked))}
        originals = archived | originals

    searchable = [original for digest, original in originals.items() if digest in cut]
    wanted = recall.parse_id(query)
    if not wanted:
        return Text(recall.search(query, searchable))
    name, page = wanted
    digest = next((digest for digest in originals if digest.startswith(name)), None)
    if not digest:
        # A short commit hash, or a date, looks just like an id.
        is_word = name not in marked and any(name in original.text for original in searchable)
        return Text(recall.search(name, searchable) if is_word else recall.gone(name))
    message, call = next((at for at in calls if digests[at] == digest and page == 1), (None, None))
    return Text(recall.page_of(originals[digest], page, host.page_bytes, host.page_lines), message, call)
