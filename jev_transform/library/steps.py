"""Chat formats keep a result apart from its call. This joins them into steps, and takes edits back to their blocks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jev_transform.conversation.calls import make_call
from jev_transform.conversation.transcript import Call, Kind, Message, Status, Usage, tokens_in, well_formed
from jev_transform.library.blocks import FILES, THINKING, Block
from jev_transform.library.sizes import encrypted_tokens, media_of, tokens_of
from jev_transform.sessions.cuts import Action, Edit

Role = Literal["user", "assistant"]
KindOf = Callable[[Block], Kind]
_UNDERSTOOD = ("text", "tool_use", *THINKING, *FILES)


class Row(NamedTuple):
    """One message of a chat format."""

    number: int
    role: Role
    blocks: Sequence[Block]
    reply: str | None = None
    """The id of the reply that it is part of, where one reply takes several rows."""
    is_item: bool = False
    """It is an item of OpenAI's Responses API, where a reply is a run of the assistant's items with no id."""
    time: int | None = None
    model: str = ""
    usage: Usage | None = None
    aside_tokens: int = 0
    """The size of its parts that belong to no step, such as a system prompt."""


class Aside(NamedTuple):
    """A message that belongs to no step and is never changed, such as a system prompt."""

    tokens: int


class Part(NamedTuple):
    row: int
    position: int
    block: Block


@dataclass
class Exchange:
    use: Part
    result: Part | None = None
    """The final result. Until it comes, the call is running."""
    progress: list[Part] = field(default_factory=list)
    """The results that came while the call was still running."""


@dataclass
class Step:
    first: Row
    parts: list[Part] = field(default_factory=list)
    """All but the results."""
    exchanges: list[Exchange] = field(default_factory=list)

    def message(self, kind_of: KindOf) -> Message:
        blocks = [part.block for part in self.parts]
        thinking = [block for block in blocks if block.type in THINKING]
        files = [block for block in blocks if block.type in FILES]
        unknown = [block for block in blocks if block.type not in _UNDERSTOOD]
        progress = [part.block for exchange in self.exchanges for part in exchange.progress]
        other_tokens = sum(map(tokens_of, unknown + progress)) + sum(map(encrypted_tokens, thinking))
        reasoning = tuple(block.thinking for block in thinking)
        # OpenAI refuses the call of one of its own tools without the reasoning item that led to it.
        needs_reasoning = bool(unknown) and any(block.type == "reasoning" for block in thinking)
        return Message(
            role=self.first.role,
            texts=tuple(block.text for block in blocks if block.type == "text" and block.text),
            reasoning=() if needs_reasoning else reasoning,
            files=tuple(block.type for block in files),
            media=tuple(map(media_of, files)),
            other_tokens=other_tokens + (sum(map(tokens_in, reasoning)) if needs_reasoning else 0),
            calls=tuple(_call(exchange, kind_of) for exchange in self.exchanges),
            signed=needs_reasoning or any(block.signature for block in blocks),
            opaque=bool(unknown),
            time=self.first.time,
            model=self.first.model,
            usage=self.first.usage,
        )


def steps_in(rows: Iterable[Row]) -> list[Step]:
    """A result answers the first open call with its id in the newest reply that has one. Else it is in no step."""
    steps: list[Step] = []
    replies: dict[str | int, Step] = {}
    unanswered: dict[str, list[Exchange]] = {}
    name: str | int = 0
    previous: Row | None = None
    for row in rows:
        name = name if previous and _continues(previous, row) else row.reply or row.number
        previous = row
        for position, block in enumerate(row.blocks):
            part = Part(row.number, position, block)
            if block.type == "tool_result":
                _answer(unanswered.get(block.tool_use_id, []), part)
                continue
            if name not in replies:
                replies[name] = Step(row)
                steps.append(replies[name])
            step = replies[name]
            step.parts.append(part)
            if block.type == "tool_use":
                step.exchanges.append(Exchange(part))
                unanswered[block.id] = [e for e in step.exchanges if e.use.block.id == block.id and not e.result]
    return steps


def changed_parts(steps: Sequence[Step], edits: Iterable[Edit]) -> Iterator[tuple[Part, str | None]]:
    """Each block that the edits concern, with its new text, or with None if it goes."""
    for edit in edits:
        step = steps[edit.message]
        exchanges = step.exchanges if edit.call is None else [step.exchanges[edit.call]]
        results = [exchange.result for exchange in exchanges if exchange.result]
        progress = [part for exchange in exchanges for part in exchange.progress]
        if edit.action is Action.DROP_MESSAGE:
            parts = [*step.parts, *progress, *results]
        elif edit.action is Action.DROP_REASONING:
            parts = [part for part in step.parts if part.block.type in THINKING]
        elif edit.action is Action.REMOVE:
            parts = [exchanges[0].use, *progress, *results]
        else:
            parts = results
        yield from ((part, edit.text) for part in parts)


def changes_by_row(steps: Sequence[Step], edits: Iterable[Edit]) -> dict[int, dict[int, str | None]]:
    changes: dict[int, dict[int, str | None]] = defaultdict(dict)
    for part, text in changed_parts(steps, edits):
        changes[part.row][part.position] = text
    return dict(changes)


def _continues(previous: Row, row: Row) -> bool:
    neighbours = previous.number + 1 == row.number and previous.role == row.role == "assistant"
    return neighbours and (previous.is_item or row.is_item)


def _answer(waiting: list[Exchange], result: Part) -> None:
    if waiting and result.block.status == "running":
        waiting[0].progress.append(result)
    elif waiting:
        waiting.pop(0).result = result


def _call(exchange: Exchange, kind_of: KindOf) -> Call:
    use = exchange.use.block
    tool = well_formed(use.name)
    if not exchange.result:
        return make_call(tool, kind_of(use), use.input, Status.RUNNING)
    result = exchange.result.block
    content = result.result_blocks()
    return make_call(
        tool,
        kind_of(use),
        use.input,
        Status.FAILED if result.is_error or result.status == "failed" else Status.OK,
        "\n".join(block.text for block in content if block.type == "text"),
        media=tuple(media_of(block) for block in content if block.type != "text"),
        # A tool that a search has loaded stays defined only as long as this block stays.
        carries_rules=any(block.type == "tool_reference" for block in content),
    )
