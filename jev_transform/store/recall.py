"""Answers the model's `jev_recall`, from the asking session alone. The worker and the library both use it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from jev_transform.conversation.history import digest_in, digest_of, title_of
from jev_transform.conversation.markers import parse_id, recall_id_in
from jev_transform.conversation.transcript import Message, well_formed
from jev_transform.errors import LedgerError
from jev_transform.store.ledger import Ledger, Original
from jev_transform.store.recall_text import PageSize, gone, page_of, search


class Recalled(NamedTuple):
    text: str
    message: int | None = None
    call: int | None = None
    """Where the call stands in the messages, so that the caller can add its attachments."""


def recall(query: str, session: str, messages: Sequence[Message], ledger: Ledger, page: PageSize | None) -> Recalled:
    """`messages` is the history as the host stores it. With no `page`, a result comes back in one piece."""
    calls = {(at, place): call for at, message in enumerate(messages) for place, call in enumerate(message.calls)}
    digests = {place: digest_of(call) for place, call in calls.items()}
    originals = {
        digests[at]: Original(digests[at], title_of(call), well_formed(call.result)) for at, call in calls.items()
    }
    marked = {name for call in calls.values() if (name := recall_id_in(call.result))}
    cut = set(originals)
    # Without the ledger, an id can still be served from the host's history, and a search covers all of it.
    with suppress(LedgerError):
        archived = {original.digest: original for original in ledger.originals(session, marked)}
        cut = set(map(digest_in, ledger.cuts(session)))
        cut |= {digest for digest in [*archived, *originals] if digest.startswith(tuple(marked))}
        originals = archived | originals

    searchable = [original for digest, original in originals.items() if digest in cut]
    wanted = parse_id(query)
    if not wanted:
        return Recalled(search(query, searchable))
    name, number = wanted
    digest = next((digest for digest in originals if digest.startswith(name)), None)
    if not digest:
        # A short commit hash, or a date, looks just like an id.
        is_word = name not in marked and any(name in original.text for original in searchable)
        return Recalled(search(name, searchable) if is_word else gone(name))
    text = page_of(originals[digest], number, page) if page else originals[digest].text
    return Recalled(text, *next((at for at in calls if digests[at] == digest and number == 1), (None, None)))
