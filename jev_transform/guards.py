"""What may not be cut, or not removed. A guard softens a verdict and never hardens one."""

import re
from fnmatch import fnmatchcase

from jev_transform.history import Entry
from jev_transform.session import Session
from jev_transform.signals import Signals
from jev_transform.transcript import Call, Kind

RULE_FILES = frozenset(
    {"agents.md", "claude.md", "claude.local.md", "gemini.md", "context.md", "conventions.md", "skill.md"}
    | {"copilot-instructions.md", ".cursorrules", ".windsurfrules", ".clinerules"}
)
ONLY_READS = (Kind.READ, Kind.SEARCH, Kind.WEB)

_RULE_FOLDER = re.compile(r"/\.(?:cursor|claude|windsurf)/rules/|/\.github/instructions/")


def held(entry: Entry, signals: Signals, protect: str) -> str | None:
    """Why this call stays in every mode, if it does."""
    call = entry.call
    if is_named(call, protect):
        return "named in JEV_PROTECT"
    if call.kind is Kind.SKILL and not signals.traces[entry].superseded:
        return "a skill"
    return "carries rules that the host will not send again" if call.carries_rules else None


def protected(entry: Entry, signals: Signals) -> str | None:
    """Why the careful modes keep this call. Rules are obeyed, not quoted, so no estimate sees their use."""
    call, trace = entry.call, signals.traces[entry]
    if call.kind is Kind.SUBAGENT:
        return "a subagent's report"
    if call.kind is Kind.QUESTION:
        return "the user's answer"
    if entry is signals.todo:
        return "the newest to-do list"
    if signals.is_open_failure(entry):
        return "a failure not yet followed by a success"
    if trace.superseded or call.kind is Kind.EDIT:
        return None
    for file in trace.files:
        if file.name in RULE_FILES or _RULE_FOLDER.search(file.path):
            return "the newest copy of standing rules"
        if file.name in signals.user_documents:
            return "the newest copy of a document that the user named"
    return None


def may_remove(entry: Entry, session: Session) -> bool:
    """Models invent work whose call has gone, and providers refuse signatures that have lost theirs."""
    message = session.history.messages[entry.message]
    return (
        session.abilities.removes
        and entry.turn < session.history.turn
        and entry.call.kind in ONLY_READS
        and not (message.texts or message.reasoning or message.signed)
    )


def is_named(call: Call, protect: str) -> bool:
    globs = [glob.strip().replace("\\", "/").lower() for glob in protect.split(",") if glob.strip()]
    return any(
        fnmatchcase(call.tool.lower(), glob)
        or any(
            fnmatchcase(f"/{path.lower()}", f"*/{glob.strip('/')}{under}")
            for path in call.paths
            for under in ("", "/*")
        )
        for glob in globs
    )
