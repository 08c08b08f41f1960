"""Counts what the mask hides in recorded sessions. They hold no live secrets, so all of it counts as a mistake.

Usage: python -m tests.fitting.masking [--show] FILE...
"""

import sys
from pathlib import Path

from bridge.hosts.session_files import read_session_file
from jev_transform.privacy.masking import printable, secret_spans
from jev_transform.transcript.messages import strings_in


def texts_in(path):
    """All that could go to Jev: what the user and the model wrote, and the tools' inputs."""
    for messages in read_session_file(Path(path))[1].stretches:
        for message in messages:
            yield from (*message.texts, *message.reasoning)
            yield from (text for call in message.calls for text in strings_in(call.input))


def main(arguments):
    texts = [text for path in arguments if path != "--show" for text in texts_in(path) if text]
    hidden = [(text, *span) for text in texts for span in secret_spans(text)]
    if "--show" in arguments:
        for text, start, end in hidden:
            print(printable(f"{text[max(0, start - 30) : start]}<<{text[start:end][:60]}>>"))
    characters, lost = sum(map(len, texts)), sum(end - start for _, start, end in hidden)
    print(f"{len(hidden):,} stretches are masked: {lost:,} of {characters:,} characters ({lost / characters:.2%}).")


if __name__ == "__main__":
    main(sys.argv[1:])
