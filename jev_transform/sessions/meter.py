"""Learns from the provider's usage what our estimates of size come to in its own tokens.

Between two replies, the count grows by the first reply and what followed it. Where that is mostly text, it gives the
rate. What the text does not explain is hidden reasoning, or the size of an attachment.
"""

from itertools import accumulate

from jev_transform.provider.model import LOCAL, Family, Model
from jev_transform.transcript.history import History
from jev_transform.transcript.messages import ATTACHMENT_TOKENS, Message, Usage, is_by_user

LEAST_SAMPLE = 150
"""Over less text than this, the wrappers of a message would count for too much."""
FAMILY_WEIGHT = 500
"""The family's rate counts as much as a sample of this size."""
MOST_SAMPLES = 25
PLAUSIBLE_RATES = (0.3, 4.5)
SUMMED = 1.6
"""A count that is this many times what it could be is a sum over several passes of the provider's own tools."""
LEAST_OUTPUT_SHARE = 0.6
"""An output count below this share of the reply's visible text is only that from the start of the stream."""


class Meter:
    """Follows one `History`, and corrects the sizes in it. Those stay in our units, to be multiplied by `rate`."""

    def __init__(self, history: History, rate: float = 0) -> None:
        """Starts from a `rate` that was learnt before, or else from that of the model's family."""
        self.history = history
        self.rate = rate or 1.0
        self.cache_life_s = 0
        """The cache's life, where the usage has shown it."""
        self.last_report: int | None = None
        """The newest reply whose usage we believe."""
        self.cut_before: set[int] = set()
        """The replies whose request had new cuts, so that its count says nothing about the text that was added."""
        self._samples = [(rate, FAMILY_WEIGHT)] if rate else []
        self._family_rate = 0.0
        self._read = self._newest_time = self._turn_start = 0

    @property
    def has_new_usage(self) -> bool:
        return any(message.usage for message in self.history.messages[self._read :])

    def catch_up(self, model: Model) -> int | None:
        """Reads the new messages. Returns the first one whose size may have changed, if any."""
        history, family = self.history, model.family
        family_rate = model.token_rate or family.token_rate
        if not self._samples or self._family_rate not in (0, family_rate):  # Another tokenizer counts from now on.
            self.rate, self._samples = family_rate, [(family_rate, FAMILY_WEIGHT)]
        self._family_rate, changed = family_rate, []
        for index in range(self._read, len(history.messages)):
            message = history.messages[index]
            if is_by_user(message) and not family.keeps_reasoning:
                changed += self._drop_reasoning(index, with_text=family is LOCAL)
            # The replies that a summary keeps follow it, but their usage is of the history before it.
            is_in_order = message.time is None or message.time >= self._newest_time
            self._newest_time = max(self._newest_time, message.time or 0)
            if message.usage and is_in_order and self._is_believable(index, message.usage, model):
                changed.append(index if self.last_report is None else self.last_report)
                self._learn_from(index, message.usage, family)
        self._read = len(history.messages)
        if changed:
            history.recount(min(changed))
        return min(changed, default=None)

    def _previous(self, index: int) -> tuple[int, Usage] | None:
        """Returns the reply just before this one, with its usage, if we believe that."""
        at, messages = self.last_report, self.history.messages
        if at is None or not (usage := messages[at].usage):
            return None
        is_next = all(each.role == "user" for each in messages[at + 1 : index])
        return (at, usage) if is_next and not any(each.replaces_earlier for each in messages[at : index + 1]) else None

    def _is_believable(self, index: int, usage: Usage, model: Model) -> bool:
        message = self.history.messages[index]
        if 0 < model.window < usage.prompt / SUMMED or message.replaces_earlier:
            return False
        if previous := self._previous(index):
            could_be = (
                previous[1].prompt + previous[1].output + self.rate * sum(self.history.sizes[previous[0] : index])
            )
            # No more can come from the cache than was sent before.
            return (usage.prompt if message.opaque else usage.cached) < SUMMED * could_be
        return not (message.opaque and message.other_tokens)

    def _learn_from(self, index: int, usage: Usage, family: Family) -> None:
        messages = self.history.messages
        if previous := self._previous(index):
            at, before = previous
            self._learn_from_growth(at, index, usage.prompt - before.prompt, before.output, is_local=family is LOCAL)
            if usage.cached > 0.8 * before.prompt and _idle_s(messages[at], messages[index]) > family.proves_long_s:
                self.cache_life_s = family.long_cache_s
        self.cache_life_s, self.last_report = usage.cache_life_s or self.cache_life_s, index
        if family is not LOCAL:  # A local model hides nothing.
            self._hide(index, usage.output / self.rate - self._visible(index))

    def _learn_from_growth(self, at: int, index: int, growth: int, output: int, *, is_local: bool) -> None:
        history, visible = self.history, self._visible(at)
        entries = history.by_message[at]
        after = sum(entry.tokens for entry in entries) + sum(history.sizes[at + 1 : index])
        if growth <= 0 or index in self.cut_before or any(entry.untouchable for entry in entries):
            return
        attached = [entry for entry in entries if entry.call.attachments]
        is_whole = output >= LEAST_OUTPUT_SHARE * visible * min(1, self.rate)
        if attached:
            # Only the provider knows what a PDF costs. A cut makes the growth too small, so no image is lowered.
            share = int((growth - output) / self.rate - after) // len(attached)
            for entry in attached:
                if share > ATTACHMENT_TOKENS or (share < 0 and not all(each.is_image for each in entry.call.media)):
                    change = max(share, ATTACHMENT_TOKENS - entry.tokens)
                    entry.tokens += change
                    history.sizes[at] += change
            return
        unexplained = growth / self.rate - after - visible + history.reasoning_sizes.get(at, 0)
        # Some chat templates give a model none of its earlier reasoning.
        if is_local and history.reasoning_sizes.get(at, 0) > max(0, 2 * unexplained):
            history.sizes[at] -= history.reasoning_sizes[at]
            history.reasoning_sizes[at] = 0
            return
        if not any(each.media for each in history.messages[at + 1 : index]):
            has_hidden = is_whole and at in history.reasoning_sizes
            self._add_sample(*((growth - output, after) if has_hidden else (growth, after + visible)))
        if at >= self._turn_start:
            room_for_reply = growth / self.rate - after
            self._hide(at, (min(room_for_reply, output / self.rate) if is_whole else room_for_reply) - visible)

    def _add_sample(self, counted: int, estimated: int) -> None:
        """Takes the median by size, which a reminder from the host or a cut between two requests cannot move."""
        if estimated >= LEAST_SAMPLE and PLAUSIBLE_RATES[0] <= counted / estimated <= PLAUSIBLE_RATES[1]:
            self._samples = [*self._samples[-MOST_SAMPLES:], (counted / estimated, estimated)]
            ordered = sorted(self._samples)
            weights = list(accumulate(size for _, size in ordered))
            self.rate = next(
                rate for (rate, _), below in zip(ordered, weights, strict=True) if 2 * below >= weights[-1]
            )

    def _visible(self, at: int) -> int:
        """Returns the size of what can be read in a reply, without its results."""
        return self.history.sizes[at] - sum(entry.tokens for entry in self.history.by_message[at]) - self._hidden(at)

    def _hidden(self, at: int) -> int:
        return self.history.reasoning_sizes.get(at, 0) - self.history.readable_reasoning.get(at, 0)

    def _hide(self, at: int, size: float) -> None:
        """Sets the size of the reasoning that a reply has beyond its text."""
        if at in self.history.reasoning_sizes:
            change = max(0, int(size)) - self._hidden(at)
            self.history.reasoning_sizes[at] += change
            self.history.sizes[at] += change

    def _drop_reasoning(self, prompt: int, *, with_text: bool) -> list[int]:
        """Follows a model that is given only the current turn's reasoning. Returns the messages that have shrunk."""
        history = self.history
        gone = {
            at: history.reasoning_sizes.get(at, 0) if with_text else self._hidden(at)
            for at in range(self._turn_start, prompt)
        }
        for at in filter(gone.get, gone):
            history.reasoning_sizes[at] -= gone[at]
            history.sizes[at] -= gone[at]
        self._turn_start = prompt
        return list(filter(gone.get, gone))


def _idle_s(before: Message, after: Message) -> float:
    return 0 if before.time is None or after.time is None else (after.time - before.time) / 1000
