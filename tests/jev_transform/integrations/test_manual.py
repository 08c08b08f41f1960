import re

import agents
import pytest

from jev_transform.service.activity import Activity
from tests.doubles.provider import Provider, results, tool_names
from tests.paths import ROOT

MANUAL = (ROOT / "docs" / "library.md").read_text(encoding="utf-8").partition("## Frameworks")[2]


@pytest.mark.parametrize("module", ["langchain", "pydantic_ai", "openai_agents"])
def test_example_runs(module, tmp_path, monkeypatch, capsys):
    tool, *examples = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    [example] = [tool + each for each in examples if f"integrations.{module}" in each]
    (tmp_path / "build.log").write_text("No such module.")
    monkeypatch.chdir(tmp_path)
    agents.set_tracing_disabled(True)  # The SDK would send its traces to OpenAI.

    with Provider({"Why": [("read_file", {"path": "build.log"}), "A module is missing."]}) as provider:
        for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
            monkeypatch.setenv(name, provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        exec(example, {"__name__": "example"})

    first, second = provider.requests["Why"]
    assert "jev_recall" in tool_names(first) and results(second) == ["No such module."]
    assert capsys.readouterr().out == "A module is missing.\n"
    [session] = Activity().sessions()
    assert session.id == "build" and session.context_limit > 200_000
