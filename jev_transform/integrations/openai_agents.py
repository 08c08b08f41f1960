"""The OpenAI Agents SDK: `JevRunner().run(agent, input)` in place of `Runner.run(agent, input)`.

The SDK's filter alone learns neither the session nor the usage, and cannot add a tool. So we wrap the whole run.
"""

import inspect
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from jev_transform.config.environment import Overrides, with_tools
from jev_transform.config.settings import Role
from jev_transform.formats.chat import parsed
from jev_transform.formats.providers import PROVIDERS
from jev_transform.formats.usage import cache_life_asked
from jev_transform.integrations import needs_extra
from jev_transform.integrations.runs import SERVER_SIDE_HISTORY, Run, tokens_beside
from jev_transform.judges import Judge
from jev_transform.judges.waiting import run_in_thread
from jev_transform.library.messages import Outgoing, front_end_for
from jev_transform.provider.model import Model
from jev_transform.transcript.markers import RECALL_DESCRIPTION, RECALL_TOOL
from jev_transform.transcript.messages import Usage

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        FunctionTool,
        ModelRetrySettings,
        ModelSettings,
        RetryDecision,
        RetryPolicyContext,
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

    def __init__(
        self, *, judge: Judge | None = None, settings: Overrides | None = None, tools: Mapping[str, Role] | None = None
    ) -> None:
        self._front_end = front_end_for("openai-agents", judge, with_tools(settings, tools))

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
            self._front_end.log("warn", SERVER_SIDE_HISTORY)
            yield options
            return
        config = options.get("run_config") or RunConfig()
        config = RunConfig(**config) if isinstance(config, dict) else config
        name = getattr(options.get("session"), "session_id", None) or config.group_id or ""
        run = Run(self._front_end, PROVIDERS, str(name))
        hooks = _Hooks(run, config, options.get("hooks") or RunHooks())
        if paused:  # It will call the tools that waited for approval before it makes a request.
            hooks.paused = _history_of(paused)
        _equip(agent)
        token = _current.set(hooks)
        try:
            config = replace(config, call_model_input_filter=hooks.filter, model_settings=hooks.settings)
            yield options | {"hooks": hooks, "run_config": config}
        except Exception as error:
            if hooks.awaits_reply:  # If this is a refusal for size, the next run is cut to fit.
                run.retried(error)
            raise
        finally:
            _current.reset(token)


class _Hooks(RunHooks[Any]):
    """One run's hooks and filter. The caller's own are called too."""

    def __init__(self, run: Run, config: RunConfig, hooks: RunHooks[Any]) -> None:
        self.paused: list[Any] | None = None
        """The history of a run that resumes after an approval."""
        self._run = run
        self._config, self._hooks = config, hooks
        self._usage: Usage | None = None
        self.settings = replace(config.model_settings or ModelSettings())
        """The run's model settings. Their `retry` is set before each request, since it depends on the agent."""
        self.awaits_reply = False
        """An exception now is the provider's, and not a tool's."""
        self._sent: list[Any] = []
        """The SDK's own list of the newest request's items."""
        for name in vars(RunHooksBase):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(hooks, name))

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        _equip(agent)
        await self._hooks.on_agent_start(context, agent)

    async def on_llm_start(
        self, context: Any, agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        if _current.get() is self:
            self._sent, self.awaits_reply = input_items, True
        await self._hooks.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: Any) -> None:
        spent = response.usage
        usage = Usage(
            prompt=spent.input_tokens, cached=spent.input_tokens_details.cached_tokens, output=spent.output_tokens
        )
        self._usage, self.awaits_reply = usage if usage.prompt else None, False
        await self._hooks.on_llm_end(context, agent, response)

    async def filter(self, data: CallModelData[Any]) -> ModelInputData:
        given = self._config.call_model_input_filter(data) if self._config.call_model_input_filter else data.model_data
        request = await given if inspect.isawaitable(given) else given
        own_retry = self._config.model_settings.retry if self._config.model_settings else None
        if _current.get() is not self:  # An agent that is called as a tool inherits the filter and the settings.
            self.settings.retry = own_retry
            return request
        tools = [
            (tool.name, tool.description, tool.params_json_schema)
            for tool in data.agent.tools
            if isinstance(tool, FunctionTool)
        ]
        outgoing = Outgoing(self._model_of(data.agent), tokens_beside(request.instructions or "", tools))
        if data.agent.mcp_servers:
            await run_in_thread(lambda: self._run.note_hints(_read_only_hints(data.agent)))
        items = await run_in_thread(self._run.pruned, request.input, outgoing, self._usage)
        has_own_retry = own_retry or data.agent.model_settings.retry
        self.settings.retry = own_retry if has_own_retry else ModelRetrySettings(1, policy=self._after_refusal)
        return ModelInputData(items, request.instructions)

    async def _after_refusal(self, failure: RetryPolicyContext) -> RetryDecision:
        """The SDK sends the same list again without calling the filter, so the new cuts are made in that list."""
        if smaller := await run_in_thread(self._run.retried, failure.error):
            self._sent[:] = smaller
        return RetryDecision(retry=bool(smaller), delay=0)

    def for_tools(self) -> Run:
        """Returns the run as of the request that led to a call."""
        if self.paused is not None:
            self._run.resume(self.paused)
        return self._run

    def _model_of(self, agent: Agent[Any]) -> Model:
        model = self._config.model or agent.model or get_default_model()
        name = model if isinstance(model, str) else str(getattr(model, "model", ""))
        return Model(
            id=name, cache_life_s=cache_life_asked(vars(agent.model_settings.resolve(self._config.model_settings)))
        )


_current: ContextVar[_Hooks | None] = ContextVar("jev_run", default=None)
_equipping = threading.Lock()
if hasattr(os, "register_at_fork"):  # A child would inherit a lock that nobody releases.
    os.register_at_fork(
        before=_equipping.acquire, after_in_parent=_equipping.release, after_in_child=_equipping.release
    )


def _read_only_hints(agent: Agent[Any]) -> dict[str, object]:
    tools = (tool for server in agent.mcp_servers for tool in server.cached_tools or ())
    return {
        tool.name: tool.annotations.model_dump(by_alias=True).get("readOnlyHint") for tool in tools if tool.annotations
    }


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
    hooks = _current.get()
    assert hooks, "The tool is offered only within a run."
    found = await run_in_thread(lambda: hooks.for_tools().recall(query))
    if isinstance(found, str):
        return found
    return [{**part, "type": part["type"].removeprefix("input_")} for part in found.block.content]


async def _guard(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
    call, hooks = data.context, _current.get()
    # This is the tool's own task. An agent that the tool runs has another conversation, and must not see ours.
    _current.set(None)
    arguments = parsed(call.tool_arguments)
    if hooks and (refusal := await run_in_thread(lambda: hooks.for_tools().refusal(call.tool_name, arguments))):
        return ToolGuardrailFunctionOutput.reject_content(refusal)
    return ToolGuardrailFunctionOutput.allow()


_GUARD: ToolInputGuardrail[Any] = ToolInputGuardrail(_guard, name="jev_write_guard")
_RECALL = function_tool(
    _recall,
    name_override=RECALL_TOOL,
    description_override=RECALL_DESCRIPTION,
    is_enabled=lambda context, agent: _current.get() is not None,
)
