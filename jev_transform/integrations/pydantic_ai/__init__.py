"""pydantic-ai: `Agent(model, capabilities=[JevCapability()])`."""

from jev_transform.integrations import needs_extra

with needs_extra("pydantic-ai"):
    from jev_transform.integrations.pydantic_ai.capability import JevCapability

__all__ = ["JevCapability"]
