"""The results that stay whatever a judge says."""

from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from jev_transform.evidence.files import File
from jev_transform.evidence.signals import Signals
from jev_transform.evidence.work import is_approval
from jev_transform.policy import reasons
from jev_transform.policy.reasons import Reason
from jev_transform.policy.view import View
from jev_transform.sessions.session import Session, fetched_back
from jev_transform.transcript.history import Entry
from jev_transform.transcript.messages import Kind
from jev_transform.tuning import Tuning

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

LONGEST_PATH = 1024
LONGEST_NAME = 255
MOST_NAMED_DOCUMENTS = 8
"""A prompt that names more documents than this is an index, and protects none of them."""

Guard = Callable[[Entry, Signals, Tuning], Reason | None]


def in_any_case(entry: Entry, session: Session, old: range) -> Reason | None:
    """Returns why this result stays, if the user has restored it or one of the newest results points back at it."""
    if entry.digest in session.restored:
        return reasons.Restored()
    return reasons.Pinned() if session.signals.traces[entry].newest.message >= old.stop else None


def in_every_mode(entry: Entry, signals: Signals, tuning: Tuning) -> Reason | None:
    """Returns why this result stays even in eager mode, if it does."""
    call = entry.call
    if is_named(entry, tuning):
        return reasons.UserProtects()
    if call.kind is Kind.SKILL and not signals.traces[entry].superseded:
        return reasons.Skill()
    return reasons.CarriesRules() if call.carries_rules else None


def whatever_the_size(entry: Entry, signals: Signals, tuning: Tuning) -> Reason | None:
    """Returns why this result stays in the other modes, even if the provider has refused the request."""
    if reason := in_every_mode(entry, signals, tuning):
        return reason
    if entry in signals.work.plan:
        return reasons.ApprovedPlan()
    if entry.call.kind is Kind.QUESTION and not is_approval(entry.call):
        return reasons.UsersAnswer()
    return reasons.UsersWords() if signals.traces[entry].has_users_words else None


def protection(entry: Entry, signals: Signals, tuning: Tuning) -> Reason | None:
    """Returns why this result stays in the other modes.

    A model follows instructions without quoting them, so the local judge cannot see that they are still in use.
    """
    call, trace = entry.call, signals.traces[entry]
    if reason := whatever_the_size(entry, signals, tuning):
        return reason
    if entry is signals.todo:
        return reasons.NewestTodoList()
    if signals.failures.is_open(entry.recalls or entry):
        return reasons.OpenFailure()
    if trace.superseded or call.kind is Kind.EDIT:
        return None
    for file in trace.files:
        if reason := _instructions_in(file, signals):
            return reason
    return None


def fetched_and_in_use(view: View) -> set[Entry]:
    """Returns the results that brought a cut text back. Each further fetch of a file makes it stay longer."""
    session, fetches = view.session, {newer for _, newer in fetched_back(view.session)}
    times, length = Counter[object](each.paths or each.id for each in fetches), len(session.history.messages)
    if session.abilities.stores_cuts:  # Folded reads are in no history there, so only their records show a fetch.
        read = reasons.Folded().code
        folded = Counter[object](cut.paths for cut in session.records.values() if cut.paths and cut.reason == read)
        fetches |= {each for each in session.history.entries if each.call.kind is Kind.READ and each.paths in folded}
        times |= folded

    def is_in_use(entry: Entry) -> bool:
        trace = session.signals.traces[entry]
        idle = length - max(trace.newest.message, trace.echoed, trace.edited)
        return not trace.superseded and idle <= times[entry.paths or entry.id] * view.tuning.fetch_messages

    return set(filter(is_in_use, fetches))


def is_named(entry: Entry, tuning: Tuning) -> bool:
    """Tells whether `JEV_PROTECT` names the call's tool or one of its files."""
    protect = tuning.settings.protect
    return bool(protect) and is_protected((entry.recalls or entry).call.tool, entry.call.paths + entry.paths, protect)


def _instructions_in(file: File, signals: Signals) -> Reason | None:
    if file.holds_rules:
        return reasons.StandingRules()
    if 0 < (signals.named_by_user.fewest_named_with(file) or 0) <= MOST_NAMED_DOCUMENTS:
        return reasons.NamedDocument()
    if 0 < (signals.named_by_rules.fewest_named_with(file) or 0) <= MOST_NAMED_DOCUMENTS:
        return reasons.PointedToByRules()
    return None


@lru_cache(maxsize=8192)
def is_protected(tool: str, paths: tuple[str, ...], protect: str) -> bool:
    """Tells whether a pattern names the tool or a path, in any case and at any depth."""
    patterns, files = _patterns(protect), [f"/{path.lower()}" for path in paths]
    return any(fnmatchcase(tool.lower(), pattern) for pattern in patterns) or any(
        _is_ignored(file, protect) or any(_names(each.strip("/"), file) for each in patterns) for file in files
    )


def _is_ignored(file: str, protect: str) -> bool:
    """The library's patterns are slow on a very long text, and no file system has such a path."""
    is_possible = len(file) <= LONGEST_PATH and max(map(len, file.split("/"))) <= LONGEST_NAME
    return is_possible and _as_gitignore(protect).match_file(file.lstrip("/"))


def _patterns(protect: str) -> list[str]:
    patterns = (each.strip().replace("\\", "/").lower() for each in protect.split(","))
    return [each.removeprefix("./") for each in patterns if each]


def _names(pattern: str, file: str) -> bool:
    """A plain path names itself, even with brackets in it. A `*` may also cross folders, unlike in `.gitignore`."""
    return f"/{pattern}/" in f"{file}/" or fnmatchcase(file, f"*/{pattern}") or fnmatchcase(file, f"*/{pattern}/*")


@lru_cache(maxsize=16)
def _as_gitignore(protect: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # Most users set no JEV_PROTECT, and need not wait for this import.

    return GitIgnoreSpec.from_lines(f"**/{pattern.lstrip('/')}" for pattern in _patterns(protect) if pattern.strip("/"))
