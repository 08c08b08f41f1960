"""Reads a shell command far enough to know what it runs, in which folder, and which files it shows or writes.

It is not a shell. What it does not understand shows no file, and so replaces nothing.
"""

import re
from collections.abc import Iterator
from itertools import dropwhile
from typing import NamedTuple

from jev_transform.conversation.paths import joined
from jev_transform.conversation.transcript import UNKNOWN_SPAN, WHOLE_FILE

LONGEST_COMMAND = 2000
"""A longer command is a script, and is not taken for a read."""
LONGEST_FOLDER = 1000
WHOLE_VIEWERS = frozenset({"cat", "nl", "bat", "get-content", "gc"})
VIEWERS = WHOLE_VIEWERS | {"head", "tail", "sed"}
MOVES = frozenset({"cd", "pushd", "set-location", "chdir"})
PRINTERS = frozenset({"echo", "printf", "write-output"})
HARMLESS = PRINTERS | {"select-object"}
FILE_WRITERS = frozenset({"tee", "set-content", "out-file"})
MAY_WRITE = (
    r"(?<![-=])>(?!/dev/null|(?<=2>)&1)|\b(?:tee|patch|git apply|(?:set|add)-content|out-file|dd)\b"
    r"|\b(?:sed|perl) -\w{0,4}i|write|apply_patch"
)
"""Found, whatever the case, in every command that the write guard could refuse. The shims run it as JavaScript."""

_TOKEN = re.compile(
    r"""(?P<ignored>\d?>&[\d-]|[\d&]?>\ ?(?:/dev/null|\$null)|\\\n)
      | <<-?\ ?\\?['"]?(?P<until>\w{1,80})['"]?
      | (?P<redirect>>>|>\|?)
      | (?P<separator>&&|\|\||[|;\n()])
      | (?:'[^']*+'?|"(?:[^"\\]++|\\.)*+"?|\$\([^()]*+\)?|\\\ |[^\s|;()>'"&<]|&(?!&)|<(?!<))++
    """,
    re.VERBOSE | re.DOTALL,
)
_BEFORE_PROGRAM = re.compile(r"sudo|command|time|then|do|else|\{")
_SED_RANGE = re.compile(r"(\d{1,9})(?:,(\d{1,9}|\$))?p")
_NOT_A_FILE = re.compile(r"-.*|[+\d]*", re.DOTALL)
_VERBOSITY = re.compile(r"-[xvqs]{1,4}|--(?:no-)?(?:verbose|quiet|silent|colou?r|tb|reporter|bail)(?:=.*)?|--")
_SHOWS_CONTENT = re.compile(r"(?:^|[\s;&])(?:git (?:diff|show|log|blame)|grep|rg|cat|sed|ls|find) ")
_WRITES = re.compile(MAY_WRITE, re.IGNORECASE)


class Simple(NamedTuple):
    """One program with its arguments."""

    name: str
    words: list[str]
    folder: str
    """Where the `cd` commands before it lead."""
    piped: bool
    """It reads the output of the program before it."""
    replaces: list[str]
    """The files that its output is redirected into, with `>`."""
    appends: bool
    has_text: bool
    """Its input is written out in the command, as in a here-document."""


class Shown(NamedTuple):
    paths: tuple[str, ...] = ()
    span: tuple[int, int] = UNKNOWN_SPAN
    only_reads: bool = False


def simple_commands(command: str) -> Iterator[Simple]:
    folders, piped = [""], False
    for tokens, separator in _split(command):
        words: list[str] = []
        replaces: list[str] = []
        for before, token in zip(["", *tokens], tokens, strict=False):
            if not token.startswith((">", "<<")):
                (replaces if before in (">", ">|") else [] if before == ">>" else words).append(_unquoted(token))
        words = list(dropwhile(_BEFORE_PROGRAM.fullmatch, words))
        name = words[0].lower() if words else ""
        if name in MOVES or name == "popd":
            folders[-1] = _folder_after(folders[-1], words[1:])
        elif words or replaces:
            # PowerShell pipes a bare string into a command, where other shells use a here-document.
            has_text = tokens[0].startswith(("@'", '@"', "'", '"')) or any(each.startswith("<<") for each in tokens)
            yield Simple(name, words[1:], folders[-1], piped, replaces, ">>" in tokens, has_text)
        piped = separator == "|"
        if separator == "(":
            folders.append(folders[-1])
        elif separator == ")" and len(folders) > 1:
            folders.pop()


