"""Replays support chats through `Compactor`, and counts the ids that calls took from results and still had.

python -m tests.fitting.chats FILE [LIMIT] [FIRST] [COUNT]

FILE holds a list of lists of OpenAI messages. They are taken by length, from the FIRST longest on.
"""

import gzip
import json
import re
import sys
from collections import Counter

from jev_transform import Compactor
from jev_transform.transcript.messages import strings_in

# This is deliberately not the product's own rule for what an id is.
ID = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\w{5,}|[A-Z]{6}")


def longest(path, first=0, count=25):
    with gzip.open(path) as file:
        return sorted(json.load(file), key=lambda chat: -len(json.dumps(chat)))[first : first + count]


def ids_taken(reply, earlier):
    """The ids in a reply's calls that a result has shown, and whether only results have."""
    given = [json.loads(call["function"]["arguments"]) for call in reply.get("tool_calls") or ()]
    results = json.dumps([each for each in earlier if each["role"] == "tool"])
    others = json.dumps([each for each in earlier if each["role"] != "tool"])
    return {text: text not in others for text in strings_in(given) if ID.fullmatch(text) and text in results}


def measured(chats, limit=8000):
    counts = Counter()
    for chat in chats:
        compactor = Compactor(
            model="gpt-4o", recall=True, settings={"JEV_CONTEXT_LIMIT": limit, "JEV_PROVIDER": "local"}
        )
        for at, reply in enumerate(chat):
            if reply["role"] == "assistant":
                result = compactor.compact(chat[:at])
                sent = json.dumps(result.messages)
                counts.update(sent=len(sent), whole=len(json.dumps(chat[:at])), too_large=result.stats.too_large)
                for text, is_only_in_results in ids_taken(reply, chat[:at]).items():
                    counts.update(ids=1, kept=text in sent)
                    counts.update(new_ids=is_only_in_results, new_kept=is_only_in_results and text in sent)
    return counts


if __name__ == "__main__":
    limit, first, count = [*map(int, sys.argv[2:]), *(8000, 0, 25)[len(sys.argv) - 2 :]]
    found = measured(longest(sys.argv[1], first, count), limit)
    print(
        f"{found['kept']} of {found['ids']} ids kept; {found['new_kept']} of the {found['new_ids']}"
        f" that only results had; {found['sent'] / found['whole']:.1%} of the text sent;"
        f" {found['too_large']} requests too large"
    )
