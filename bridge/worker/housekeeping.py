"""Tidies up in small steps, while no frame is being answered."""

import threading
import time
from collections.abc import Callable

BETWEEN_STEPS_S = 0.05
"""Other processes need the ledger too, and get it during this pause."""
BETWEEN_ROUNDS_S = 600
FIRST_ROUND_S = 0.5
LAST_ROUND_S = 0.1


class Housekeeper:
    """`step` does a little work, and says whether there is more."""

    def __init__(self, step: Callable[[], bool], is_busy: Callable[[], bool]) -> None:
        self._step, self._is_busy = step, is_busy
        self._finished = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def finish(self) -> None:
        """Takes a few last steps. Claude Code's workers live for one question, and would otherwise never tidy."""
        self._finished.set()
        deadline = time.monotonic() + LAST_ROUND_S
        while not self._is_busy() and self._step() and time.monotonic() < deadline:
            pass

    def _run(self) -> None:
        pause = FIRST_ROUND_S
        while not self._finished.wait(pause):
            pause = BETWEEN_STEPS_S if self._is_busy() or self._step() else BETWEEN_ROUNDS_S
