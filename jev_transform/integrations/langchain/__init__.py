"""LangChain: `create_agent(model, tools, middleware=[JevMiddleware()])`."""

from jev_transform.integrations import needs_extra

with needs_extra("langchain"):
    from jev_transform.integrations.langchain.middleware import JevMiddleware

__all__ = ["JevMiddleware"]
