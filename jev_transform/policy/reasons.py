"""Why the policy cut or waited, and why it kept or cut each call. This is the only place that puts that into words.

A reason is a value with its figures. `str(reason)` is its sentence, for a toast, a log or JSON.
"""

from typing import ClassVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict


class Reason(Struct, frozen=True):
    words: ClassVar[str]
    """The sentence, with a placeholder for each figure."""

    def __str__(self) -> str:
        return self.words.format_map(asdict(self))

    @property
    def code(self) -> str:
        """How a record stores it: its type's name, and its figures if it has any. So no type may be renamed."""
        return f"{type(self).__name__} {msgspec.json.encode(self).decode()}".removesuffix(" {}")


def code_in(stored: str) -> str:
    """Releases before 0.3.0 stored the sentence. This is the only one on which a later decision depends."""
    return "FoldedChange" if stored == "an old change to a file, folded into a record to make room" else stored


def worded(stored: str) -> str:
    """Returns the sentence for a record's stored reason."""
    name, _, figures = stored.partition(" ")
    kind = next((each for each in Reason.__subclasses__() if each.__name__ == name), None)
    return str(msgspec.json.decode(figures or "{}", type=kind)) if kind else stored


# Reasons to wait.


class OnHold(Reason, frozen=True):
    words = "{why}"
    why: str


class HostIsSummarising(Reason, frozen=True):
    words = "the host is writing a summary"


class OnlyShaping(Reason, frozen=True):
    words = "new results are only shaped"


class LedgerUnreadable(Reason, frozen=True):
    words = "the ledger cannot be read"


class LedgerUnwritable(Reason, frozen=True):
    words = "the ledger cannot be written"


class UnderThreshold(Reason, frozen=True):
    words = "{tokens:,} tokens is under the threshold of {threshold:,}"
    tokens: int
    threshold: int


class NoCandidates(Reason, frozen=True):
    words = "nothing to cut: every result is recent, protected, short, running or already cut"


class AllStillNeeded(Reason, frozen=True):
    words = "all {count} old results may still be needed"
    count: int


class BoundUntilNextPrompt(Reason, frozen=True):
    words = "this model's thinking is bound to the history, so cuts wait for your next prompt"


class BoundUntilRoomIsShort(Reason, frozen=True):
    words = "this model's thinking is bound to the history, so cuts wait until room is short"


class WaitingForJudge(Reason, frozen=True):
    words = "the judge gave no answer, and will be asked again"


class RestoreWaits(Reason, frozen=True):
    words = "this model's thinking is bound to the history, so the restore waits for your next prompt"


class TooFewTokens(Reason, frozen=True):
    words = "only {tokens:,} tokens could go, which is too few for a cut"
    tokens: int


class NothingIsStale(Reason, frozen=True):
    words = "nothing is stale yet"


class DoesNotPayYet(Reason, frozen=True):
    words = "cutting {tokens:,} tokens does not pay yet: it would save {percent}% of what refilling the cache costs"
    tokens: int
    percent: int


class SessionTooYoung(Reason, frozen=True):
    words = "{tokens:,} tokens could go, but refilling the cache would add {percent}% to this session's bill"
    tokens: int
    percent: int


class EditsUnderWay(Reason, frozen=True):
    words = "a cut of {tokens:,} tokens waits for this run of edits to end"
    tokens: int


class TooSoon(Reason, frozen=True):
    words = "a cut of {tokens:,} tokens waits for {messages} more message(s), since the last one was so recent"
    tokens: int
    messages: int


class RoomIsNotShort(Reason, frozen=True):
    words = "room is not short: {used:,} tokens of {limit:,}"
    used: int
    limit: int


class LimitUnknown(Reason, frozen=True):
    words = "{used:,} tokens are in use, and the limit is unknown (set JEV_CONTEXT_LIMIT)"
    used: int


class WouldLoseReasoning(Reason, frozen=True):
    words = "cutting {tokens:,} tokens would lose too much of this model's reasoning"
    tokens: int


class FreesTooLittle(Reason, frozen=True):
    words = "a deep cut would free only {freed:,} of {used:,} tokens, which is not worth rewriting the cache"
    freed: int
    used: int


class StillFetching(Reason, frozen=True):
    words = "the model keeps fetching cut results back, so nothing more is cut to save money"


# Reasons to cut now, or to ask the judge first.


class CacheExpired(Reason, frozen=True):
    words = "it is free: the cache expired"


class ModelChanged(Reason, frozen=True):
    words = "it is free: the model changed"


class PrefixChanged(Reason, frozen=True):
    words = "it is free: the tools or the system prompt changed"


class NothingIsCached(Reason, frozen=True):
    words = "it is free: the provider caches nothing"


class ItPays(Reason, frozen=True):
    words = "it pays: sending {tokens:,} old tokens every time costs more than refilling the cache once"
    tokens: int


