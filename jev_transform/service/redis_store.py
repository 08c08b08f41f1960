"""The Redis server of `JEV_STORE`. It has one value for each name, which is written by compare-and-set."""

import hashlib
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from jev_transform.errors import LedgerError, SettingsError
from jev_transform.store.ledger import DAY_S
from jev_transform.transcript.messages import strings_in

PREFIX = "jev-compaction:"
KEY_CHARS = 32
FORGOTTEN = b"forgotten"
DEADLINE_S = 0.5
REST_S = 2
"""After a failure Redis is left alone for this long, so that requests do not each wait for it."""
VERSION_BYTES = 16
"""A value begins with a hash of its rest, so only this much has to be compared."""
_COMPARE_AND_SET = f"""
if redis.call('GETRANGE', KEYS[1], 0, {VERSION_BYTES - 1}) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
if ARGV[3] ~= '0' then redis.call('EXPIRE', KEYS[1], ARGV[3]) end
return 1"""


class RedisStore:
    """One Redis server. Every method raises `LedgerError` if it is down or slow."""

    def __init__(self, url: str) -> None:
        """Raises `SettingsError`. No message repeats the URL, since it may hold a password."""
        try:
            import redis
            from redis.backoff import NoBackoff
            from redis.retry import Retry
        except ImportError:
            raise SettingsError("JEV_STORE needs the redis extra: install jev-compaction[redis].") from None
        try:
            if not url.startswith(("redis://", "rediss://")):
                raise ValueError
            waits = {"socket_timeout": DEADLINE_S, "socket_connect_timeout": DEADLINE_S}
            self._client = redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), **waits)
        except ValueError:
            raise SettingsError("JEV_STORE must be a URL that starts with redis:// or rediss://.") from None
        self._failure, self._rests_until = redis.RedisError, 0.0

    def read(self, name: str) -> bytes:
        with self._reaching():
            value = self._client.get(_key(name))
        return value if isinstance(value, bytes) else b""

    def write(self, name: str, value: bytes, in_place_of: bytes, retention_days: int) -> bool:
        """Returns False, and writes nothing, if another process has changed the value since it was read."""
        with self._reaching():
            old = in_place_of[:VERSION_BYTES]
            return bool(self._client.eval(_COMPARE_AND_SET, 1, _key(name), old, value, retention_days * DAY_S))

    def trails(self, family: str, most: int) -> dict[str, str]:
        """Returns where a gateway's sessions of this family stand, by their names. Older ones are deleted."""
        with self._reaching():
            found: Any = self._client.hgetall(_key(family, "trails:"))
            newest_first = sorted(found, key=found.get, reverse=True)  # A trail begins with its time.
            if newest_first[most:]:
                self._client.hdel(_key(family, "trails:"), *newest_first[most:])
        return {name.decode(): found[name].decode() for name in newest_first[:most]}

    def note_trail(self, family: str, name: str, trail: str, retention_days: int) -> None:
        with self._reaching(), self._client.pipeline() as commands:
            commands.hset(key := _key(family, "trails:"), name, trail)
            if retention_days:
                commands.expire(key, retention_days * DAY_S)
            commands.execute()

    def sessions_where(self, matches: Callable[[str], bool], name: str | None = None) -> list[str]:
        """Returns the key of the session with this name, or else those of the sessions whose state matches."""
        with self._reaching():
            keys = [each.decode() for each in self._client.scan_iter(_key(name) if name else PREFIX + "?" * KEY_CHARS)]
            values = ((key, self._client.get(key)) for key in keys)
            states = ((key, state_in(value)) for key, value in values if isinstance(value, bytes))
            return [key for key, state in states if state and (name or any(map(matches, strings_in(state))))]

    def forget(self, keys: Iterable[str], retention_days: int) -> None:
        """Puts a mark in the place of each value, so that a session that goes on is not stored again."""
        with self._reaching():
            for key in keys:
                self._client.set(key, FORGOTTEN, ex=retention_days * DAY_S or None)

    def clear(self) -> None:
        with self._reaching():
            for key in self._client.scan_iter(f"{PREFIX}*"):
                self._client.delete(key)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        failure = LedgerError("The Redis server of JEV_STORE is down or slow, or refuses us.")
        if time.monotonic() < self._rests_until:
            raise failure
        try:
            yield
        except (self._failure, OSError):
            self._rests_until = time.monotonic() + REST_S
            raise failure from None


def value_of(state: object) -> bytes:
    packed = zlib.compress(msgspec.json.encode(state), 1)
    return _hash(packed) + packed


def state_in(value: bytes) -> object:
    """Returns the JSON that `value_of` was given, or None for a value that is absent or damaged."""
    packed = value[VERSION_BYTES:]
    return msgspec.json.decode(zlib.decompress(packed)) if value[:VERSION_BYTES] == _hash(packed) else None


def _hash(packed: bytes) -> bytes:
    return hashlib.sha256(packed).digest()[:VERSION_BYTES]


def _key(name: str, kind: str = "") -> str:
    return f"{PREFIX}{kind}{hashlib.sha256(name.encode()).hexdigest()[:KEY_CHARS]}"
