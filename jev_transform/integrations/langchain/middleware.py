"""The middleware. The agent's state carries the cuts, so any process can serve a thread's next request."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr, ToolCallRequest
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.runtime import ExecutionInfo
from langgraph.types import Command

from jev_transform.config.environment import Overrides, with_tools
from jev_transform.config.settings import Role
from jev_transform.formats.reader import MESSAGES_WITH_MARKS
from jev_transform.formats.usage import cache_life_asked
from jev_transform.integrations.langchain.messages import MESSAGES
from jev_transform.integrations.runs import SERVER_SIDE_HISTORY, Run, tokens_beside
from jev_transform.judges import Judge
from jev_transform.judges.waiting import run_in_thread
from jev_transform.library.messages import Outgoing, front_end_for
from jev_transform.provider.model import Model
from jev_transform.transcript.markers import RECALL_DESCRIPTION, RECALL_TOOL

STATE_KEY = "jev_compaction"
FIRST_KEY = "jev_first_message"
MOST_SIZES = 100_000

_Response = ModelResponse[Any]
_ToolAnswer = ToolMessage | Command[Any]


class JevState(AgentState[Any]):
    jev_compaction: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    jev_first_message: NotRequired[Annotated[str | None, PrivateStateAttr]]


class JevMiddleware(AgentMiddleware[JevState, Any, Any]):
    """Leaves old tool output out of each request. It adds the `jev_recall` tool, and guards the agent's writes."""

    state_schema = JevState

    def __init__(
        self, *, judge: Judge | None = None, settings: Overrides | None = None, tools: Mapping[str, Role] | None = None
    ) -> None:
        self._front_end = front_end_for("langchain", judge, with_tools(settings, tools))
        self._as_sent: dict[str | None, int] = {}
        """The size of each message that a cut has changed, by its id."""
        self.tools = [StructuredTool.from_function(self._recall, name=RECALL_TOOL, description=RECALL_DESCRIPTION)]

    def count_tokens(self, messages: Iterable[Any]) -> int:
        """Counts the messages as they were last sent. Pass it to `SummarizationMiddleware` as its `token_counter`."""
        sizes = ((each, self._as_sent.get(getattr(each, "id", None))) for each in messages)
        return sum(count_tokens_approximately([each]) if size is None else size for each, size in sizes)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], _Response]
    ) -> _Response | ExtendedModelResponse[Any]:
        if not (run := self._run_for(request)):
            return handler(request)
        try:
            response = handler(self._with(request, self._pruned(request, run)))
        except Exception as error:
            if not (smaller := run.retried(error)):
                raise
            response = handler(self._with(request, smaller))
        return _with_state(response, request, run)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[_Response]]
    ) -> _Response | ExtendedModelResponse[Any]:
        if not (run := await run_in_thread(self._run_for, request)):
            return await handler(request)
        try:
            response = await handler(self._with(request, await run_in_thread(self._pruned, request, run)))
        except Exception as error:
            if not (smaller := await run_in_thread(run.retried, error)):
                raise
            response = await handler(self._with(request, smaller))
        return _with_state(response, request, run)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolAnswer]
    ) -> _ToolAnswer:
        return self._refusal(request) or handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolAnswer]]
    ) -> _ToolAnswer:
        return await run_in_thread(self._refusal, request) or await handler(request)

    def _run_for(self, request: ModelRequest[Any]) -> Run | None:
        if _has_server_side_history(request):
            self._front_end.log("warn", SERVER_SIDE_HISTORY)
            return None
        return self._run(request.state, request.runtime)

    def _pruned(self, request: ModelRequest[Any], run: Run) -> list[Any]:
        run.note_hints({tool.name: _read_only_hint(tool) for tool in request.tools if isinstance(tool, BaseTool)})
        return run.pruned(request.messages, _outgoing(request))

    def _with(self, request: ModelRequest[Any], sent: list[Any]) -> ModelRequest[Any]:
        """Returns the request with these messages in place of its own, and notes their sizes."""
        as_sent = {message.id: message for message in sent}
        if len(self._as_sent) > MOST_SIZES:
            self._as_sent.clear()
        for message in request.messages:
            if (own := as_sent.get(message.id)) is message:
                self._as_sent.pop(message.id, None)
            else:
                self._as_sent[message.id] = count_tokens_approximately([own]) if own else 0
        return request.override(messages=sent)

    def _recall(self, query: str, runtime: ToolRuntime[Any, Any]) -> Any:
        found = self._for_tools(runtime).recall(query)
        return found if isinstance(found, str) else found.block.content

    def _refusal(self, request: ToolCallRequest) -> ToolMessage | None:
        call = request.tool_call
        if not (request.runtime.state.get(STATE_KEY) or {}).get("cuts"):
            return None
        refusal = self._for_tools(request.runtime).refusal(call["name"], call["args"])
        return ToolMessage(refusal, tool_call_id=call["id"], name=call["name"], status="error") if refusal else None

    def _for_tools(self, runtime: ToolRuntime[Any, Any]) -> Run:
        """Returns the run as of the request that led to this call."""
        run, messages = self._run(runtime.state, runtime), runtime.state["messages"]
        replies = (at for at in reversed(range(len(messages))) if isinstance(messages[at], AIMessage))
        run.follow(messages[: next(replies, 0)])
        return run

    def _run(self, state: Mapping[str, Any], runtime: object) -> Run:
        info: ExecutionInfo | None = getattr(runtime, "execution_info", None)
        label = str(info.thread_id) if info and info.thread_id else ""
        if info and label and (parent := info.checkpoint_ns.rpartition("|")[0]):  # A subagent has its parent's id.
            label = f"{label}/{parent}"
        return Run(self._front_end, MESSAGES, label, state.get(STATE_KEY), key=(label, _first_id(state)))


