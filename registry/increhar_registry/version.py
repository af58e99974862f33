"""A version and its YAML file, whose first line is the checksum of the remaining lines.

Each top-level value is written as JSON, a subset of YAML. JSON parses dozens of times faster, which matters for a long
history, and keeps a name such as `no` or `1e3` a string.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

import msgspec

from increhar_registry.blobs import HASH_PATTERN, compute_sha256

REGISTRY_FORMAT = 3


@dataclass(frozen=True)
class Version:
    """One complete registry state.

    `parent` is the default rollback target. `blobs` are the hashes of all referenced blobs. `content` is the writer's
    description of them, which the registry does not interpret.
    """

    number: int
    parent: int | None
    created: str
    action: str
    blobs: tuple[str, ...]
    content: dict[str, Any]
    format: int = REGISTRY_FORMAT


def encode_version(version: Version) -> bytes:
    """Return the content of the file of `version`, checksum line included."""
    document = {
        "format": version.format,
        "version": version.number,
        "parent": version.parent,
        "created": version.created,
        "action": version.action,
        "content": version.content,
        "blobs": list(version.blobs),
    }
    entries = (f"{key}: {json.dumps(value, indent=2, ensure_ascii=False)}" for key, value in document.items())
    body = "".join(entry.replace("\n", "\n  ") + "\n" for entry in entries).encode()
    return f"checksum: {compute_sha256(body)}\n".encode() + body


def parse_format_number(content: bytes) -> int | None:
    """Return the format number, or None, without parsing the rest, which a later format may structure differently."""
    match = re.search(rb"^format: (\d{1,9})\r?$", content, re.MULTILINE)
    return int(match[1]) if match else None


def has_format_bit_flip(content: bytes) -> bool:
    """Return whether `content` is a file of a supported format, damaged only by one bit flip in its format number."""
    return any(
        ((parse_format_number(content) or 0) ^ known_format).bit_count() == 1
        and _extract_verified_body(re.sub(rb"(?m)^format: \d", b"format: %d" % known_format, content, count=1))
        is not None
        for known_format in range(1, REGISTRY_FORMAT + 1)
    )


def _extract_verified_body(content: bytes) -> bytes | None:
    """Return the bytes after the checksum line, or None if the checksum does not match."""
    # git converts line endings to CRLF on Windows. YAML treats both as equal, so this is not damage.
    checksum_line, _, body = content.replace(b"\r\n", b"\n").partition(b"\n")
    return body if checksum_line == f"checksum: {compute_sha256(body)}".encode() else None


def decode_version(content: bytes, number: int) -> Version:
    """Parse `content`. Raise a ValueError with the cause unless it is the unmodified file of version `number`."""
    if (body := _extract_verified_body(content)) is None:
        raise ValueError("its checksum does not match, so it was edited or truncated")
    try:
        entries = (entry.partition(": ") for entry in re.split(r"\n(?=\w)", body.decode()))
        data = {key: json.loads(value) for key, _, value in entries}
        version = msgspec.convert(data | {"number": data["version"]}, Version)
        is_valid = "format" in data and all(HASH_PATTERN.fullmatch(blob) for blob in version.blobs)
    except (ValueError, KeyError, msgspec.ValidationError):
        is_valid = False
    if not is_valid:
        raise ValueError("it does not describe a version")
    if version.number != number:
        raise ValueError(f"it holds version {version.number}")
    return version
