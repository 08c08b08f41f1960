"""Checks the removal of calls from one message against the providers' rules of form.

A new cut is checked before it is made, and every cut again as it is applied, since the history may have changed.
"""

from collections.abc import Collection, Sequence

from jev_transform.provider.rules import Form
from jev_transform.transcript.messages import Message, Status


def broken_rule(
    messages: Sequence[Message], at: int, removed: Collection[int], *, drops_reasoning: bool
) -> Form | None:
    """Returns a rule that message `at` would break without the calls at these places."""
    if not removed:
        return None
    message = messages[at]
    keeps_a_call, keeps_reasoning = len(removed) < len(message.calls), bool(message.reasoning) and not drops_reasoning
    if any(message.calls[place].opaque for place in removed):
        return Form.UNKNOWN_STAYS
    if keeps_reasoning and message.reasoning_needs_calls:
        return Form.ITEMS_TOGETHER
    is_beside_system = any(each.follows_system for each in messages[at : at + 2])
    lacks_a_result = message.is_answered_late or any(call.status is Status.RUNNING for call in message.calls)
    # A system message needs a result before it, and a late result needs a reply before it.
    if (is_beside_system and lacks_a_result) or (message.holds_late_result and not keeps_a_call):
        return Form.SYSTEM_IN_PLACE
    if keeps_a_call:
        return Form.FIRST_CALL_SIGNED if message.signed and not message.signatures and 0 in removed else None
    if keeps_reasoning and not any(map(str.strip, message.texts)):
        return Form.NOT_ONLY_THINKING
    return Form.SYSTEM_IN_PLACE if is_beside_system else None
