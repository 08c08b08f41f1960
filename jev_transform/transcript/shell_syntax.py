"""Takes a shell command apart into the programs that it runs, with tree-sitter's grammar for Bash.

That grammar reads PowerShell's commands, options and pipes well enough too.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from jev_transform.transcript.paths import joined

if TYPE_CHECKING:
    from tree_sitter import Node

LONGEST_FOLDER = 1000
DEEPEST_SHELL = 3
MOST_IN_A_LINE = 500
"""The parser takes quadratic time on a line with very many pipes or expansions, so later ones count as letters."""
MOVES = frozenset({"cd", "pushd", "popd", "set-location", "chdir"})
PREFIXES = frozenset(
    {"sudo", "doas", "env", "command", "builtin", "exec", "time", "nohup", "nice", "timeout", "stdbuf"}
)
SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "pwsh", "powershell", "cmd"})

_HERE_STRING = re.compile(r"""@(['"])\r?\n.*?(?:\n\1@|\Z)""", re.DOTALL)
_MANY_SIGNS = re.compile(rf"^((?:[^|$\n]*+[|$]){{{MOST_IN_A_LINE}}})(.*)".encode(), re.MULTILINE)
_AS_ASCII = bytes(range(128)) + b"x" * 128
_FOR_A_PREFIX = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?", re.DOTALL)
_TAKES_A_SCRIPT = re.compile(r"-[a-z]{0,3}c|-command|/c", re.IGNORECASE)
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")


class Program(NamedTuple):
    """One program with its arguments."""

    name: str = ""
    words: tuple[str, ...] = ()
    source: str = ""
    """It as it was written, without its redirections."""
    folder: str = ""
    """Where the `cd` commands before it lead."""
    piped: bool = False
    """It reads the output of the program before it."""
    replaces: tuple[str, ...] = ()
    """The files that its output is redirected into, with `>`."""
    appends: tuple[str, ...] = ()
    """The same with `>>`."""
    text: str | None = None
    """Its input, where that is written out in the command, as in a here-document."""


def programs_in(command: str, around: Program = Program(), depth: int = 0) -> Iterator[Program]:  # noqa: B008
    """Returns the programs in the order of the text, with those that a nested shell is given."""
    data = _HERE_STRING.sub("'text'", command).encode(errors="replace")

    def text_of(node: "Node") -> str:
        return data[node.start_byte : node.end_byte].decode(errors="replace")

    folder = around.folder
    pending: list[tuple[Node, Program] | str] = [(_parse(data), around)]
    while pending:
        if isinstance(item := pending.pop(), str):  # A subshell has ended.
            folder = item
            continue
        node, outer = item
        if node.type == "redirected_statement" and all(each.type in _REDIRECTS for each in node.named_children):
            yield _redirected(Program(folder=folder), node.named_children, text_of)
        if node.type != "command":
            pending += [folder] if node.type == "subshell" else []
            pending += reversed(_parts(node, outer, text_of))
            continue
        program = _program(node, outer, text_of)._replace(folder=folder)
        if program.name in MOVES:
            folder = _folder_after(folder, program.words)
        elif depth < DEEPEST_SHELL and (script := _script_of(program)):
            yield from programs_in(
                script, program._replace(text=None if script == program.text else program.text), depth + 1
            )
        else:
            yield program


def _parse(data: bytes) -> "Node":
    from tree_sitter import Language, Parser  # Most of a worker's start needs no parser.

    tame = _MANY_SIGNS.sub(lambda line: line[1] + line[2].replace(b"|", b"x").replace(b"$", b"x"), data)
    return Parser(Language(_grammar())).parse(tame.translate(_AS_ASCII)).root_node


@cache
def _grammar() -> object:
    import tree_sitter_bash

    return tree_sitter_bash.language()


def _parts(node: "Node", outer: Program, text_of: Callable[["Node"], str]) -> list[tuple["Node", Program]]:
    """Returns what a statement is made of, each with the redirections that apply to it."""
    parts = node.named_children
    if node.type in ("list", "pipeline"):
        is_pipe = node.type == "pipeline"
        starts_piped = outer.piped or node.children[0].type in ("|", "|&")
        return [
            (part, (outer if at == len(parts) - 1 else Program())._replace(piped=is_pipe if at else starts_piped))
            for at, part in enumerate(parts)
        ]
    if node.type != "redirected_statement":
        # The grammar fails on a here-document whose line goes on with a semicolon.
        is_split = node.has_error and any(each.type == "heredoc_start" for part in parts for each in part.children)
        return [(part, outer._replace(text="") if is_split else outer) for part in parts]
    # What follows a here-document on its line stands inside its node.
    inside = [each for part in parts if part.type == "heredoc_redirect" for each in part.named_children]
    later = [each for each in inside if each.type in ("pipeline", "list", "command", "redirected_statement")]
    own = _redirected(Program(piped=outer.piped) if later else outer, [*parts, *inside], text_of)
    return [*((part, own) for part in parts if part.type not in _REDIRECTS), *((each, outer) for each in later)]


def _redirected(program: Program, nodes: list["Node"], text_of: Callable[["Node"], str]) -> Program:
    for node in nodes:
        # After another redirection, the grammar takes the start of a here-string for an error.
        if node.type in ("heredoc_body", "herestring_redirect") or (node.is_error and text_of(node) == "<<"):
            program = program._replace(text=text_of(node))
        elif node.type == "file_redirect" and (targets := node.children_by_field_name("destination")):
            sign = text_of(node).removeprefix("1").removeprefix("&")[:2]
            target, *words = (_unquoted(text_of(each)) for each in targets)
            program = program._replace(words=(*program.words, *words))
            if sign[:1] == ">" and sign != ">&" and target not in ("/dev/null", "$null"):
                if sign == ">>":
                    program = program._replace(appends=(*program.appends, target))
                else:
                    program = program._replace(replaces=(*program.replaces, target))
    return program


def _program(node: "Node", outer: Program, text_of: Callable[["Node"], str]) -> Program:
    program = _redirected(outer._replace(words=()), node.named_children, text_of)
    written = [text_of(each) for each in node.named_children if each.type not in (*_REDIRECTS, "variable_assignment")]
    words = [*map(_unquoted, written), *(() if outer.name else outer.words), *program.words]
    start = 0
    while start < len(words) - 1 and (
        _name_of(words[start]) in PREFIXES
        or (start and (_FOR_A_PREFIX.fullmatch(words[start]) or words[start - 1] in ("-u", "-g")))
    ):
        start += 1
    # In PowerShell a bare string or variable is a command that prints it.
    if written and (written[0] == "'text'" or (len(written) == 1 and written[0].startswith(("'", '"', "$")))):
        return program._replace(name="write-output", words=tuple(words), source=text_of(node))
    name = _name_of(words[start]) if words else ""
    return program._replace(name=name, words=tuple(words[start + 1 :]), source=text_of(node))


def _script_of(program: Program) -> str | None:
    if program.name == "eval":
        return " ".join(program.words)
    if program.name not in SHELLS:
        return None
    option = next((at for at, word in enumerate(program.words) if _TAKES_A_SCRIPT.fullmatch(word)), None)
    return program.text if option is None else " ".join(program.words[option + 1 :])


def _name_of(word: str) -> str:
    name = word.lstrip("\\").lower().removesuffix(".exe")
    return name.rpartition("/")[2] if name.startswith(("/bin/", "/usr/")) else name


def _unquoted(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] == '"':
        return word[1:-1].replace('\\"', '"')
    if len(word) > 1 and word[0] == word[-1] == "'" and "'" not in word[1:-1]:
        return word[1:-1]
    return word.replace('"', "").replace("'", "").replace("\\ ", " ")


def _folder_after(folder: str, words: tuple[str, ...]) -> str:
    """A folder that we cannot follow, as after `cd -`, is spelt like a variable, so that it equals no real one."""
    target = next((word for word in words if not word.startswith("-") and word.lower() != "/d"), "$UNKNOWN")
    return joined(folder, target) if len(folder) + len(target) < LONGEST_FOLDER else "$UNKNOWN"
