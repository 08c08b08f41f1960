"""What a call may do to the user's data: the text that it sends, and the files that it replaces or removes."""

import re
from collections.abc import Mapping

from jev_transform.transcript.calls import PATCH_ARGUMENTS, PATH_ARGUMENTS, first_of, old_texts
from jev_transform.transcript.markers import RECALL_TOOL
from jev_transform.transcript.messages import Call, Kind, strings_in
from jev_transform.transcript.paths import joined
from jev_transform.transcript.shell import files_retyped, files_taken_away, may_write, without_searches

CONTENT_ARGUMENTS = ("content", "contents", "file_text", "file_content", "new_content")
NEW_TEXT_ARGUMENTS = ("text", "newString", "new_string", "newText", "new_text", "new_str")
LONGEST_PATH = 500
NEVER_WRITES = (Kind.READ, Kind.SEARCH)
"""The kinds of call that are known only to read. A fetch is not among them, since it may have a body."""

_ADDED_FILE = re.compile(r"^\*\*\* Add File: (.+)", re.MULTILINE)
_LOST_FILE = re.compile(r"^\*\*\* (?:Delete File: (.+)|Update File: (.+)\n\*\*\* Move to)", re.MULTILINE)
_TAKEN_OUT_BY_PATCH = re.compile(r"^[ -].*\n?|^\+", re.MULTILINE)
_NAMES_A_PART = re.compile(r"(?<![a-z])(?:[Ll]ines?|[Rr]ange|offset|position|cell)|Line|Range|append")
_ADDS = re.compile(r"append|insert|prepend|comment|(?<![a-z])add(?![a-z])", re.IGNORECASE)
_WRITES_A_FILE = re.compile(
    r"(?:write|save|create|put)(?:[_-]?(?:to|text|new))?[_-]?file|file[_-]?write|\bwrite\Z", re.I
)
_TAKES_AWAY = re.compile(r"(?:delete|remove|move|rename)[_-]?(?:file|path)", re.IGNORECASE)


def may_be_refused(call: Call) -> bool:
    """Tells whether the write guard has anything to check."""
    return any(text_sent(each) or files_replaced(each) for each in call.inner or (call,))


def text_sent(call: Call) -> str:
    """Returns the call's text that could hold a marker or a stand-in's lines. What an edit takes out is left out."""
    if call.kind in NEVER_WRITES or call.tool.endswith(RECALL_TOOL):
        return ""
    if call.kind is Kind.COMMAND and call.command:
        texts = [without_searches(call.command) if may_write(call.command) else "", first_of(call.input, ("stdin",))]
    else:
        taken_out = set(old_texts(call.input))
        texts = [text for text in strings_in(call.input) if text not in taken_out]
    is_patch = call.kind is Kind.EDIT and first_of(call.input, PATCH_ARGUMENTS)
    text = "\n".join(
        _TAKEN_OUT_BY_PATCH.sub("", each) if each == is_patch or "*** Begin Patch" in each else each for each in texts
    )
    text = text.replace("\\n", "\n") if text.count("\\n") > text.count("\n") else text
    return text if "[jev:" in text or any("\n" in each or "\\n" in each for each in texts) else ""


def files_replaced(call: Call) -> list[str]:
    """Returns the files whose whole content the call replaces with text that the model typed."""
    paths = [name.strip() for name in _ADDED_FILE.findall(_patch_in(call))]
    if call.kind is Kind.COMMAND and may_write(call.command):
        paths += files_retyped(call.command)
    elif call.kind in (Kind.EDIT, Kind.OTHER) and not (call.replaced or _ADDS.search(call.tool)):
        listed = [each for value in call.input.values() if isinstance(value, list) for each in value]
        # opencode's `edit` replaces the whole file when the text to look for is empty.
        names = CONTENT_ARGUMENTS + (NEW_TEXT_ARGUMENTS if call.kind is Kind.EDIT else ())
        files = [each for each in [call.input, *listed] if isinstance(each, Mapping) and _is_whole_content(each, names)]
        paths += filter(None, (first_of(each, PATH_ARGUMENTS) for each in files))
        if not paths and _WRITES_A_FILE.search(call.tool) and not _changes_a_part(call.input):
            # The tool's name says enough, whatever it calls its arguments. Any short one may be the path.
            texts = [each for each in call.input.values() if isinstance(each, str)]
            paths += [each for each in texts if len(texts) > 1 and len(each) < LONGEST_PATH and "\n" not in each]
    return [joined(call.folder, path) for path in paths]


def files_removed(call: Call) -> list[str]:
    """Returns the files and folders that are no longer where they were, if the call succeeded."""
    paths = [(deleted or moved).strip() for deleted, moved in _LOST_FILE.findall(_patch_in(call))]
    if call.kind is Kind.COMMAND:
        paths += files_taken_away(call.command)
    elif _TAKES_AWAY.search(call.tool):
        paths.append(first_of(call.input, ("source", "source_path", "old_path", "src", *PATH_ARGUMENTS)))
    return [joined(call.folder, path) for path in paths if path]


def _patch_in(call: Call) -> str:
    if call.kind is Kind.COMMAND:
        return call.command if "apply_patch" in call.command else ""
    return first_of(call.input, PATCH_ARGUMENTS) if call.kind in (Kind.EDIT, Kind.OTHER) else ""


def _is_whole_content(arguments: Mapping[str, object], names: tuple[str, ...]) -> bool:
    return any(name in arguments for name in names) and not _changes_a_part(arguments)


def _changes_a_part(arguments: Mapping[str, object]) -> bool:
    selects = any(
        _NAMES_A_PART.search(str(name)) and (value or type(value) is int) for name, value in arguments.items()
    )
    adds = _ADDS.search(first_of(arguments, ("mode", "command", "operation"))) or arguments.get("mode") == "a"
    return bool(selects or adds or old_texts(arguments))