def files_shown(command: str) -> Shown:
    if len(command) > LONGEST_COMMAND or "<<" in command:
        return Shown()
    paths: list[str] = []
    span, only_reads = WHOLE_FILE, "$(" not in command and "`" not in command
    for name, words, folder, _, replaces, appends, _ in simple_commands(command):
        if replaces or appends or not _is_viewer(name, words):
            only_reads = only_reads and name in HARMLESS and not (replaces or appends)
            span = span if name in PRINTERS else UNKNOWN_SPAN
            continue
        operands = [word for word in words if not _NOT_A_FILE.fullmatch(word)]
        paths += [joined(folder, path) for path in (operands[1:] if name == "sed" else operands)]
        if name == "sed" and len(paths) == 1 and span == WHOLE_FILE:
            span = _sed_span(operands[0])
        elif name not in WHOLE_VIEWERS or any(word.lower().startswith(("-t", "-head")) for word in words):
            span = UNKNOWN_SPAN
    return Shown(tuple(paths), span, only_reads and bool(paths))


def shows_content(command: str) -> bool:
    """Whether the output is a diff, a listing or the like, in which the word "error" reports nothing."""
    return _SHOWS_CONTENT.search(command.partition("|")[0] + " ") is not None


def may_write(command: str) -> bool:
    return _WRITES.search(command) is not None


def files_retyped(command: str) -> list[str]:
    """The files that the command replaces with text that the model typed, and not with a program's output."""
    paths, typed = [], False
    for each in simple_commands(command):
        operands = [word for word in each.words if not word.startswith("-")]
        passes_on = each.name in FILE_WRITERS or (each.name == "cat" and not operands)
        types = each.name in PRINTERS or (each.name == "set-content" and not each.piped)
        typed = types or (each.has_text and (passes_on or not each.words)) or (typed and each.piped and passes_on)
        adds = any(word.lower() in ("-a", "--append", "-append") for word in each.words)
        named = [] if adds or each.name not in FILE_WRITERS else operands if each.name == "tee" else operands[:1]
        paths += [joined(each.folder, path) for path in (*each.replaces, *named) if typed]
    return paths


def programs_run(command: str) -> list[tuple[str, str]]:
    """Each program with its arguments, and its folder. What only changes how the output looks is left out."""
    return [
        (" ".join([each.name, *(word for word in each.words if not _VERBOSITY.fullmatch(word))]), each.folder)
        for each in simple_commands(command[:LONGEST_COMMAND])
        if not (each.piped or each.name in PRINTERS or each.name == "true")
    ]


def _split(command: str) -> Iterator[tuple[list[str], str]]:
    """The tokens of each simple command, with the separator after them. A here-document's text is skipped."""
    tokens: list[str] = []
    until, position = "", 0
    while match := _TOKEN.search(command, position):
        position, until = match.end(), match["until"] or until
        if match["separator"]:
            yield tokens, match[0]
            tokens = []
        elif not match["ignored"]:
            tokens.append(match[0])
        if until and match[0] == "\n":
            end = re.compile(rf"^\t*{until}\r?$", re.MULTILINE).search(command, position)
            until, position = "", end.end() if end else len(command)
    yield tokens, ""


def _unquoted(token: str) -> str:
    return token.replace('"', "").replace("'", "").replace("\\ ", " ")


def _folder_after(folder: str, words: list[str]) -> str:
    """A folder that we cannot follow, as after `cd -`, is spelt like a variable, so that it equals no real one."""
    target = next((word for word in words if not word.startswith("-") and word.lower() != "/d"), "$UNKNOWN")
    return joined(folder, target) if len(folder) + len(target) < LONGEST_FOLDER else "$UNKNOWN"


def _is_viewer(name: str, words: list[str]) -> bool:
    if name != "sed":
        return name in VIEWERS
    return [word for word in words if word.startswith("-")] == ["-n"] and any(map(_SED_RANGE.match, words))


def _sed_span(script: str) -> tuple[int, int]:
    match = _SED_RANGE.fullmatch(script)
    if not match:
        return UNKNOWN_SPAN
    return int(match[1]), WHOLE_FILE[1] if match[2] == "$" else int(match[2] or match[1])
