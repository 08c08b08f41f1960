"""Drives a real opencode's own terminal interface, as a user at the keyboard would."""

import json
import re

from tests.e2e.opencode import SECOND
from tests.e2e.terminal import ENTER, ESCAPE, Terminal


class OpencodeTerminal(Terminal):
    def __init__(self, opencode, *options, **size):
        (opencode.folder / "opencode.json").write_text(json.dumps(opencode.config))
        # Drawing the spinner would take more processor time than all else. 2.x takes this over from 1.x's file.
        state = opencode.home / ".local" / "state" / "opencode"
        state.mkdir(parents=True, exist_ok=True)
        (state / "kv.json").write_text('{"animations_enabled": false}')
        # Otherwise 2.x leaves a background service running.
        alone = ["--standalone"] if opencode.version == SECOND else []
        super().__init__([opencode.program, *alone, *options], opencode.project, opencode.env, **size)
        self._model = opencode.model

    def wait_until_ready(self):
        self.wait_for(r"ctrl\+p")
        self.watch(1)

    def enter(self, words):
        self.type(words)
        self.wait_for(re.escape(words))
        self.type(ENTER)

    def turn(self, prompt, script):
        """Plays one user turn, whose last reply must be a text of its own. Returns the model's requests."""
        seen, self._model.script = len(self._model.requests), list(script)
        self.enter(prompt)
        self.wait_for(re.escape(script[-1].text))
        return self._model.requests[seen:]

    def open_menu(self):
        self.type("/jev")
        self.wait_for("See and restore cuts")
        self.type(ENTER)

    def choose(self, words, then):
        """Narrows the open menu to the row with these words, takes it, and waits for the text that should follow."""
        self.wait_for(re.escape(words))
        self.type(words)
        self.watch(0.3)
        self.type(ENTER)
        self.wait_for(then)

    def go_back(self, to):
        self.type(ESCAPE)
        self.wait_for(to)

    def close_dialog(self):
        self.type(ESCAPE)
        self.wait_for_no(r" esc\b")
