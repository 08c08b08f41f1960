"""Keeps a request within the rules for reasoning, which go by the model that wrote each reply.

Some models bind each thinking block to all that precedes it, so a cut invalidates their later blocks.
"""

from collections.abc import Iterable
from itertools import accumulate

from jev_transform.policy import reasons
from jev_transform.policy.reasons import Reason
from jev_transform.policy.view import View
from jev_transform.provider.model import LOCAL, Model
from jev_transform.provider.rules import (
    TEMPLATE,
    UNKNOWN,
    Reasoning,
    binds_thinking,
    provider_drops_thinking,
    reasoning_rules,
)
from jev_transform.request import Trigger
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.sessions.session import Session
from jev_transform.transcript.messages import is_by_user


def reason_to_wait(view: View) -> Reason | None:
    """Returns why a cut must wait, unless the blocks that it invalidates can be left out by us or the provider."""
    if not _bound_among(view.session.history.reasoning_keys, view.session, view.model):
        return None
    if _can_drop_blocks(view) or (_needs_room(view) and provider_drops_thinking(view.model)):
        return None
    return reasons.BoundUntilNextPrompt() if view.session.abilities.drops_reasoning else reasons.BoundUntilRoomIsShort()


def invalidated(view: View, first_cut: int) -> list[CutRecord]:
    """Returns the cuts that leave out every bound block after message `first_cut`."""
    later = _bound_after(first_cut, view) if _can_drop_blocks(view) else []
    return [record_at(view.session, at, reasons.BoundToACut()) for at in later]


def may_bind(view: View) -> bool:
    """Tells whether the model that is about to reply binds its thinking, or is not known not to."""
    return _rules_of(view.model).binds


def left_stale(view: View) -> list[CutRecord]:
    """Returns the cuts that mend a session in which results were cut with no regard for the thinking after them."""
    if provider_drops_thinking(view.model) or not (
        binds_thinking(view.model) and view.session.abilities.drops_reasoning
    ):
        return []
    cut_at = [0] * len(view.session.history.messages)
    for entry, cut in view.session.stand_ins():
        cut_at[entry.message] = max(cut_at[entry.message], entry.message + cut.distance if cut else 0)
    latest = list(accumulate(cut_at, max))
    stale = (at for at in _bound_after(0, view) if latest[at - 1] > at)
    return [record_at(view.session, at, reasons.BoundToACut()) for at in stale]


def bound_tokens(view: View) -> dict[int, int]:
    """Returns, by message, the reasoning that the model would lose if an earlier message changed."""
    return {at: tokens_at(view.session, at) for at in _bound_after(0, view)}


def may_go(view: View) -> list[int]:
    """Returns the messages whose reasoning a deep cut may leave out."""
    if not view.session.abilities.drops_reasoning:
        return []
    sent = [at for at in _still_sent(view.session) if at not in view.session.applied.dropped]
    required = _required_among(sent, view.session, view.model)
    return [at for at in sent if at not in required]


def required_again(session: Session, model: Model) -> set[str]:
    """Returns the keys of the reasoning that was left out, and that a rewind or another model has made necessary."""
    keys = session.history.reasoning_keys
    required = _required_among([at for at, key in keys.items() if key in session.cuts], session, model)
    return {keys[at] for at in required.difference(_bound_among(required, session, model))}


def first_reply_of_turn(session: Session) -> int:
    """Returns the index of the first reply after the user's newest prompt, or of the one that is to come."""
    messages = session.history.messages
    prompts = (at for at in reversed(range(len(messages))) if is_by_user(messages[at]))
    after = range(next(prompts, -1) + 1, len(messages))
    return next((at for at in after if messages[at].role == "assistant"), len(messages))


def tokens_at(session: Session, message: int) -> int:
    is_sent = message not in session.applied.dropped
    return session.counted(session.history.reasoning_sizes.get(message, 0)) if is_sent else 0


def record_at(session: Session, message: int, reason: Reason) -> CutRecord:
    history = session.history
    key, size, distance = (
        history.reasoning_keys[message],
        history.reasoning_sizes[message],
        len(history.messages) - message,
    )
    return CutRecord(key, Action.DROP_REASONING, "", "", size, reason.code, "reasoning", distance=distance)


def _required_among(replies: list[int], session: Session, model: Model) -> set[int]:
    """With a fixed thinking budget, Claude refuses a turn whose first reply has lost its thinking."""
    first, own = first_reply_of_turn(session) if replies else 0, _rules_of(model).required
    return {
        at
        for at, rules in _with_rules(replies, session, model)
        if at == first or "always" in (own, rules.required) or (at > first and "in this turn" in (own, rules.required))
    }


def _bound_among(replies: Iterable[int], session: Session, model: Model) -> list[int]:
    bound = []
    for at, rules in _with_rules(replies, session, model):
        message = session.history.messages[at]
        may_be = message.signed and not message.reasoning_needs_calls
        if may_be if rules is UNKNOWN else rules.binds or (may_be and session.has_bound_thinking and not message.model):
            bound.append(at)
    return bound


def _bound_after(message: int, view: View) -> list[int]:
    return _bound_among((at for at in _still_sent(view.session) if at > message), view.session, view.model)


def _with_rules(replies: Iterable[int], session: Session, model: Model) -> list[tuple[int, Reasoning]]:
    """Pairs each reply with the rules of the model that wrote it."""
    own, writers = _rules_of(model), ((at, session.history.messages[at].model) for at in replies)
    return [(at, own if writer in ("", model.id) else reasoning_rules(writer)) for at, writer in writers]


def _rules_of(model: Model) -> Reasoning:
    return TEMPLATE if model.family is LOCAL else reasoning_rules(model.names)


def _still_sent(session: Session) -> list[int]:
    history = session.history
    return [at for at, key in history.reasoning_keys.items() if key not in session.cuts and at >= history.live_from]


def _needs_room(view: View) -> bool:
    return view.room.short or view.room.heavy or view.request.trigger in (Trigger.FULL, Trigger.DEEP)


def _can_drop_blocks(view: View) -> bool:
    """In mid-turn the model needs that turn's blocks. They go only for the budget, or if the request would fail."""
    session, request, room = view.session, view.request, view.room
    after_prompt = session.history.messages[-1].role == "user" and not request.mid_turn
    is_at_budget = room.short and room.ceiling == view.tuning.settings.budget
    would_fail = room.heavy or is_at_budget or (room.critical and not session.abilities.summarises)
    would_fail = would_fail or (_needs_room(view) and request.thinking_is_optional)
    is_forced = would_fail and not provider_drops_thinking(view.model)
    return (after_prompt or is_forced or request.trigger is Trigger.FULL) and session.abilities.drops_reasoning
