"""LiteLLM's proxy: `litellm_settings: {callbacks: [jev_transform.integrations.litellm.callback]}`."""

from functools import partial
from typing import Any

import anyio
from litellm.integrations.custom_logger import CustomLogger

from jev_transform.formats.usage import read_usage
from jev_transform.judges.waiting import run_in_thread
from jev_transform.library.gateway import Gateway, Incoming
from jev_transform.library.messages import front_end_for
from jev_transform.provider.model import Model

__all__ = ["callback"]

CALL_TYPES = ("acompletion", "completion", "anthropic_messages", "aresponses")
MOST_PENDING = 10_000


class JevCallback(CustomLogger):  # type: ignore[misc]
    """Prunes every request that passes the gateway. No failure of ours fails one."""

    def __init__(self) -> None:
        super().__init__()
        self._front_end = front_end_for("litellm", None, None)
        self._front_end.directory = ""  # The gateway's own folder is not its callers' project.
        self._gateway = Gateway(self._front_end, has_many_callers=True)
        self._pending: dict[str, tuple[str, int, int]] = {}
        """Of each request that awaits its answer, the conversation, the length and the `id` of the messages."""

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: dict[str, Any], call_type: str
    ) -> Any:
        if call_type not in CALL_TYPES or self._front_end.settings.compaction_disabled:
            return data
        incoming, messages = None, None
        try:
            headers = {name.lower(): value for name, value in data["proxy_server_request"]["headers"].items()}
            caller = [
                getattr(user_api_key_dict, name, None) for name in ("api_key", "team_id", "user_id", "end_user_id")
            ]
            if incoming := await run_in_thread(partial(self._gateway.read, dict(data), headers, owner=repr(caller))):
                with anyio.fail_after(self._gateway.deadline_s(int(headers.get("content-length", 0)))):
                    messages = await self._pruned(incoming, data)
        except Exception as error:
            self._front_end.warn_of(error, "The request goes on with no new cuts.")
            messages = self._gateway.with_stored_cuts(incoming) if incoming else None
        if incoming and messages is not None:
            data[incoming.field] = messages
        return data

    async def async_log_success_event(
        self, kwargs: dict[str, Any], response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        try:
            pending = self._pending.pop(kwargs.get("litellm_call_id", ""), None)
            if pending and (usage := read_usage(kwargs["standard_logging_object"]["metadata"]["usage_object"])):
                await run_in_thread(self._gateway.note_usage, *pending[:2], usage)
        except Exception as error:
            self._front_end.warn_of(error, "A reply's usage is not taken into account.")

    async def async_post_call_failure_hook(
        self, request_data: dict[str, Any], original_exception: Exception, *_: Any, **__: Any
    ) -> None:
        """LiteLLM has no way to try again with other messages, so it is the client's own next try that fits."""
        try:
            if pending := self._pending.pop(request_data.get("litellm_call_id", ""), None):
                await run_in_thread(self._gateway.retried, pending[0], pending[2], original_exception)
        except Exception as error:
            self._front_end.warn_of(error, "Nothing is learnt from the provider's error.")

    async def _pruned(self, incoming: Incoming, data: dict[str, Any]) -> Any:
        messages, outcome = await run_in_thread(self._gateway.prune, incoming, _model_behind(data["model"]))
        if incoming.kind == "turn":
            self._pending[data.get("litellm_call_id", "")] = (
                incoming.name,
                len(incoming.messages),
                id(incoming.messages),
            )
            if len(self._pending) > MOST_PENDING:
                del self._pending[next(iter(self._pending))]
        price = outcome.model.input_price / 1e6
        figures = {"tokens_left_out": outcome.hidden, "tokens_newly_cut": outcome.freed, "report": outcome.report}
        figures["dollars_saved"] = round(outcome.saving * price, 6)
        # On Anthropic's and the Responses routes, `metadata` is the client's own and goes to the provider.
        metadata = data["litellm_metadata" if "litellm_metadata" in data else "metadata"]
        metadata["spend_logs_metadata"] = {**(metadata.get("spend_logs_metadata") or {}), "jev_compaction": figures}
        return messages


def _model_behind(alias: str) -> Model:
    """Returns the model that the router has under this name, with the window that the gateway's config gives it."""
    from litellm.proxy import proxy_server

    listed = proxy_server.llm_router.get_model_list(model_name=alias) if proxy_server.llm_router else None
    if not listed:
        return Model(id=alias)
    windows = [(each.get("model_info") or {}).get("max_input_tokens") or 0 for each in listed]
    return Model(id=listed[0]["litellm_params"]["model"], window=min(filter(None, windows), default=0))


callback = JevCallback()
