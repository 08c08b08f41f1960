"""The capability. Each run works on a copy of it, which holds that run's conversation."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

from pydantic_ai import FunctionToolset, RunContext, Tool, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, ValidatedToolArgs
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestContext

from jev_transform.conversation.markers import RECALL_TOOL
from jev_transform.integrations.conversations import (
    RECALL_DESCRIPTION,
    SERVER_SIDE_HISTORY,
    Conversation,
    Conversations,
    tokens_beside,
)
from jev_transform.integrations.pydantic_ai.messages import MESSAGES, results_in
from jev_transform.judges import Judge
from jev_transform.library.overrides import Overrides
from jev_transform.library.pruner import Outgoing
from jev_transform.provider.model import Model


class JevCapability(AbstractCapability[Any]):
    """Leaves old tool output out of each request. It adds the `jev_recall` tool, and guards the agent's writes."""

    def __init__(self, *, judge: Judge | None = None, settings: Overrides | None = None) -> None:
        self._conversations = Conversations("pydantic-ai", MESSAGES, judge, settings)
        self._conversation = Conversation(self._conversations, "")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy(self)
        own._conversation = Conversation(self._conversations, ctx.conversation_id or "")
        return own

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([Tool(self._recall, takes_ctx=True, name=RECALL_TOOL, description=RECALL_DESCRIPTION)])

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if _has_server_side_history(request_context):
            self._conversations.log("warn", SERVER_SIDE_HISTORY)
            return request_context
        self._conversation.follow(request_context.messages)
        return replace(request_context, messages=await self._conversation.pruned_async(_outgoing(request_context)))

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: ValidatedToolArgs
    ) -> ValidatedToolArgs:
        if refusal := self._for_tools(ctx).refusal(call.tool_name, call.args_as_dict()):
            raise ToolFailed(refusal)
        return args

    async def _recall(self, ctx: RunContext[Any], query: str) -> Any:
        conversation = self._for_tools(ctx)
        found = conversation.recall(query)
        if isinstance(found, str):
            return found
        return results_in((conversation.messages or ())[found.row])[found.position].content

    def _for_tools(self, ctx: RunContext[Any]) -> Conversation:
        """A run that resumes after an approval calls tools before it has made a request."""
        if self._conversation.messages is None:
            replies = [at for at, message in enumerate(ctx.messages) if isinstance(message, ModelResponse)]
            self._conversation.follow(ctx.messages[: max(replies, default=0)])
        return self._conversation


def _outgoing(request: ModelRequestContext) -> Outgoing:
    model, parameters = request.model, request.model_request_parameters
    instructions = "\n".join(part.content for part in parameters.instruction_parts or ())
    tools = [
        (tool.name, tool.description, tool.parameters_json_schema)
        for tool in [*parameters.function_tools, *parameters.output_tools]
    ]
    # When Anthropic rejects thinking after a cut, pydantic-ai asks again with `drop_block`, unless told to fail.
    retries = model.system == "anthropic" and "error" not in str(_settings(request).get("anthropic_thinking"))
    name = f"{model.system}/{model.model_name}"
    known = Model(id=name, window=model.context_window or 0, drops_stale_thinking=retries)
    offers_recall = any(tool.name == RECALL_TOOL for tool in parameters.function_tools)
    return Outgoing(known, tokens_beside(instructions, tools), offers_recall=offers_recall)


def _settings(request: ModelRequestContext) -> dict[str, Any]:
    return {**(request.model.settings or {}), **(request.model_settings or {})}


def _has_server_side_history(request: ModelRequestContext) -> bool:
    options = _settings(request)
    by_default = options.get("openai_transport") == "websocket"
    return bool(options.get("openai_previous_response_id", by_default) or options.get("openai_conversation_id"))
