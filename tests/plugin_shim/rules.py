"""What is always true of a request, whatever has gone wrong."""

import re

from jev_transform.transcript.markers import RECORD

PINNED = 6
MARKER = re.compile(
    r"\[jev: this call ran; (?P<missing>\d+ chars|\d+ attached).* cut; jev_recall \"(?P<id>\w{8})\" .*\]\Z"
)
SCAFFOLDING = ("step-start", "step-finish", "tool")


class Rules:
    """Follows one session."""

    def __init__(self, shaping):
        self._shaping = shaping
        self._history, self._sent, self._rows = [], [], set()
        self.restored = set()

    def check(self, history, sent, rows, summary=False):
        self._check_messages(history, sent, pinned=0 if summary else PINNED)
        only_appended = history[: len(self._history)] == self._history
        if not only_appended or summary:
            self._rows = None
        elif sent[: len(self._sent)] != self._sent:
            assert rows != self._rows, "the prefix changed, and there was no commit"
            _check_that_no_cut_was_lost(self._sent, sent, self._history, self.restored)
            self._rows = rows
        self._history, self._sent = list(history), sent

    def _check_messages(self, history, sent, pinned):
        by_id = {message["info"]["id"]: message for message in sent}
        assert [message["info"] for message in sent] == [m["info"] for m in history if m["info"]["id"] in by_id]
        _check_that_reasoning_goes_only_after_a_cut(history, sent)
        for at, message in enumerate(history):
            is_pinned = at == 0 or at >= len(history) - pinned
            outgoing = by_id.get(message["info"]["id"])
            if outgoing is None:
                rest = [part for part in message["parts"] if not _is_bound(part)]
                assert not is_pinned or (rest != message["parts"] and not results([message]))
                assert all(part["type"] in SCAFFOLDING and not _in_flight(part) for part in rest)
            elif outgoing != message:
                assert any(part["type"] not in SCAFFOLDING[:2] for part in outgoing["parts"]), "an empty message"
                self._check_parts(message["parts"], outgoing["parts"], is_pinned)

    def _check_parts(self, parts, outgoing, is_pinned):
        by_id = {part["id"]: part for part in outgoing}
        assert [part["id"] for part in outgoing] == [part["id"] for part in parts if part["id"] in by_id]
        for part in parts:
            edited = by_id.get(part["id"])
            if edited != part and (edited or not _is_bound(part)):
                assert part["type"] == "tool" and not _in_flight(part)
                assert not is_pinned or (self._shaping and edited and part["tool"] == "bash")
                if edited:
                    _check_edit(part, edited)


def result_of(part):
    return part["state"].get("output", part["state"].get("error"))


def results(messages):
    """By the id of their part."""
    return {part["id"]: result_of(part) for message in messages for part in message["parts"] if part["type"] == "tool"}


def _is_bound(part):
    """Signed reasoning is taken to be bound to the history before it, so a cut there leaves it out."""
    return part["type"] == "reasoning" and bool(part.get("metadata"))


def _check_that_reasoning_goes_only_after_a_cut(history, sent):
    by_id = {part["id"]: part for message in sent for part in message["parts"]}
    changed = (part for message in history for part in message["parts"] if by_id.get(part["id"]) != part)
    first = next((part for part in changed if part["type"] not in SCAFFOLDING[:2]), None)
    assert not first or not _is_bound(first), "reasoning was left out with no cut before it"


def _in_flight(part):
    return part["type"] == "tool" and part["state"]["status"] in ("pending", "running")


def _check_edit(part, edited):
    def rest(each):
        return {
            **each,
            "state": {k: v for k, v in each["state"].items() if k not in ("output", "error", "attachments")},
        }

    text = result_of(edited)
    assert rest(edited) == rest(part) and "attachments" not in edited["state"]
    own, is_fold, record = text.partition(RECORD)
    assert len(own) < len(result_of(part)) or part["state"].get("attachments") or is_fold
    assert "jev_recall" in record if is_fold else MARKER.search(text) and text.count("[jev:") == 1
    assert not re.search("[\ud800-\udfff]", text), "half a surrogate pair"


def _check_that_no_cut_was_lost(before, after, history, restored):
    earlier, later, whole = results(before), results(after), results(history)
    for name in whole.keys() & later.keys():
        if name in restored and later[name] == whole[name]:
            continue
        assert name in earlier, "a removed call came back"
        assert later[name] == earlier[name] or earlier[name] == whole[name] or len(later[name]) < len(earlier[name])
