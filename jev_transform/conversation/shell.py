"""Recognises shell commands that show files, so that `cat` counts as a read."""

import re
from typing import NamedTuple

from jev_transform.conversation.transcript import WHOLE_FILE

LONGEST_COMMAND = 2000
WHOLE_VIEWERS = frozenset({"cat", "nl", "bat", "get-content", "gc"})
VIEWERS = WHOLE_VIEWERS | {"head", "tail", "sed"}
HARMLESS = frozenset({"cd", "echo", "printf", "select-object"})
UNKNOWN_SPAN = (0, 0)

_WORD = re.compile(r"""'[^']*'|"[^"]*"|&&|\|\||[|;\n]|[^\s|;]+""")
_SEPARATORS = frozenset({"&&", "||", "|", ";", "\n"})
_SED_RANGE = re.compile(r"(\d{1,9})(?:,(\d{1,9}|\$))?p")
_NOT_A_FILE = re.compile(r"-.*|[+\d]*", re.DOTALL)


class Shown(NamedTuple):
    paths: tuple[str, ...] = ()
    span: tuple[int, int] = UNKNOWN_SPAN
    only_reads: bool = False


def files_shown(command: str) -> Shown:
    if len(command) > LONGEST_COMMAND or "<<" in command:
        return Shown()
    paths: list[str] = []
    span, only_reads = WHOLE_FILE, "$(" not in command and "`" not in command
    for program, *words in _simple_commands(command.replace("2>/dev/null", "").replace("2>&1", "")):
        name = program.lower()
        if any(">" in word for word in words) or not _is_viewer(name, words):
            only_reads = only_reads and name in HARMLESS and not any(">" in word for word in words)
            span = span if name in ("cd", "echo", "printf") else UNKNOWN_SPAN
            continue
        operands = [word for word in words if not _NOT_A_FILE.fullmatch(word)]
        paths += operands[1:] if name == "sed" else operands
        if name == "sed":
            span = _sed_span(operands[0])
        elif name not in WHOLE_VIEWERS or any(word.lower().startswith(("-t", "-head")) for word in words):
            span = UNKNOWN_SPAN
    return Shown(tuple(paths), span, only_reads and bool(paths))


def _simple_commands(command: str) -> list[list[str]]:
    commands: list[list[str]] = [[]]
    for word in _WORD.findall(command):
        if word in _SEPARATORS:
            commands.append([])
        else:
            commands[-1].append(word.strip("'\""))
    return [words for words in commands if words]


def _is_viewer(name: str, words: list[str]) -> bool:
    if name != "sed":
        return name in VIEWERS
    return [word for word in words if word.startswith("-")] == ["-n"] and any(map(_SED_RANGE.match, words))


def _sed_span(script: str) -> tuple[int, int]:
    match = _SED_RANGE.fullmatch(script)
    if not match:
        return UNKNOWN_SPAN
    return int(match[1]), WHOLE_FILE[1] if match[2] == "$" else int(match[2] or match[1])
