import re
import subprocess
import sys

import jev_transform
from tests.paths import ROOT

MANUAL = (ROOT / "docs" / "library.md").read_text(encoding="utf-8")


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_examples_run():
    examples = re.findall(r"```python\n(.*?)```", MANUAL.partition("## Frameworks")[0], re.DOTALL)

    assert "call_0" in python("-c", "\n".join(examples))


def test_every_public_name_is_there_and_in_the_manual():
    assert all(getattr(jev_transform, name) and f"`{name}`" in MANUAL for name in jev_transform.__all__)


def test_importing_the_package_loads_neither_the_library_nor_anything_slow():
    loaded = python("-c", "import sys, jev_transform; print(*sys.modules)").split()

    assert not {"httpx", "rich", "anyio", "sqlite3", "jev_transform.library"} & set(loaded)
