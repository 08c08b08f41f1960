"""Chat formats keep a result apart from its call. This joins them into steps, and takes edits back to their blocks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jev_transform.conversation.calls import make_call
from jev_transform.conversation.transcript import Call, Kind, Message, Status, well_formed
from jev_transform.library.blocks import FILES, THINKING, Block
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


class Part(NamedTuple):
    row: int
    position: int
    block: Block


@dataclass
class Exchange:
    use: Part
    result: Part | None = None


@dataclass
class Step:
    first: Row
    parts: list[Part] = field(default_factory=list)
    """All but the results."""
    exchanges: list[Exchange] = field(default_factory=list)

    def message(self, kind_of: KindOf) -> Message:
        blocks = [part.block for part in self.parts]
        return Message(
            role=self.first.role,
            texts=tuple(block.text for block in blocks if block.type == "text" and block.text),
            reasoning=tuple(block.thinking for block in blocks if block.type in THINKING),
            files=tuple(block.type for block in blocks if block.type in FILES),
            calls=tuple(_call(exchange, kind_of) for exchange in self.exchanges),
            signed=any(block.signature for block in blocks),
            opaque=any(block.type not in _UNDERSTOOD for block in blocks),
        )


def steps_in(rows: Iterable[Row]) -> list[Step]:
    """A result answers the first open call with its id in the newest reply that has one. Else it is in no step."""
    steps: list[Step] = []
    replies: dict[str | int, Step] = {}
    unanswered: dict[str, list[Exchange]] = {}
    for row in rows:
        for position, block in enumerate(row.blocks):
            part = Part(row.number, position, block)
            if block.type == "tool_result":
                if waiting := unanswered.get(block.tool_use_id):
                    waiting.pop(0).result = part
                continue
            name = row.reply or row.number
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
        if edit.action is Action.DROP_MESSAGE:
            parts = [*step.parts, *results]
        elif edit.action is Action.DROP_REASONING:
            parts = [part for part in step.parts if part.block.type in THINKING]
        elif edit.action is Action.REMOVE:
            parts = [exchanges[0].use, *results]
        else:
            parts = results
        yield from ((part, edit.text) for part in parts)


def changes_by_row(steps: Sequence[Step], edits: Iterable[Edit]) -> dict[int, dict[int, str | None]]:
    changes: dict[int, dict[int, str | None]] = defaultdict(dict)
    for part, text in changed_parts(steps, edits):
        changes[part.row][part.position] = text
    return dict(changes)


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
        Status.FAILED if result.is_error else Status.OK,
        "\n".join(block.text for block in content if block.type == "text"),
        attachments=sum(block.type != "text" for block in content),
        # A tool that a search has loaded stays defined only as long as this block stays.
        carries_rules=any(block.type == "tool_reference" for block in content),
    )
