"""opencode 2.x can keep the provider's cache warm, which helps only if those requests carry our cuts."""

import json

import pytest

from bridge.hosts.opencode.model import read_second_model
from tests.doubles.jev import JevDouble
from tests.doubles.model import Say, ScriptedModel
from tests.e2e.opencode import EAGER, SECOND, Opencode, history, results
from tests.paths import WORKER

pytestmark = pytest.mark.timeout(400)


class WarmedModel(ScriptedModel):
    def is_aside(self, body):
        return "keep-alive request" in json.dumps(body["messages"][-1])


def test_a_warming_request_carries_the_cuts_of_the_last_request_and_makes_no_new_one(scratch_home):
    with WarmedModel() as model, JevDouble() as jev:
        opencode = Opencode(SECOND, scratch_home, model)
        opencode.copy_shim(**EAGER, **jev.env)
        opencode.config["warming"] = {"interval": "1 second"}
        settings = {"baseURL": f"{model.url}/v1", "apiKey": "made-up-model-key"}
        models = {"coder": {"settings": {"cache": {"ttl": "1h"}}}}
        package = "@opencode/ai/providers/openai-compatible"
        opencode.config["providers"] = {"mock": {"package": package, "settings": settings, "models": models}}
        del opencode.config["provider"]
        frames, tapped = scratch_home / "frames", scratch_home / "worker"
        tapped.write_text(f"#!/bin/sh\ntee '{frames}' | '{WORKER}' worker\n")
        tapped.chmod(0o700)
        opencode.env["JEV_WORKER"] = str(tapped)
        script = [opencode.read("cut.txt"), opencode.read("due.txt"), opencode.shell("sleep 3"), Say("Done.")]
        requests = opencode.run("Read.", script)
    last = model.asides[-1]
    assert history(last)[: len(history(requests[2]))] == history(requests[2])
    assert ["[jev: " in text for text in results(last)] == [True, False]
    assert opencode.ours("status", opencode.session)["requests"] == len(requests)
    prunes = [frame for frame in map(json.loads, frames.read_text().splitlines()) if frame.get("trigger") == "request"]
    told = read_second_model(json.dumps(prunes[-1]["model"]))
    assert told.cache_life_s == 3600 and 0 < told.warm_until <= prunes[-1]["now"]
    assert "made-up-model-key" not in frames.read_text()