def _with_state(response: _Response, request: ModelRequest[Any], run: Run) -> ExtendedModelResponse[Any]:
    update = {STATE_KEY: run.state, FIRST_KEY: _first_id(request.state)}
    return ExtendedModelResponse(response, Command(update=update) if run.state else None)


def _first_id(state: Mapping[str, Any]) -> str | None:
    """Returns the id of the message with which the conversation began, also after a summary has replaced it."""
    return state.get(FIRST_KEY) or next((message.id for message in state.get("messages", ())), None)


def _read_only_hint(tool: BaseTool) -> object:
    """Returns the tool's MCP annotation, from where `langchain.mcp` or `langchain-mcp-adapters` puts it."""
    match tool.metadata:
        case {"mcp": {"tool": {"annotations": {"read_only_hint": hint} | {"readOnlyHint": hint}}}} | {
            "readOnlyHint": hint
        }:
            return hint
    return None


def _outgoing(request: ModelRequest[Any]) -> Outgoing:
    model = request.model
    names = (getattr(model, field, None) for field in ("model", "model_name", "model_id"))
    window = (getattr(model, "profile", None) or {}).get("max_input_tokens") or 0
    tools = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools]
    name = next((name for name in names if name and isinstance(name, str)), "")
    thinking = request.model_settings.get("thinking") or getattr(model, "thinking", None)
    options = [
        request.model_settings,
        getattr(model, "model_kwargs", None),
        *(each.content for each in request.messages[-MESSAGES_WITH_MARKS:]),
    ]
    known = Model(
        id=name,
        window=window,
        cache_life_s=cache_life_asked(options),
        drops_stale_thinking="drop_block" in str(thinking),
    )
    offers_recall = any(getattr(tool, "name", None) == RECALL_TOOL for tool in request.tools)
    return Outgoing(known, tokens_beside(request.system_prompt or "", tools), offers_recall=offers_recall)


def _has_server_side_history(request: ModelRequest[Any]) -> bool:
    options = {**(getattr(request.model, "model_kwargs", None) or {}), **request.model_settings}
    chained = getattr(request.model, "use_previous_response_id", False)
    return bool(chained or options.get("previous_response_id") or options.get("conversation"))
