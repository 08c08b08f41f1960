"""The middleware. The agent's state carries the cuts, so any process can serve a thread's next request."""

import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr, ToolCallRequest
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.runtime import ExecutionInfo
from langgraph.types import Command

from jev_transform.conversation.markers import RECALL_TOOL
from jev_transform.integrations.conversations import (
    RECALL_DESCRIPTION,
    SERVER_SIDE_HISTORY,
    Conversation,
    Conversations,
    tokens_beside,
)
from jev_transform.integrations.langchain.messages import MESSAGES
from jev_transform.judges import Judge
from jev_transform.library.overrides import Overrides
from jev_transform.library.pruner import Outgoing
from jev_transform.provider.model import Model

STATE_KEY = "jev_compaction"
MOST_WARM = 32
"""This many conversations stay in memory between two steps. Any other is read again from the agent's state."""

_Response = ModelResponse[Any]
_ToolAnswer = ToolMessage | Command[Any]
_Key = tuple[str, str | None]


class JevState(AgentState[Any]):
    jev_compaction: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class JevMiddleware(AgentMiddleware[JevState, Any, Any]):
    """Leaves old tool output out of each request. It adds the `jev_recall` tool, and guards the agent's writes."""

    state_schema = JevState

    def __init__(self, *, judge: Judge | None = None, settings: Overrides | None = None) -> None:
        self._conversations = Conversations("langchain", MESSAGES, judge, settings)
        self._warm: OrderedDict[_Key, Conversation] = OrderedDict()
        self._lock = threading.RLock()
        self.tools = [StructuredTool.from_function(self._recall, name=RECALL_TOOL, description=RECALL_DESCRIPTION)]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], _Response]
    ) -> _Response | ExtendedModelResponse[Any]:
        if not (conversation := self._follow(request)):
            return handler(request)
        messages = conversation.pruned(_outgoing(request))
        update = self._finish(request, conversation)
        return ExtendedModelResponse(handler(request.override(messages=messages)), update)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[_Response]]
    ) -> _Response | ExtendedModelResponse[Any]:
        if not (conversation := self._follow(request)):
            return await handler(request)
        messages = await conversation.pruned_async(_outgoing(request))
        update = self._finish(request, conversation)
        return ExtendedModelResponse(await handler(request.override(messages=messages)), update)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolAnswer]
    ) -> _ToolAnswer:
        return self._refusal(request) or handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolAnswer]]
    ) -> _ToolAnswer:
        return self._refusal(request) or await handler(request)

    def _follow(self, request: ModelRequest[Any]) -> Conversation | None:
        if _has_server_side_history(request):
            self._conversations.log("warn", SERVER_SIDE_HISTORY)
            return None
        conversation = self._take(_key(request.state, request.runtime), request.state)
        conversation.follow(request.messages)
        return conversation

    def _finish(self, request: ModelRequest[Any], conversation: Conversation) -> Command[Any] | None:
        self._put_back(_key(request.state, request.runtime), conversation)
        return Command(update={STATE_KEY: conversation.state}) if conversation.state else None

    def _recall(self, query: str, runtime: ToolRuntime[Any, Any]) -> Any:
        with self._lock:
            found = self._for_tools(runtime).recall(query)
        return found if isinstance(found, str) else found.block.content

    def _refusal(self, request: ToolCallRequest) -> ToolMessage | None:
        call = request.tool_call
        if not (request.runtime.state.get(STATE_KEY) or {}).get("cuts"):
            return None
        with self._lock:
            refusal = self._for_tools(request.runtime).refusal(call["name"], call["args"])
        return ToolMessage(refusal, tool_call_id=call["id"], name=call["name"], status="error") if refusal else None

    def _for_tools(self, runtime: ToolRuntime[Any, Any]) -> Conversation:
        """The conversation as of the request that led to this call. The caller holds the lock while it uses it."""
        key, messages = _key(runtime.state, runtime), runtime.state["messages"]
        replies = (at for at in reversed(range(len(messages))) if isinstance(messages[at], AIMessage))
        conversation = self._take(key, runtime.state)
        conversation.follow(messages[: next(replies, 0)])
        self._put_back(key, conversation)
        return conversation

    def _take(self, key: _Key, state: Mapping[str, Any]) -> Conversation:
        """A warm conversation serves only if no other process, and no step back in time, has changed the state."""
        with self._lock:
            warm = self._warm.pop(key, None)
        carried = state.get(STATE_KEY)
        return (
            warm if warm and carried and warm.state == carried else Conversation(self._conversations, key[0], carried)
        )

    def _put_back(self, key: _Key, conversation: Conversation) -> None:
        with self._lock:
            self._warm[key] = conversation
            if len(self._warm) > MOST_WARM:
                self._warm.popitem(last=False)


def _key(state: Mapping[str, Any], runtime: object) -> _Key:
    """The conversation's name, and the id of its first message. A subagent shares its parent's thread id."""
    info: ExecutionInfo | None = getattr(runtime, "execution_info", None)
    name = str(info.thread_id) if info and info.thread_id else ""
    if info and name and (parent := info.checkpoint_ns.rpartition("|")[0]):
        name = f"{name}/{parent}"
    return name, next((message.id for message in state.get("messages", ())), None)


def _outgoing(request: ModelRequest[Any]) -> Outgoing:
    model = request.model
    names = (getattr(model, field, None) for field in ("model", "model_name", "model_id"))
    window = (getattr(model, "profile", None) or {}).get("max_input_tokens") or 0
    tools = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools]
    name = next((name for name in names if name and isinstance(name, str)), "")
    thinking = request.model_settings.get("thinking") or getattr(model, "thinking", None)
    known = Model(id=name, window=window, drops_stale_thinking="drop_block" in str(thinking))
    offers_recall = any(getattr(tool, "name", None) == RECALL_TOOL for tool in request.tools)
    return Outgoing(known, tokens_beside(request.system_prompt or "", tools), offers_recall=offers_recall)


def _has_server_side_history(request: ModelRequest[Any]) -> bool:
    options = {**(getattr(request.model, "model_kwargs", None) or {}), **request.model_settings}
    chained = getattr(request.model, "use_previous_response_id", False)
    return bool(chained or options.get("previous_response_id") or options.get("conversation"))