class RoomIsShort(Reason, frozen=True):
    words = "room is short: the context has {used:,} tokens, against a limit of {limit:,}"
    used: int
    limit: int


class StillTooLarge(Reason, frozen=True):
    words = "after every possible cut, {left:,} tokens are still too much for the limit of {limit:,}"
    left: int
    limit: int


class Budget(Reason, frozen=True):
    words = "{used:,} tokens were in use, against your budget of {budget:,}"
    used: int
    budget: int


class RequestIsHeavy(Reason, frozen=True):
    words = "{images} images and {megabytes} MB are near what a provider takes in one request"
    images: int
    megabytes: int


class PriceTier(Reason, frozen=True):
    words = "above {start:,} tokens, every request would cost {factor:g} times as much"
    start: int
    factor: float


class ContextIsFull(Reason, frozen=True):
    words = "the context is full"


class UserAsked(Reason, frozen=True):
    words = "you asked for a cut"


class EagerMode(Reason, frozen=True):
    words = "eager mode"


class Restoring(Reason, frozen=True):
    words = "{count} result(s) are restored"
    count: int


class Repetitive(Reason, frozen=True):
    words = "repetitive output"


class Refilled(Reason, frozen=True):
    words = "it pointed back at a text that was cut"


# Why a guard keeps one call.


class ApprovedPlan(Reason, frozen=True):
    words = "the plan that the user approved"


class UserProtects(Reason, frozen=True):
    words = "named in JEV_PROTECT"


class Skill(Reason, frozen=True):
    words = "a skill"


class CarriesRules(Reason, frozen=True):
    words = "carries rules that the host will not send again"


class SubagentReport(Reason, frozen=True):
    words = "a subagent's report"


class UsersAnswer(Reason, frozen=True):
    words = "the user's answer"


class UsersWords(Reason, frozen=True):
    words = "it may hold the user's own words"


class PointedToByRules(Reason, frozen=True):
    words = "a skill or a rules file says to follow it"


class Restored(Reason, frozen=True):
    words = "you restored it"


class NewestTodoList(Reason, frozen=True):
    words = "the newest to-do list"


class OpenFailure(Reason, frozen=True):
    words = "a failure not yet followed by a success"


class StandingRules(Reason, frozen=True):
    words = "the newest copy of standing rules"


class NamedDocument(Reason, frozen=True):
    words = "the newest copy of a document that the user named"


# Why any other call is kept or cut.


class StillRunning(Reason, frozen=True):
    words = "still running"


class AlreadyCut(Reason, frozen=True):
    words = "already cut"


class Pinned(Reason, frozen=True):
    words = "pinned"


class NotLookedAt(Reason, frozen=True):
    words = "no cut was considered"


class LittleToGain(Reason, frozen=True):
    words = "too little to gain"


class NotDue(Reason, frozen=True):
    words = "no longer needed, but no cut is due"


class Replaced(Reason, frozen=True):
    words = "a newer result replaces it"


class BeingEdited(Reason, frozen=True):
    words = "its file is being edited"


class ChanceOfEdit(Reason, frozen=True):
    words = "{chance:.0%} chance that an edit needs it"
    chance: float


class ChanceOfUse(Reason, frozen=True):
    words = "{chance:.0%} chance that it is needed"
    chance: float


class ChanceOfValue(Reason, frozen=True):
    words = "{chance:.0%} chance that one of its values is used"
    chance: float


class ChanceOfQuote(Reason, frozen=True):
    words = "{chance:.0%} chance that its exact text is used"
    chance: float


class InUse(Reason, frozen=True):
    words = "the task that fetched it is still open, and may use any of its values"


class JudgeScored(Reason, frozen=True):
    words = "the judge gives {keep_result:.0%} that it is needed, and {keep_call:.0%} that its call is"
    keep_call: float
    keep_result: float


class JudgeWasSilent(Reason, frozen=True):
    words = "the judge gave no answer"


class InWorkingSet(Reason, frozen=True):
    words = "part of the work in hand"


class FetchedBack(Reason, frozen=True):
    words = "the model has fetched it back"


class NoWayBack(Reason, frozen=True):
    words = "with no recall, only running it again would bring it back"


class Old(Reason, frozen=True):
    words = "older than what a deep cut keeps"


class TooLargeAlone(Reason, frozen=True):
    words = "too large for the model's window"


class OldAttachment(Reason, frozen=True):
    words = "one of the oldest attachments"


class OldReasoning(Reason, frozen=True):
    words = "old reasoning"


class Folded(Reason, frozen=True):
    words = "an old step, folded into a record"


class FoldedChange(Reason, frozen=True):
    words = "an old change to a file, folded into a record"


class BoundToACut(Reason, frozen=True):
    words = "bound to a cut result"
