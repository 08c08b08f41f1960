"""The OpenAI Agents SDK: `JevRunner().run(agent, input)` in place of `Runner.run(agent, input)`.

The SDK's filter alone learns neither the session nor the usage, and cannot add a tool. So we wrap the whole run.
"""

import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from jev_transform.conversation.markers import RECALL_TOOL
from jev_transform.conversation.transcript import Usage
from jev_transform.integrations import needs_extra
from jev_transform.integrations.conversations import (
    RECALL_DESCRIPTION,
    SERVER_SIDE_HISTORY,
    Conversation,
    Conversations,
    tokens_beside,
)
from jev_transform.judges import Judge
from jev_transform.library.formats import PROVIDERS
from jev_transform.library.formats.chat import parsed
from jev_transform.library.overrides import Overrides
from jev_transform.library.pruner import Outgoing
from jev_transform.provider.model import Model

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        FunctionTool,
        RunConfig,
        RunHooks,
        Runner,
        RunResult,
        RunResultStreaming,
        RunState,
        ToolGuardrailFunctionOutput,
        ToolInputGuardrail,
        ToolInputGuardrailData,
        function_tool,
    )
    from agents.lifecycle import RunHooksBase
    from agents.models import get_default_model
    from agents.run_config import CallModelData, ModelInputData

__all__ = ["JevRunner"]

_Input = str | list[Any] | RunState[Any]
_SERVER_SIDE_OPTIONS = ("previous_response_id", "auto_previous_response_id", "conversation_id")


class JevRunner:
    """Runs agents as `Runner` does, with the same arguments, and leaves old tool output out of each request.

    Each agent that it runs gains the `jev_recall` tool and a guardrail on its tools. Both are idle in any other run.
    """

    def __init__(self, *, judge: Judge | None = None, settings: Overrides | None = None) -> None:
        self._conversations = Conversations("openai-agents", PROVIDERS, judge, settings)

    async def run(self, starting_agent: Agent[Any], input: _Input, **options: Any) -> RunResult:
        with self._pruning(starting_agent, input, options) as ours:
            return await Runner.run(starting_agent, input, **ours)

    def run_sync(self, starting_agent: Agent[Any], input: _Input, **options: Any) -> RunResult:
        with self._pruning(starting_agent, input, options) as ours:
            return Runner.run_sync(starting_agent, input, **ours)

    def run_streamed(self, starting_agent: Agent[Any], input: _Input, **options: Any) -> RunResultStreaming:
        with self._pruning(starting_agent, input, options) as ours:
            return Runner.run_streamed(starting_agent, input, **ours)

    @contextmanager
    def _pruning(self, agent: Agent[Any], input: _Input, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Gives the options for `Runner`. The tasks that it starts meanwhile inherit the run."""
        paused = {}
        if isinstance(input, RunState):
            with suppress(Exception):  # A state that the SDK cannot export is resumed with no guard on its first calls.
                paused = input.to_json(context_serializer=lambda _: {})
        if any(options.get(name) or paused.get(name) for name in _SERVER_SIDE_OPTIONS):
            self._conversations.log("warn", SERVER_SIDE_HISTORY)
            yield options
            return
        config = options.get("run_config") or RunConfig()
        config = RunConfig(**config) if isinstance(config, dict) else config
        name = getattr(options.get("session"), "session_id", None) or config.group_id or ""
        run = _Run(Conversation(self._conversations, str(name)), config, options.get("hooks") or RunHooks())
        if paused:  # It will call the tools that waited for approval before it makes a request.
            run.conversation.follow(_history_of(paused))
        _equip(agent)
        token = _current.set(run)
        try:
            yield options | {"hooks": run, "run_config": replace(config, call_model_input_filter=run.filter)}
        finally:
            _current.reset(token)


class _Run(RunHooks[Any]):
    """One run's hooks and filter. The caller's own are called too."""

    def __init__(self, conversation: Conversation, config: RunConfig, hooks: RunHooks[Any]) -> None:
        self.conversation = conversation
        self._config, self._hooks = config, hooks
        self._usage: Usage | None = None
        for name in vars(RunHooksBase):
            if name.startswith("on_") and name not in vars(_Run):
                setattr(self, name, getattr(hooks, name))

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        _equip(agent)
        await self._hooks.on_agent_start(context, agent)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: Any) -> None:
        spent = response.usage
        usage = Usage(
            prompt=spent.input_tokens, cached=spent.input_tokens_details.cached_tokens, output=spent.output_tokens
        )
        self._usage = usage if usage.prompt else None
        await self._hooks.on_llm_end(context, agent, response)

    async def filter(self, data: CallModelData[Any]) -> ModelInputData:
        given = self._config.call_model_input_filter(data) if self._config.call_model_input_filter else data.model_data
        request = await given if inspect.isawaitable(given) else given
        if _current.get() is not self:  # An agent that is called as a tool inherits the filter.
            return request
        self.conversation.follow(request.input, self._usage)
        tools = [
            (tool.name, tool.description, tool.params_json_schema)
            for tool in data.agent.tools
            if isinstance(tool, FunctionTool)
        ]
        outgoing = Outgoing(self._model_of(data.agent), tokens_beside(request.instructions or "", tools))
        return ModelInputData(await self.conversation.pruned_async(outgoing), request.instructions)

    def _model_of(self, agent: Agent[Any]) -> Model:
        model = self._config.model or agent.model or get_default_model()
        return Model(id=model if isinstance(model, str) else str(getattr(model, "model", "")))


_current: ContextVar[_Run | None] = ContextVar("jev_run", default=None)
_equipping = threading.Lock()


def _history_of(paused: dict[str, Any]) -> list[Any]:
    first = paused["original_input"]
    items = [each["raw_item"] for each in paused["generated_items"] if each["type"] != "tool_approval_item"]
    return [*([{"role": "user", "content": first}] if isinstance(first, str) else first), *items]


def _equip(agent: Agent[Any]) -> None:
    """The SDK fails a run if another one changes its agent's tools, so that must happen only once."""
    with _equipping:
        if not any(tool.name == RECALL_TOOL for tool in agent.tools):
            agent.tools = [*agent.tools, _RECALL]
        tools: list[Any] = [tool for tool in agent.tools if isinstance(tool, FunctionTool) and tool is not _RECALL]
        for owner in tools + agent.mcp_servers:
            if _GUARD not in (guardrails := owner.tool_input_guardrails or []):
                owner.tool_input_guardrails = [*guardrails, _GUARD]


async def _recall(query: str) -> Any:
    run = _current.get()
    assert run, "The tool is offered only within a run."
    found = run.conversation.recall(query)
    if isinstance(found, str):
        return found
    return [{**part, "type": part["type"].removeprefix("input_")} for part in found.block.content]


def _guard(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
    call, run = data.context, _current.get()
    # This is the tool's own task. An agent that the tool runs has another conversation, and must not see ours.
    _current.set(None)
    if run and (refusal := run.conversation.refusal(call.tool_name, parsed(call.tool_arguments))):
        return ToolGuardrailFunctionOutput.reject_content(refusal)
    return ToolGuardrailFunctionOutput.allow()


_GUARD: ToolInputGuardrail[Any] = ToolInputGuardrail(_guard, name="jev_write_guard")
_RECALL = function_tool(
    _recall,
    name_override=RECALL_TOOL,
    description_override=RECALL_DESCRIPTION,
    is_enabled=lambda context, agent: _current.get() is not None,
)
