"""The results that stay whatever a judge says, and the calls that may be truncated but not removed."""

import re
from fnmatch import fnmatchcase

from jev_transform.conversation.history import Entry
from jev_transform.conversation.transcript import Call, Kind
from jev_transform.evidence.signals import Signals
from jev_transform.policy import reasons
from jev_transform.policy.reasons import Reason
from jev_transform.sessions.session import Session
from jev_transform.tuning import Tuning

RULE_FILES = frozenset(
    {"agents.md", "claude.md", "claude.local.md", "gemini.md", "context.md", "conventions.md", "skill.md"}
    | {"copilot-instructions.md", ".cursorrules", ".windsurfrules", ".clinerules"}
)
ONLY_READS = (Kind.READ, Kind.SEARCH, Kind.WEB)

_RULE_FOLDER = re.compile(r"/\.(?:cursor|claude|windsurf)/rules/|/\.github/instructions/")


def in_every_mode(entry: Entry, signals: Signals, tuning: Tuning) -> Reason | None:
    """Why this result stays even in eager mode, if it does."""
    call = entry.call
    if is_named(call, tuning.settings.protect):
        return reasons.UserProtects()
    if call.kind is Kind.SKILL and not signals.traces[entry].superseded:
        return reasons.Skill()
    return reasons.CarriesRules() if call.carries_rules else None


def protection(entry: Entry, signals: Signals, tuning: Tuning) -> Reason | None:
    """Why this result stays in the other modes.

    A model follows instructions without quoting them, so the local judge cannot see that they are still in use.
    """
    call, trace = entry.call, signals.traces[entry]
    if reason := in_every_mode(entry, signals, tuning):
        return reason
    if call.kind is Kind.SUBAGENT:
        return reasons.SubagentReport()
    if call.kind is Kind.QUESTION:
        return reasons.UsersAnswer()
    if entry is signals.todo:
        return reasons.NewestTodoList()
    if signals.is_open_failure(entry):
        return reasons.OpenFailure()
    if trace.superseded or call.kind is Kind.EDIT:
        return None
    for file in trace.files:
        if file.name in RULE_FILES or _RULE_FOLDER.search(file.path):
            return reasons.StandingRules()
        if 0 < signals.user_documents.get(file.name, 0) <= tuning.most_named_documents:
            return reasons.NamedDocument()
    return None


def may_remove(entry: Entry, session: Session) -> bool:
    """Whether the call itself may go, and not only its result.

    A model that finds its own narration without the call invents the outcome. A provider refuses a signature whose
    call is missing.
    """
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
