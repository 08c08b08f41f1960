"""One module a framework. Each needs its own extra, and nothing else in the package imports them."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps a framework's imports, so that the error for a missing or old framework says what to install."""
    try:
        yield
    except ImportError as error:
        fix = f"This integration needs the {extra} extra: install jev-compaction[{extra}]."
        raise type(error)(f"{fix} {error}.", name=error.name) from error
