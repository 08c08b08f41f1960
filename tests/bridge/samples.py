"""The JSON values of one small session file of each host. Its first result is superseded by the later reads."""

TEXT = "naïve line: 日本\n" * 300
READS = range(8)


def _opencode():
    def read(number):
        state = {"status": "completed", "input": {"filePath": "a.py"}, "output": TEXT, "time": {"start": number}}
        info = {"role": "assistant", "time": {"created": number}, "tokens": {"input": 10, "cache": {"read": 5}}}
        return {"info": info, "parts": [{"type": "tool", "tool": "read", "state": state}]}

    prompt = {"info": {"role": "user"}, "parts": [{"type": "text", "text": "Go."}]}
    return [{"info": {}, "messages": [prompt, *map(read, READS)]}]


def _opencode2():
    def read(number):
        state = {"status": "completed", "input": {"path": "a.py"}, "content": [{"type": "text", "text": TEXT}]}
        call = {"type": "tool", "name": "read", "state": state}
        return {"type": "assistant", "content": [call], "time": {"created": number}, "tokens": {"input": 10}}

    return [{"info": {}, "messages": [{"type": "user", "text": "Go."}, *map(read, READS)]}]


def _pi():
    messages = [{"role": "user", "content": "Go.", "timestamp": 1}]
    for number in READS:
        call = {"type": "toolCall", "id": f"c{number}", "name": "read", "arguments": {"path": "a.py"}}
        content = [{"type": "text", "text": TEXT}]
        messages += [
            {"role": "assistant", "content": [call], "timestamp": number, "usage": {"input": 10}},
            {"role": "toolResult", "toolCallId": f"c{number}", "toolName": "read", "content": content},
        ]
    entries = [
        {"type": "message", "id": f"e{at}", "parentId": f"e{at - 1}" if at else None, "message": message}
        for at, message in enumerate(messages)
    ]
    return [{"type": "session", "id": "s", "timestamp": "2026-01-01T00:00:00Z", "cwd": "/project"}, *entries]


def _claude_code():
    messages = [{"role": "user", "content": "Go."}]
    for number in READS:
        call = {"type": "tool_use", "id": f"c{number}", "name": "Read", "input": {"file_path": "a.py"}}
        messages += [
            {"role": "assistant", "id": f"m{number}", "content": [call], "usage": {"input_tokens": 10}},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"c{number}", "content": TEXT}]},
        ]
    return [
        {"type": each["role"], "uuid": f"u{at}", "parentUuid": f"u{at - 1}" if at else None, "message": each}
        | {"timestamp": f"2026-01-01T00:00:{at:02}.000Z"}
        for at, each in enumerate(messages)
    ]


def _dsh():
    events = [("user/message", {"role": "user", "content": [{"type": "text", "text": "Go."}]})]
    for number in READS:
        call = {"type": "tool-call", "id": f"c{number}", "name": "read", "arguments": '{"file_path": "a.py"}'}
        result = {"role": "tool", "id": f"r{number}", "toolCallId": f"c{number}"}
        events += [
            ("assistant/message", {"message": {"role": "assistant", "content": [call]}, "usage": {"inputTokens": 10}}),
            ("tool/result", {"message": result | {"content": [{"type": "text", "text": TEXT}]}}),
        ]
    rows = [{"type": kind, "time": at, "data": data, "surfaceOp": "append"} for at, (kind, data) in enumerate(events)]
    return [{"type": "session", "version": 4, "id": "s", "createdAt": 1}, *rows]


def _codex():
    items = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Go."}]}]
    for number in READS:
        call = {"call_id": f"c{number}", "name": "exec_command", "arguments": '{"cmd": "cat a.py"}'}
        items += [
            {"type": "function_call", **call},
            {"type": "function_call_output", "call_id": f"c{number}", "output": TEXT},
        ]
    return [
        {"type": "session_meta", "payload": {"cwd": "/project"}},
        *({"type": "response_item", "payload": each} for each in items),
    ]


SAMPLES = {
    "opencode": _opencode(),
    "opencode2": _opencode2(),
    "pi": _pi(),
    "claude-code": _claude_code(),
    "dsh": _dsh(),
    "codex": _codex(),
}
