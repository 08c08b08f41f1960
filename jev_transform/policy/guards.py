"""The results that stay whatever a judge says, and the calls that may be truncated but not removed."""

from jev_transform.conversation.history import Entry
from jev_transform.conversation.transcript import ONLY_READS, Kind
from jev_transform.evidence.files import File
from jev_transform.evidence.signals import Signals
from jev_transform.policy import reasons
from jev_transform.policy.protect import is_protected
from jev_transform.policy.reasons import Reason
from jev_transform.sessions.session import Session
from jev_transform.tuning import Tuning

_ALWAYS_KEPT: dict[Kind, Reason] = {Kind.SUBAGENT: reasons.SubagentReport(), Kind.QUESTION: reasons.UsersAnswer()}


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
    if reason := in_every_mode(entry, signals, tuning) or _ALWAYS_KEPT.get(call.kind):
        return reason
    if trace.has_users_words:
        return reasons.UsersWords()
    if entry is signals.todo:
        return reasons.NewestTodoList()
    if signals.failures.is_open(entry.recalls or entry):
        return reasons.OpenFailure()
    if trace.superseded or call.kind is Kind.EDIT:
        return None
    for file in trace.files:
        if reason := _instructions_in(file, signals, tuning):
            return reason
    return None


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
    protect = tuning.settings.protect
    return bool(protect) and is_protected((entry.recalls or entry).call.tool, entry.call.paths + entry.paths, protect)


def _instructions_in(file: File, signals: Signals, tuning: Tuning) -> Reason | None:
    if file.holds_rules:
        return reasons.StandingRules()
    if 0 < (signals.named_by_user.fewest_named_with(file) or 0) <= tuning.most_named_documents:
        return reasons.NamedDocument()
    if 0 < (signals.named_by_rules.fewest_named_with(file) or 0) <= tuning.most_named_documents:
        return reasons.PointedToByRules()
    return None
