"""What the proxy answers by itself: recall, the write guard, and for a launched client its commands and status line.

The token in the base URL opens none of this. A launched client has the secret, which opens all of its conversations.
An agent behind `serve` gets a key with each response, which opens that one conversation.
"""

import hmac
import json
import re
import secrets
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from bridge.proxy.figures import Figures
from bridge.proxy.pruning import Pruning
from bridge.reports import slash
from bridge.worker.frames import RELEASE
from jev_transform.formats.blocks import plain
from jev_transform.formats.steps import Part
from jev_transform.library.messages import recall, refusal
from jev_transform.transcript.markers import RECALL_DESCRIPTION, RECALL_TOOL, PageSize

MCP_VERSION = "2025-06-18"
NO_SUCH_METHOD = -32601
PAGE = PageSize(bytes=32_000, lines=32_000)
"""Codex cuts a result short at 10,000 tokens."""
_TOOL = {
    "name": RECALL_TOOL,
    "description": RECALL_DESCRIPTION,
    "inputSchema": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
    "_meta": {"anthropic/alwaysLoad": True},
}
_COMMAND = re.compile(r"\s*/?jev-(status|cuts|cut|show|restore|on|off)(?: +(\w+))?\s*")
_Json = dict[str, Any]
_Routes = dict[str, Callable[[_Json], object]]


class Services:
    def __init__(self, pruning: Pruning, token: str = "", *, is_launch: bool = False) -> None:
        self.token, self.secret = token or secrets.token_urlsafe(18), secrets.token_urlsafe(18)
        self.figures = Figures(pruning) if is_launch else None
        self._pruning = pruning

    def headers_for(self, ticket: str) -> list[tuple[bytes, bytes]]:
        return [] if self.figures else [(b"x-jev-conversation", self._key_of(ticket).encode())]

    def _key_of(self, ticket: str) -> str:
        return hmac.digest(self.secret.encode(), ticket.encode(errors="replace"), "sha256")[:16].hex()

    def answer(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> tuple[int, object]:
        """Returns a status and a JSON value."""
        if not (routes := self._routes_for(headers.get("authorization", "").removeprefix("Bearer ").encode())):
            return refused(403, "Send the newest response's x-jev-conversation header as the bearer token.")
        if method != "POST" or path not in routes:
            return refused(405, f"Only a POST to one of these is served here: {', '.join(routes)}.")
        try:
            answer = routes[path](msgspec.convert(json.loads(body), _Json))
        except (json.JSONDecodeError, UnicodeDecodeError, msgspec.ValidationError) as error:
            return refused(400, f"The body cannot be read: {error}.")
        except Exception as error:
            return refused(500, self._pruning.gateway.front_end.warn_of(error, "A call went unanswered."))
        return 202 if answer is None else 200, answer

    def _routes_for(self, key: bytes) -> _Routes:
        if self.figures:
            own: _Routes = {
                "mcp": self._mcp,
                "hook": partial(self._hook, self.figures),
                "status-line": partial(_line, self.figures),
            }
            return own if hmac.compare_digest(key, self.secret.encode()) else {}
        for ticket, name in reversed(self._pruning.tickets.items()):
            if hmac.compare_digest(key, self._key_of(ticket).encode()):
                return {"recall": partial(self._recall, name), "guard": partial(self._guard, name)}
        return {}

    def _recall(self, name: str, call: _Json) -> _Json:
        if name not in self._pruning.latest:
            found: str | Part = "Recall is not available now. Run the tool again only if it changes nothing."
        else:
            with (opened := self._pruning.gateway.session(name)).lock:
                found = recall(opened, msgspec.convert(call, _Query).query, PAGE)
        blocks = [{"type": "text", "text": found}] if isinstance(found, str) else plain(found.block.content)
        return {"content": list(map(_content, blocks))}

    def _guard(self, name: str, call: _Json) -> _Json:
        tool, given = astuple(msgspec.convert(call, _Call))
        with (opened := self._pruning.gateway.session(name)).lock:
            return {"refusal": refusal(opened, tool, given)}

    def _mcp(self, message: _Json) -> _Json | None:
        """Returns the answer to one JSON-RPC message, or None for a notification."""
        if "id" not in message:
            return None
        answer = {"jsonrpc": "2.0", "id": message["id"]}
        match message.get("method"):
            case "initialize":
                server = {"name": "jev-compaction", "version": RELEASE}
                return answer | {
                    "result": {"protocolVersion": MCP_VERSION, "capabilities": {"tools": {}}, "serverInfo": server}
                }
            case "ping":
                return answer | {"result": {}}
            case "tools/list":
                return answer | {"result": {"tools": [_TOOL]}}
            case "tools/call":
                about = message["params"].get("_meta") or {}
                name = about.get("threadId") or self._pruning.callers.get(about.get("claudecode/toolUseId", ""), "")
                return answer | {"result": self._recall(name, message["params"]["arguments"])}
        return answer | {"error": {"code": NO_SUCH_METHOD, "message": "Method not found"}}

    def _hook(self, figures: Figures, event: _Json) -> _Json:
        """Answers a hook of Claude Code or Codex. An empty answer lets the client go on as it would."""
        session, agent = event.get("session_id", ""), event.get("agent_id")
        names = [f"{session}:{agent}", agent] if agent else [session]
        name = next((each for each in names if each in self._pruning.latest), "")
        match event:
            case {"hook_event_name": "UserPromptSubmit", "prompt": str(prompt)} if typed := _COMMAND.fullmatch(prompt):
                text = slash.answer(typed[1], session, self._pruning.gateway.front_end, typed[2] or "")
                return {"decision": "block", "reason": text}
            case {"hook_event_name": "Stop"} if news := figures.news(session):
                return {"systemMessage": news}
            case {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": given} if name:
                given = given.get("command") if tool == "apply_patch" and isinstance(given, dict) else given
                if reason := self._guard(name, {"tool": tool, "input": given})["refusal"]:
                    denial = {"permissionDecision": "deny", "permissionDecisionReason": reason}
                    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}}
        return {}


class _Query(Struct):
    query: str


class _Call(Struct):
    tool: str
    input: object


def _line(figures: Figures, about: _Json) -> str:
    usage = (about.get("context_window") or {}).get("current_usage") or {}
    return figures.status_line(
        about["session_id"], sum(n for name, n in usage.items() if name.endswith("input_tokens"))
    )


def refused(status: int, text: str) -> tuple[int, object]:
    """Returns an error in a form that both Anthropic's and OpenAI's clients show."""
    return status, {"type": "error", "error": {"type": "proxy_error", "message": f"jev-compaction: {text}"}}


def _content(block: dict[str, Any]) -> dict[str, Any]:
    """Returns one of a result's own blocks in MCP's form."""
    match block:
        case {"type": "image", "source": {"data": data, "media_type": mime}}:
            return {"type": "image", "data": data, "mimeType": mime}
        case {"image_url": str(url)} if url.startswith("data:"):
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            return {"type": "image", "data": data, "mimeType": kind}
    return {"type": "text", "text": block.get("text", f"[A {block.get('type')} cannot be recalled. Read it again.]")}
