"""Only the provider's refusal of this request for its size teaches a limit, and a larger success undoes that."""

import pytest

from jev_transform import Compactor
from jev_transform.formats.overflow import Overflow, overflow_in
from jev_transform.store.ledger import ledger_path
from tests.jev_transform.library import chats

HISTORY = [chats.user(), *(each for at in range(12) for each in chats.openai(f"notes/{at}"))]
REPLY = [{"role": "assistant", "content": "I see."}, chats.user()]


class StatusError(Exception):
    def __init__(self, status_code, text):
        super().__init__(text)
        self.status_code = status_code


@pytest.mark.parametrize(
    ("error", "learnt"),
    [
        ("Error code: 400 - prompt is too long: 210,000 tokens > 200,000 maximum", Overflow(210_000, 200_000)),
        ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", Overflow(190_000, 200_000)),
        ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", (1200000, 1048576)),
        ("Input tokens exceed the configured limit of 272000 tokens.", Overflow(0, 272_000)),
        ("This model's maximum prompt length is 131072 but the request contains 140000 tokens.", (0, 131_072)),
        ("the model is loaded with context length of only 4096 tokens", Overflow(0, 4096)),
        ("Input is too long for requested model.", Overflow()),
        ("Your input exceeds the context window of this model.", Overflow()),
        ({"type": "capability_rejected", "reason": "prompt_too_long"}, Overflow()),
        (b'{"error": {"type": "request_too_large"}}', Overflow(is_for_bytes=True)),
        (StatusError(413, "<html>nginx</html>"), Overflow(is_for_bytes=True)),
    ],
)
def test_refusal_is_read_in_the_words_of_each_provider(error, learnt):
    assert overflow_in(error) == Overflow(*learnt)


@pytest.mark.parametrize(
    "error",
    [
        "Error code: 400 - Unknown parameter: 'web_search.context_size'.",
        "The long context window beta is not available for this account.",
        "Error code: 429 - input tokens exceed the limit of 30,000",
        StatusError(500, "A worker crashed: maximum context length is 8192 tokens"),
        StatusError(413, "Request too large on tokens per minute (TPM): Limit 6000"),
        ValueError("context limit must be a number"),
    ],
)
def test_error_that_only_mentions_a_context_or_a_limit_teaches_nothing(error):
    compactor = Compactor(model="gpt-5.4", settings={"JEV_MODE": "room"})
    compactor.compact(HISTORY)

    assert not compactor.refused(error) and compactor.compact(HISTORY).messages == HISTORY


@pytest.mark.parametrize("error", ["prompt is too long: 21000 tokens > 16000 maximum", "request_too_large"])
@pytest.mark.parametrize("has_reply", [False, True])
def test_limit_is_forgotten_once_a_larger_request_has_had_a_reply(error, has_reply):
    compactor, large = Compactor(model="gpt-5.4"), [*HISTORY, *REPLY, chats.user(chats.LONG * 20)]
    compactor.compact(HISTORY)

    assert compactor.refused(error) and compactor.compact(large).stats.too_large
    assert compactor.compact(large + (REPLY if has_reply else [chats.user()])).stats.too_large is not has_reply


@pytest.mark.parametrize("can_fit", [True, False])
def test_too_large_is_true_to_the_request_while_the_ledger_is_unusable(can_fit):
    ledger_path().mkdir(parents=True)
    history = HISTORY if can_fit else [*HISTORY, *REPLY, chats.user(chats.LONG * 20)]
    stats = Compactor(model="gpt-5.4", session="chat", settings={"JEV_CONTEXT_LIMIT": 16_000}).compact(history).stats

    assert stats.too_large is not can_fit and (stats.tokens_after < 16_000 < stats.tokens_before) is can_fit
