"""Draws docs/panel.svg and docs/menu.svg from the screen of a real opencode: `python -m tests.e2e.capture_panel`.

The session is the bundled demo's script, played with the default settings and the local judge. The model is
scripted, has the prices of Claude Sonnet 4.5, and reports a cache that any change to the history empties.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from html import escape
from itertools import groupby
from pathlib import Path

from tests.doubles.model import ScriptedModel
from tests.e2e.demo_script import REVISION, TURNS
from tests.e2e.opencode import FIRST, Opencode
from tests.e2e.opencode_terminal import OpencodeTerminal
from tests.paths import ROOT, WORKER

PRICES = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}
CELL_WIDTH, CELL_HEIGHT, FONT_SIZE = 9, 19, 15


class CachingModel(ScriptedModel):
    """Without a cache, the host's own count of dollars spent would be several times too high."""

    def respond(self, received):
        before, now = self.requests[-1]["messages"] if self.requests else [], received.body["messages"]
        cached = len(json.dumps(before)) // 4 if now[: len(before)] == before else 0
        response = super().respond(received)
        usage = f'"usage": {{"prompt_tokens_details": {{"cached_tokens": {cached}}}, '
        response.body = response.body.replace(b'"usage": {', usage.encode())
        return response


def play_demo(home, model):
    project = home / "jev-compaction"
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, project], check=True)
    subprocess.run(["git", "-C", project, "checkout", "--quiet", REVISION], check=True)
    opencode = Opencode(FIRST, home, model, project)
    opencode.use_model("scripted", "demo", cost=PRICES, limit={"context": 200_000, "output": 8000})
    opencode.env["PATH"] += f"{os.pathsep}{WORKER.parent}"
    opencode.execute(WORKER, "install")
    for number, (prompt, script) in enumerate(TURNS.items()):
        (opencode.resume if number else opencode.run)(prompt, script)
    return opencode


def picture(screen):
    """Each run of cells that look alike becomes a rectangle, and each word in it is stretched to its cells."""
    grounds, words = [], []
    for row in range(screen.lines):
        cells, column, top = [screen.buffer[row][at] for at in range(screen.columns)], 0, row * CELL_HEIGHT
        for (ink, ground, bold), run in groupby(cells, lambda cell: (cell.fg, cell.bg, cell.bold)):
            text = "".join(cell.data or " " for cell in run)
            size = f'width="{len(text) * CELL_WIDTH}" height="{CELL_HEIGHT}"'
            grounds.append(f'<rect x="{column * CELL_WIDTH}" y="{top}" {size} fill="{_colour(ground, "000")}"/>')
            look = f'fill="{_colour(ink, "eee")}"' + (' font-weight="bold"' if bold else "")
            for word in re.finditer(r"\S+(?: \S+)*", text):
                place = f'x="{(column + word.start()) * CELL_WIDTH}" y="{top + FONT_SIZE}"'
                words.append(f'<text {place} textLength="{len(word[0]) * CELL_WIDTH}" {look}>{escape(word[0])}</text>')
            column += len(text)
    box = f"0 0 {screen.columns * CELL_WIDTH} {screen.lines * CELL_HEIGHT}"
    style = f'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="{FONT_SIZE}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" {style} shape-rendering="crispEdges">'
    return "\n".join([opening, *grounds, *words, "</svg>\n"])


def _colour(name, usual):
    return f"#{name if re.fullmatch('[0-9a-f]{6}', name) else usual}"


def capture(opencode):
    with OpencodeTerminal(opencode, "--session", opencode.session, columns=124, rows=28) as terminal:
        terminal.wait_for("Net saving")
        terminal.watch(2)
        (ROOT / "docs" / "panel.svg").write_text(picture(terminal.screen), encoding="utf-8")
        terminal.resize(100, 40)
        terminal.open_menu()
        terminal.wait_for("Cut now")
        terminal.watch(2)
        (ROOT / "docs" / "menu.svg").write_text(picture(terminal.screen), encoding="utf-8")


def main():
    # A fixed name, since the screen shows this path.
    home = Path(tempfile.gettempdir(), "demo")
    home.mkdir()
    try:
        with CachingModel() as model:
            capture(play_demo(home, model))
    finally:
        shutil.rmtree(home)


if __name__ == "__main__":
    main()
