"""What providers demand of a request that has been changed, each rule with its source.

`sessions/validity.py` holds every edit to the rules of form, and `policy/thinking.py` to those of reasoning.
"""

import re
from enum import Enum
from functools import lru_cache
from typing import Literal, NamedTuple

from jev_transform.provider.model import LOCAL, Model, family_of, version_in


class Form(Enum):
    """The rules for one message. No provider minds them being kept, so they hold for all."""

    NOT_ONLY_THINKING = "Anthropic, Messages API: an assistant message must not end with a thinking block."
    SYSTEM_IN_PLACE = "Anthropic, Messages API: a system message stands between a user's message and a reply."
    ITEMS_TOGETHER = "OpenAI, reasoning guide: a reasoning item is refused without the item that it led to."
    FIRST_CALL_SIGNED = "Google, thought signatures: of parallel calls only the first is signed, and it is required."
    UNKNOWN_STAYS = (
        "Anthropic, browser toolset: a result must keep its `browser_state`. Any unknown block may be alike."
    )


class Reasoning(NamedTuple):
    """The rules for the reasoning that the models of one maker write, from one version on."""

    maker: str
    source: str
    since: tuple[int, int] = (0, 0)
    binds: bool = False
    """A block is refused, or dropped, once anything before it has changed."""
    drops_stale: bool = False
    """The provider leaves such a block out by itself."""
    required: Literal["never", "in this turn", "always"] = "never"
    """When a reply that made a call is refused without its reasoning."""


UNKNOWN = Reasoning("", "We take the course that no provider refuses.", binds=True, required="in this turn")
TEMPLATE = Reasoning("", "A local server only fills in a chat template, and checks no reasoning.")
REASONING = (
    Reasoning("claude", "Anthropic, extended thinking: `prefix_mismatch_behavior`", (5, 1), binds=True),
    Reasoning("claude", "Anthropic, extended thinking: earlier thinking blocks may be left out"),
    Reasoning("gpt", "OpenAI, Responses API: `prefix_mismatch`", (6, 2), binds=True, drops_stale=True),
    Reasoning("gpt", "OpenAI, reasoning guide: reasoning items may be left out"),
    Reasoning("deepseek", "DeepSeek, thinking mode: `reasoning_content` must be passed back", required="always"),
    Reasoning("kimi", "Moonshot, thinking models: `reasoning_content` stays with each call", required="in this turn"),
    Reasoning("mimo", "Xiaomi, MiMo API: `reasoning_content` stays with each call", required="in this turn"),
    Reasoning("gemini", "Google, thought signatures: each call of the turn needs its own", required="in this turn"),
)
_O_SERIES = re.compile(r"(?<![\w.-])o[134]\b")
"""OpenAI's o1, o3 and o4, which have the rules of the GPT models of their time."""


@lru_cache(maxsize=256)
def reasoning_rules(names: str) -> Reasoning:
    """Returns the rules for a model. A name with no version may be an alias for the newest."""
    if family_of(names := names.lower()) is LOCAL:
        return TEMPLATE
    names = _O_SERIES.sub("gpt-4", names)
    version = version_in(names) or ((99, 0) if "gpt" not in names or "latest" in names else (0, 0))
    return next((each for each in REASONING if each.maker in names and version >= each.since), UNKNOWN)


def binds_thinking(model: Model) -> bool:
    """Tells whether this model is known to bind its thinking."""
    rules = reasoning_rules(model.names)
    return rules.binds and rules is not UNKNOWN


def provider_drops_thinking(model: Model) -> bool:
    """Tells whether the provider leaves stale blocks out by itself, and does not fail the request."""
    return model.drops_stale_thinking or reasoning_rules(model.names).drops_stale
