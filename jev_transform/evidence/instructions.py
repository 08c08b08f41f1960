"""Finds what the model has been told: the documents that it is to follow, and the user's words inside a result."""

import re
import unicodedata
from collections import defaultdict
from typing import NamedTuple

from jev_transform.evidence.files import DOCUMENTS, File
from jev_transform.transcript.messages import Call, Kind, Status

LONGEST_PATH = 160
MOST_MENTIONS = 500

_DATA = (".yaml", ".yml", ".json", ".toml")
_EXTENSION = re.compile(rf"(?:{'|'.join(map(re.escape, DOCUMENTS + _DATA))})(?![a-z0-9_])")
_ORDER = re.compile(r"\b(?:follow|obey|adhere|comply|must|always|according to|read)\b|(?:^|\s)@")
_INSIDE_A_NAME = re.compile(r"[a-z0-9_-]")


class Mention(NamedTuple):
    before: str
    """The line up to the end of the file's name. Chinese or Thai has no spaces to show where the name begins."""
    among: int
    """How many documents the same text names. It is 1 where the line says outright to follow this one."""


class Mentions:
    def __init__(self) -> None:
        self._by_ending: dict[str, dict[Mention, None]] = defaultdict(dict)

    def note(self, text: str, *, orders_count: bool = False) -> None:
        """Notes the documents that a text names. With `orders_count`, a line that says to follow one singles it out."""
        text = _folded(text)
        lines = [text[max(0, end - LONGEST_PATH) : end].rpartition("\n")[2] for end in _ends_of_names(text)]
        among = len({line.rpartition(" ")[2] for line in lines if line.endswith(DOCUMENTS)})
        for line in lines:
            if orders_count and (order := _ORDER.search(line)) and (line.endswith(DOCUMENTS) or order[0] == "follow"):
                self._by_ending[line[-4:]][Mention(line, 1)] = None
            elif line.endswith(DOCUMENTS):
                self._by_ending[line[-4:]][Mention(line, among)] = None

    def fewest_named_with(self, file: File) -> int | None:
        """Returns the fewest documents that a text names along with this file, or None if none names it."""
        name = _folded(file.name)
        if not (mentions := self._by_ending.get(name[-4:])):
            return None
        return min((each.among for each in mentions if _ends_with_name(each.before, name)), default=None)


def _ends_of_names(text: str) -> list[int]:
    return [match.end() for match in _EXTENSION.finditer(text)][:MOST_MENTIONS]


def _ends_with_name(line: str, name: str) -> bool:
    return line.endswith(name) and not _INSIDE_A_NAME.fullmatch(line[-len(name) - 1 : -len(name)])


def _folded(text: str) -> str:
    """macOS stores an accent apart from its letter, where a keyboard gives the two as one."""
    return unicodedata.normalize("NFC", text).lower()


LONGEST_REFUSAL = 6000

_USERS_WORDS = re.compile(
    r"\b(?:[Uu]ser (?:\w{1,12} )?(?:rejected|refused|declined|denied|said|says|replied|answered|provided|feedback)"
    r"|[Uu]ser (?:doesn't|does not|did not) want|[Uu]ser sent (?:a new|the following) message"
    r"|(?:[Rr]ejected|[Rr]efused|[Dd]eclined|[Dd]enied|[Bb]locked|[Ii]nterrupted) by (?:the )?user)\b"
)
_TOOLS_COMPLAINT = re.compile(
    r"(?:Error: )?(?:<tool_use_error>|Could not find|Found (?:multiple|\d+) |No changes |You must read"
    r"|apply_patch verification|Script failed|jev-compaction refused)"
)


def has_users_words(call: Call) -> bool:
    """Tells whether a result may hold something that the user said.

    Hosts put the user's reasons for refusing a call into its result, and a prompt typed in mid-turn after one.

    Some pass the reasons on with no words of their own, so the answer to an edit that failed counts as well, unless
    it is one of the complaints that editing tools make.
    """
    text = call.result
    is_failed_edit = call.status is Status.FAILED and call.kind is Kind.EDIT
    if is_failed_edit and len(text) < LONGEST_REFUSAL and not _TOOLS_COMPLAINT.match(text):
        return True
    reminder = text.rpartition("<system-reminder>")[2][:300] if text.rstrip().endswith("</system-reminder>") else ""
    # Some hosts repeat the command, however long, before they say that it was refused.
    is_refusal = call.status is Status.FAILED or text.startswith(f"{call.tool} failed")
    opening = text[: 300 + 2 * len(call.command)] if is_refusal else text[:120].partition("\n")[0]
    edges = f"{opening}\n{reminder}"
    return "user" in edges.lower() and _USERS_WORDS.search(edges) is not None
