"""The capability. Each run works on a copy of it, which holds that run's session."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

from pydantic_ai import FunctionToolset, RunContext, Tool, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, ValidatedToolArgs
from pydantic_ai.exceptions import RetryModelRequest, ToolFailed
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestContext

from jev_transform.config.environment import Overrides, with_tools
from jev_transform.config.settings import Role
from jev_transform.formats.usage import cache_life_asked
from jev_transform.integrations.pydantic_ai.messages import MESSAGES, results_in
from jev_transform.integrations.runs import SERVER_SIDE_HISTORY, Run, tokens_beside
from jev_transform.judges import Judge
from jev_transform.judges.waiting import run_in_thread
from jev_transform.library.messages import Outgoing, front_end_for
from jev_transform.provider.model import Model
from jev_transform.transcript.markers import RECALL_DESCRIPTION, RECALL_TOOL


class JevCapability(AbstractCapability[Any]):
    """Leaves old tool output out of each request. It adds the `jev_recall` tool, and guards the agent's writes."""

    def __init__(
        self, *, judge: Judge | None = None, settings: Overrides | None = None, tools: Mapping[str, Role] | None = None
    ) -> None:
        self._front_end = front_end_for("pydantic-ai", judge, with_tools(settings, tools))
        self._run = Run(self._front_end, MESSAGES, "")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy(self)
        own._run = Run(self._front_end, MESSAGES, ctx.conversation_id or "")
        return own

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([Tool(self._recall, takes_ctx=True, name=RECALL_TOOL, description=RECALL_DESCRIPTION)])

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if _has_server_side_history(request_context):
            self._front_end.log("warn", SERVER_SIDE_HISTORY)
            return request_context
        tools = request_context.model_request_parameters.function_tools
        if hints := {tool.name: tool.annotations.read_only for tool in tools if tool.annotations}:
            await run_in_thread(self._run.note_hints, hints)
        messages = await run_in_thread(self._run.pruned, request_context.messages, _outgoing(request_context))
        return replace(request_context, messages=messages)

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if await run_in_thread(self._run.retried, error) and request_context.attempt == 1:
            raise RetryModelRequest
        raise error

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: ValidatedToolArgs
    ) -> ValidatedToolArgs:
        if refusal := await run_in_thread(lambda: self._for_tools(ctx).refusal(call.tool_name, call.args_as_dict())):
            raise ToolFailed(refusal)
        return args

    async def _recall(self, ctx: RunContext[Any], query: str) -> Any:
        found = await run_in_thread(lambda: self._for_tools(ctx).recall(query))
        if isinstance(found, str):
            return found
        return results_in((self._run.messages or ())[found.row])[found.position].content

    def _for_tools(self, ctx: RunContext[Any]) -> Run:
        """Returns the run as of the request that led to a call."""
        replies = (at for at, message in enumerate(ctx.messages) if isinstance(message, ModelResponse))
        self._run.resume(ctx.messages[: max(replies, default=0)])
        return self._run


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
    known = Model(
        id=name,
        window=model.context_window or 0,
        drops_stale_thinking=retries,
        cache_life_s=cache_life_asked(_settings(request)),
    )
    offers_recall = any(tool.name == RECALL_TOOL for tool in parameters.function_tools)
    return Outgoing(known, tokens_beside(instructions, tools), offers_recall=offers_recall)


def _settings(request: ModelRequestContext) -> dict[str, Any]:
    return {**(request.model.settings or {}), **(request.model_settings or {})}


def _has_server_side_history(request: ModelRequestContext) -> bool:
    options = _settings(request)
    by_default = options.get("openai_transport") == "websocket"
    return bool(options.get("openai_previous_response_id", by_default) or options.get("openai_conversation_id"))
