"""What the proxy answers by itself: `jev_recall` over MCP, and the write guard as a hook of Claude Code or Codex."""

from importlib.metadata import version
from typing import Any

from bridge.proxy.pruning import Pruning
from jev_transform.formats.blocks import plain
from jev_transform.library.messages import recall, refusal
from jev_transform.transcript.markers import RECALL_DESCRIPTION, RECALL_TOOL, PageSize

MCP_SERVER = "jev"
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


def answer_mcp(message: dict[str, Any], pruning: Pruning) -> dict[str, Any] | None:
    """Returns the answer to one JSON-RPC message, or None for a notification."""
    if "id" not in message:
        return None
    answer = {"jsonrpc": "2.0", "id": message["id"]}
    match message.get("method"):
        case "initialize":
            server = {"name": "jev-compaction", "version": version("jev-compaction")}
            return answer | {
                "result": {"protocolVersion": MCP_VERSION, "capabilities": {"tools": {}}, "serverInfo": server}
            }
        case "ping":
            return answer | {"result": {}}
        case "tools/list":
            return answer | {"result": {"tools": [_TOOL]}}
        case "tools/call":
            return answer | {"result": {"content": _recalled(message["params"], pruning)}}
    return answer | {"error": {"code": NO_SUCH_METHOD, "message": "Method not found"}}


def answer_hook(call: dict[str, Any], pruning: Pruning) -> dict[str, Any]:
    """Answers a PreToolUse hook. An empty answer leaves the decision to the client's own permissions."""
    session, agent = call.get("session_id"), call.get("agent_id")
    names = [f"{session}:{agent}", agent] if agent else [session]
    if not (name := next((each for each in names if each in pruning.latest), None)):
        return {}
    tool, given = call["tool_name"], call.get("tool_input")
    if tool == "apply_patch" and isinstance(given, dict):
        given = given.get("command")
    with (opened := pruning.gateway.session(name)).lock:
        reason = refusal(opened, tool, given)
    denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": denial} if reason else {}


def _recalled(params: dict[str, Any], pruning: Pruning) -> list[dict[str, Any]]:
    about = params.get("_meta") or {}
    name = about.get("threadId") or pruning.callers.get(about.get("claudecode/toolUseId", ""))
    if name not in pruning.latest:
        return [{"type": "text", "text": "Recall is not available now. Run the tool again only if it changes nothing."}]
    with (opened := pruning.gateway.session(name)).lock:
        found = recall(opened, str(params["arguments"].get("query", "")), PAGE)
    return (
        [{"type": "text", "text": found}] if isinstance(found, str) else list(map(_content, plain(found.block.content)))
    )


def _content(block: dict[str, Any]) -> dict[str, Any]:
    """Returns one of a result's own blocks in MCP's form."""
    match block:
        case {"type": "image", "source": {"data": data, "media_type": mime}}:
            return {"type": "image", "data": data, "mimeType": mime}
        case {"image_url": str(url)} if url.startswith("data:"):
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            return {"type": "image", "data": data, "mimeType": kind}
    return {"type": "text", "text": block.get("text", f"[A {block.get('type')} cannot be recalled. Read it again.]")}
