"""What the tests add to LiteLLM: keys with no database, and a logger that shows what its dashboards would get."""

import json
import os
from pathlib import Path

from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import UserAPIKeyAuth


async def any_key(request, api_key):
    return UserAPIKeyAuth(api_key=api_key)


class Witness(CustomLogger):
    async def async_post_call_response_headers_hook(self, *_, **__):
        return {"x-worker": str(os.getpid())}

    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        file = Path(f"writing-{kwargs['litellm_call_id']}")
        file.write_text(json.dumps(kwargs["standard_logging_object"]["metadata"]["spend_logs_metadata"]))
        file.rename(f"logged-{kwargs['litellm_call_id']}.json")


witness = Witness()
