"""Recognises a tool's result that may hold something that the user said."""

import re

from jev_transform.conversation.transcript import Call, Kind, Status

LONGEST_REFUSAL = 6000

_USERS_WORDS = re.compile(
    r"\b(?:[Uu]ser (?:\w{1,12} )?(?:rejected|refused|declined|denied|said|says|replied|answered|provided|feedback)"
    r"|[Uu]ser (?:doesn't|does not|did not) want|[Uu]ser sent (?:a new|the following) message"
    r"|(?:[Rr]ejected|[Rr]efused|[Dd]eclined|[Dd]enied|[Bb]locked|[Ii]nterrupted) by (?:the )?user)\b"
)


def has_users_words(call: Call) -> bool:
    """Hosts put the user's reasons for refusing a call into its result, and a prompt typed in mid-turn after one.

    Some pass the reasons on with no words of their own, so the answer to an edit that failed counts as well.
    """
    text = call.result
    if call.status is Status.FAILED and call.kind is Kind.EDIT and len(text) < LONGEST_REFUSAL:
        return True
    reminder = text.rpartition("<system-reminder>")[2][:300] if text.rstrip().endswith("</system-reminder>") else ""
    opening = text[:300] if call.status is Status.FAILED else text[:120].partition("\n")[0]
    edges = f"{opening}\n{reminder}"
    return "user" in edges.lower() and _USERS_WORDS.search(edges) is not None
