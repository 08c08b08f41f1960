"""Answers the model's `jev_recall`, from the asking session alone. The worker and the library both use it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from jev_transform.conversation.history import digest_in, digest_of, reasoning_digest, title_of
from jev_transform.conversation.markers import parse_id, recall_id_in
from jev_transform.conversation.transcript import Call, Kind, Message, strings_in, well_formed
from jev_transform.errors import LedgerError
from jev_transform.sessions.cuts import Action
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
        actions = {digest_in(key): record.action for key, record in ledger.cuts(session).items()}
        originals |= _last_resorts(messages, {digests[at]: call for at, call in calls.items()}, actions)
        cut = set(actions)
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


def _last_resorts(
    messages: Sequence[Message], calls: dict[str, Call], actions: dict[str, Action]
) -> dict[str, Original]:
    """Reasoning that was left out, and edits that were removed with the text that they wrote."""
    found = [
        Original(digest, title_of(call), well_formed(_with_input(call)))
        for digest, call in calls.items()
        if actions.get(digest) is Action.REMOVE and call.kind in (Kind.EDIT, Kind.TODO)
    ]
    for message in messages if Action.DROP_REASONING in actions.values() else ():
        if any(message.reasoning) and (digest := reasoning_digest(message)) in actions:
            found.append(Original(digest, "your earlier reasoning", well_formed("\n".join(message.reasoning))))
    return {original.digest: original for original in found}


def _with_input(call: Call) -> str:
    arguments = (
        f"{name}:\n" + "\n".join(list(strings_in(value)) or [str(value)]) for name, value in call.input.items()
    )
    return "\n\n".join([*arguments, f"result:\n{call.result}"])
