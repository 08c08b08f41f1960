"""Where the tests find the project and what `make test` installed."""

import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
WORKER = Path(sys.executable).parent / "jev-compaction"
SHIM = ROOT / "plugin_shim" / "jev-compaction.ts"
BUN = ROOT / "plugin_shim" / "node_modules" / ".bin" / "bun"
PROGRAMS = ROOT / "tests" / "e2e" / "programs" / "node_modules"
MORE_PROGRAMS = ROOT / "tests" / "more" / "programs" / "node_modules"
DEMO = ROOT / "docs" / "demo-session.json.gz"
CORPUS = ROOT.parent / "shared" / "corpus"


def needs_corpus(test):
    absent = pytest.mark.skipif(not CORPUS.is_dir(), reason="the recorded sessions are not beside the checkout")
    return pytest.mark.slow(absent(test))
