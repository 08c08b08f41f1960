"""What a shell command does: what it runs, and which files it shows, replaces or takes away.

It is not a shell. What it does not understand shows no file, and so replaces nothing.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from jev_transform.transcript.messages import UNKNOWN_SPAN, WHOLE_FILE
from jev_transform.transcript.paths import joined
from jev_transform.transcript.shell_syntax import Program, programs_in

LONGEST_COMMAND = 2000
"""A longer command is a script, and is not taken for a read."""
MOST_SEARCHES = 50
WHOLE_VIEWERS = frozenset({"cat", "nl", "bat", "get-content", "gc"})
VIEWERS = WHOLE_VIEWERS | {"head", "tail", "sed"}
PRINTERS = frozenset({"echo", "printf", "write-output"})
HARMLESS = PRINTERS | {"select-object"}
SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg", "ag", "select-string", "findstr"})
CMDLETS = frozenset({"set-content", "sc", "out-file", "tee-object", "new-item", "ni"})
FILE_WRITERS = CMDLETS | {"tee", "sponge", "dd", "cp", "install"}
REMOVERS = frozenset({"rm", "unlink", "trash", "del", "remove-item"})
EMPTIERS = frozenset({"truncate", "clear-content"})
ADDERS = frozenset({"tee", "add-content", "out-file"})
"""These may add to a file that their arguments name."""
MOVERS = frozenset({"mv", "move", "move-item", "rename-item"})
MAY_WRITE = (
    r"(?<![-=])>(?!/dev/null|(?<=2>)&1)|\b(?:tee|sponge|dd|sc|ni|(?:set|add)-content|out-file|new-item)\b|/dev/stdin"
    r"|writeall|apply_patch|\[jev:|\[\.\.\.\]|(?:\n|\\n)[^\n]{0,300}(?:\n|\\n)"
)
"""Found, whatever the case, in every command that the write guard could refuse. The shims run it as JavaScript."""

_NAMES_A_VIEWER = re.compile(rf"\b(?:{'|'.join(VIEWERS)})\b", re.IGNORECASE)
_NAMES_A_REMOVER = re.compile(rf"\b(?:{'|'.join(REMOVERS | MOVERS)})\b", re.IGNORECASE)
_SED_RANGE = re.compile(r"(\d{1,9})(?:,(\d{1,9}|\$))?p")
_NOT_A_FILE = re.compile(r"-.*|[+\d]*", re.DOTALL)
_VERBOSITY = re.compile(r"-[xvqs]{1,4}|--(?:no-)?(?:verbose|quiet|silent|colou?r|tb|reporter|bail)(?:=.*)?|--")
_SHOWS_CONTENT = re.compile(r"(?:^|[\s;&])(?:git (?:diff|show|log|blame)|grep|rg|cat|sed|ls|find) ")
_WRITES = re.compile(MAY_WRITE, re.IGNORECASE)
_DOT_NET_WRITE = re.compile(r"""::WriteAll(?:Text|Lines)\(\s{0,9}["']([^"'\n]{1,500})["']""", re.IGNORECASE)
_PATH_OPTIONS = ("-path", "-filepath", "-literalpath")
_SWITCHES = ("-force", "-nonewline", "-passthru", "-noclobber")


class Shown(NamedTuple):
    paths: tuple[str, ...] = ()
    span: tuple[int, int] = UNKNOWN_SPAN
    only_reads: bool = False


def files_shown(command: str) -> Shown:
    if len(command) > LONGEST_COMMAND or "<<" in command or not _NAMES_A_VIEWER.search(command):
        return Shown()
    paths: list[str] = []
    span, only_reads = WHOLE_FILE, "$(" not in command and "`" not in command
    for name, words, _, folder, _, replaces, appends, _ in _programs(command):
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
    """Tells whether the output is a diff, a listing or the like, in which the word "error" reports nothing."""
    return _SHOWS_CONTENT.search(command.partition("|")[0] + " ") is not None


def may_write(command: str) -> bool:
    return _WRITES.search(command) is not None


def without_searches(command: str) -> str:
    """Returns the command without the programs that only look for their arguments."""
    searches = [each for each in _programs(command) if each.name in SEARCHERS or each.source.startswith("git grep")]
    for each in searches[:MOST_SEARCHES]:
        command = command.replace(each.source, "", 1)
    return command


def files_retyped(command: str) -> list[str]:
    """Returns the files that the command replaces with text that the model typed, and not with a program's output."""
    paths, emptied, typed = _DOT_NET_WRITE.findall(command), set[str](), False
    for each in _programs(command):
        passes_on = each.name in FILE_WRITERS | ADDERS or (
            each.name == "cat" and set(each.words) <= {"-", "/dev/stdin"}
        )
        has_value = each.name in ("set-content", "sc", "add-content") or any(
            w.lower() in ("-value", "-inputobject") for w in each.words
        )
        is_given_text = each.text is not None or (
            typed if each.piped else each.name in CMDLETS | {"add-content"} and has_value
        )
        typed = each.name in PRINTERS or (passes_on and is_given_text)
        outputs = [joined(each.folder, path) for path in (*each.replaces, *_named_outputs(each))]
        emptied.update(outputs if _is_silent(each) else ())
        if each.name in REMOVERS | EMPTIERS:
            emptied.update(joined(each.folder, word) for word in each.words)
        # Text that is added to a file which the command has emptied is all of that file.
        added = (joined(each.folder, path) for path in (*each.appends, *each.words * (each.name in ADDERS)))
        paths += [*outputs, *filter(emptied.__contains__, added)] if typed else []
        if each.name in MOVERS | {"cp"} and len(each.words) > 1 and joined(each.folder, each.words[-2]) in paths:
            paths.append(joined(each.folder, each.words[-1]))
    return paths


def files_taken_away(command: str) -> list[str]:
    """Returns the files and folders that the command removes, or moves elsewhere."""
    paths = []
    for each in _programs(command) if _NAMES_A_REMOVER.search(command) else ():
        name, *words = each.words if each.name == "git" and each.words else (each.name, *each.words)
        operands = [joined(each.folder, word) for word in words if not word.startswith("-")]
        if "--cached" not in words:
            paths += operands if name in REMOVERS else operands[:-1] if name in MOVERS else []
    return paths


def programs_run(command: str) -> list[tuple[str, str]]:
    """Returns each program with its arguments, and its folder. What only changes how the output looks is left out."""
    return [
        (" ".join([each.name, *(word for word in each.words if not _VERBOSITY.fullmatch(word))]), each.folder)
        for each in _programs(command[:LONGEST_COMMAND])
        if not (each.piped or each.name in PRINTERS or each.name == "true")
    ]


@lru_cache(maxsize=16)
def _programs(command: str) -> Sequence[Program]:
    return tuple(programs_in(command))


def _named_outputs(program: Program) -> list[str]:
    """Returns the files that a program's arguments tell it to replace with its input."""
    name, words, lowered = program.name, program.words, [word.lower() for word in program.words]
    if name not in FILE_WRITERS or {"-a", "--append", "-append", "oflag=append"} & set(lowered):
        return []
    operands = [word for word in words if not word.startswith("-")]
    if name == "dd":
        return [word[3:] for word in words if word.startswith("of=")]
    if name not in CMDLETS:
        return (
            operands if name in ("tee", "sponge") else operands[-1:] if {"/dev/stdin", "/dev/null"} & set(words) else []
        )
    after = [(option, word) for option, word in zip(["", *lowered], words, strict=False) if not word.startswith("-")]
    named = [word for option, word in after if option in _PATH_OPTIONS]
    return (named or [word for option, word in after if not option.startswith("-") or option in _SWITCHES])[:1]


def _is_silent(program: Program) -> bool:
    return program.name in ("", ":", "true") or "/dev/null" in program.words


def _is_viewer(name: str, words: Sequence[str]) -> bool:
    if name != "sed":
        return name in VIEWERS
    return [word for word in words if word.startswith("-")] == ["-n"] and any(map(_SED_RANGE.match, words))


def _sed_span(script: str) -> tuple[int, int]:
    match = _SED_RANGE.fullmatch(script)
    if not match:
        return UNKNOWN_SPAN
    return int(match[1]), WHOLE_FILE[1] if match[2] == "$" else int(match[2] or match[1])
