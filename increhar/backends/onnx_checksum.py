"""The checksum of an exported file: a last metadata property with the SHA-256 of all bytes before it."""

import hashlib

# The model's doc_string, near the start of the file. It shows that there was a checksum even if the end is damaged.
CHECKSUM_DESCRIPTION = "The last metadata property, sha256, is the checksum of all bytes before that property."
# The protobuf encoding of ModelProto.metadata_props (field 14, 76 bytes) with the key sha256 and a 66-byte JSON string.
_PROPERTY_PREFIX = b'\x72\x4c\x0a\x06sha256\x12\x42"'
_PROPERTY_BYTES = 78


def append_checksum(content: bytes) -> bytes:
    """Return the serialised model `content` with its checksum. Protobuf merges concatenated messages."""
    return content + _encode_property(content)


def has_checksum(content: bytes) -> bool:
    """Return whether `content` was written with a checksum. Files of release 0.2.0 were not."""
    return content[-_PROPERTY_BYTES:].startswith(_PROPERTY_PREFIX) or CHECKSUM_DESCRIPTION.encode() in content[:1024]


def is_checksum_valid(content: bytes) -> bool:
    return content.endswith(_encode_property(memoryview(content)[:-_PROPERTY_BYTES]))


def _encode_property(content: bytes | memoryview) -> bytes:
    return _PROPERTY_PREFIX + hashlib.sha256(content).hexdigest().encode() + b'"'
