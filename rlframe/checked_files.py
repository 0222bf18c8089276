"""Cache files that are used only if their bytes are whole and they were written for the same key."""

import hashlib
import uuid
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def read_checked(path: Path, key: str) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:_CHECKSUM_BYTES] == _checksum(key, payload := stored[_CHECKSUM_BYTES:]):
            return payload
    return None


def write_checked(path: Path, key: str, payload: bytes) -> bool:
    """Whether it could be written. Other processes see all of it or nothing."""
    partial = path.with_suffix(f".{uuid.uuid4().hex[:16]}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(_checksum(key, payload) + payload)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        return True
    return False


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
