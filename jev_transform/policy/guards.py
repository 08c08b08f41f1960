"""The results that stay whatever a judge says, and the calls that may be truncated but not removed."""

import re

from jev_transform.conversation.history import Entry
from jev_transform.conversation.transcript import ONLY_READS, Call, Kind, Status
from jev_transform.evidence.documents import holds_rules
from jev_transform.evidence.files import File
from jev_transform.evidence.signals import Signals
from jev_transform.policy import reasons
from jev_transform.policy.protect import is_protected
from jev_transform.policy.reasons import Reason
from jev_transform.sessions.session import Session
from jev_transform.tuning import Tuning

LONGEST_REFUSAL = 6000

_USERS_WORDS = re.compile(
    r"\b(?:[Uu]ser (?:\w{1,12} )?(?:rejected|refused|declined|denied|said|says|replied|answered|provided|feedback)"
    r"|[Uu]ser (?:doesn't|does not|did not) want|[Uu]ser sent (?:a new|the following) message"
    r"|(?:[Rr]ejected|[Rr]efused|[Dd]eclined|[Dd]enied|[Bb]locked|[Ii]nterrupted) by (?:the )?user)\b"
)


def in_every_mode(entry: Entry, signals: Signals, tuning: Tuning) -> Reason | None:
    """Why this result stays even in eager mode, if it does."""
    call = entry.call
    if is_named(entry, tuning):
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
    if _has_users_words(call):
        return reasons.UsersWords()
    if entry is signals.todo:
        return reasons.NewestTodoList()
    if signals.failures.is_open(entry.recalls or entry):
        return reasons.OpenFailure()
    if trace.superseded or call.kind is Kind.EDIT:
        return None
    return next(filter(None, (_instructions_in(file, signals, tuning) for file in trace.files)), None)


def may_remove(entry: Entry, session: Session) -> bool:
    """Whether the call itself may go, and not only its result.

    A model that finds its own narration without the call invents the outcome. A provider refuses a signature whose
    call is missing. The last read of a file leaves a marker, so that the model knows that it has lost the text.
    """
    message = session.history.messages[entry.message]
    return (
        session.abilities.removes
        and entry.turn < session.history.turn
        and entry.call.kind in ONLY_READS
        and not (message.texts or message.reasoning or message.signed)
        and (not entry.paths or entry.call.kind is not Kind.READ or session.signals.traces[entry].superseded)
    )


def is_named(entry: Entry, tuning: Tuning) -> bool:
    """Whether `JEV_PROTECT` names the call's tool or one of its files."""
    protect, tool = tuning.settings.protect, (entry.recalls or entry).call.tool
    return bool(protect) and is_protected(tool, entry.call.paths + entry.paths, protect)


def _instructions_in(file: File, signals: Signals, tuning: Tuning) -> Reason | None:
    if holds_rules(file):
        return reasons.StandingRules()
    if 0 < (signals.named_by_user.fewest_named_with(file) or 0) <= tuning.most_named_documents:
        return reasons.NamedDocument()
    if 0 < (signals.named_by_rules.fewest_named_with(file) or 0) <= tuning.most_named_documents:
        return reasons.PointedToByRules()
    return None


def _has_users_words(call: Call) -> bool:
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
