"""Guesses from the words of an unknown tool's name whether its result has to stay. A wrong guess only costs room."""

import re
from functools import lru_cache

from jev_transform.transcript.messages import Kind

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MANAGES = re.compile(r"\b(?:create|add|update|set|put|delete|remove|cancel|close|list|search|find)\b")
_ID = re.compile(r"(?:\A|_|[a-z](?=[A-Z]))(?i:id|number|arn)\Z")
_PERSON = "(?:user|human|customer|operator)"
_BY_WORDS = {
    Kind.QUESTION: re.compile(
        rf"\b(?:ask|consult|prompt|question)(?: \w+)? {_PERSON}\b|\A(?:ask|human)\Z|\bexit plan mode\Z"
        rf"|\b{_PERSON} (?:input|answer|reply|approval|confirmation|assistance|review|in the loop)\b|\bhuman feedback\b"
        r"|\b(?:ask|request|wait)(?: for)? (?:questions?|input|approval|confirmation|feedback|user)\Z"
        r"|\bclarif|\belicit"
    ),
    Kind.SKILL: re.compile(
        r"\b(?:skills?|instructions|guidelines|playbook|runbook|microagent|policy|policies|rules)"
        r"(?: (?:view|read|file|content|text|doc|document|resource))?\Z"
    ),
    Kind.SUBAGENT: re.compile(
        r"\b(?:sub ?agents?|sub ?task|delegate|coworker|new task)\b|\A(?!get |describe |.*\buser agent).*\bagent\Z"
    ),
}
_LOADS_TOOLS = re.compile(r"\btools? (?:search|schemas?|definitions?)\b|\b(?:search|load|describe|discover) tools?\Z")
_ON_THE_WEB = re.compile(r"\bweb (?:search|fetch)\b")


def guessed_kind(tool: str, given: object) -> Kind:
    """Returns the kind that the name suggests. A policy that is fetched by its id is only a record."""
    kind = _by_words(tool)
    has_id = kind is Kind.SKILL and isinstance(given, dict) and any(_ID.search(str(name)) for name in given)
    return Kind.OTHER if has_id and re.search("polic|rules", tool.lower()) else kind


@lru_cache(maxsize=1024)
def _by_words(tool: str) -> Kind:
    words = " ".join(_WORD.findall(tool.rpartition("__")[2][-100:])).lower()
    if _LOADS_TOOLS.search(words):
        return Kind.SKILL
    if _ON_THE_WEB.search(words):
        return Kind.WEB
    if _MANAGES.search(words):
        return Kind.OTHER
    return next((kind for kind, pattern in _BY_WORDS.items() if pattern.search(words)), Kind.OTHER)
