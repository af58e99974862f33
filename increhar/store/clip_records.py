"""Stored clips: self-describing shards that hold them as they were read, and the index that lists a class's clips."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from increhar.skeleton.clip import Clip, ClipOrigin
from increhar.skeleton.input_spec import InputSpec
from increhar.skeleton.span import count_overlap_frames
from increhar.store.blob_codecs import decode_json_blob, encode_json_blob
from increhar.store.schema import from_document, to_document
from increhar_registry import NamedArrays

CLIPS_PER_SHARD = 48
CLIP_ID_LENGTH = 8  # characters of a clip's digest that identify it to the user
_SHARD_KEY = "shard"
_INDEX_KEY = "index"

OriginsByRecording = dict[str, list[ClipOrigin]]


@dataclass(frozen=True)
class ClipRecord:
    """One entry of a class's index. `people` and `frames` are counts, and `shard` is the hash of the clip's blob."""

    source: str
    digest: str
    people: int
    frames: int
    held_out: bool
    import_index: int  # shared by the clips of a class that one change stored
    shard: str
    domain_index: int = 0  # how often the model had been adapted when the clip was stored
    fps: int | float | None = None  # an int is decoded as one, so that re-encoding an index keeps its hash
    origin: ClipOrigin | None = None
    subject: str | int | None = None  # a caller may number the subjects


@dataclass(frozen=True)
class ClipShard:
    """Up to CLIPS_PER_SHARD clips of one class, with all that is needed to recover them without a version file."""

    class_name: str
    spec: InputSpec
    clips: dict[str, Clip]  # by digest


def encode_clip_index(records: Sequence[ClipRecord]) -> NamedArrays:
    return encode_json_blob(_INDEX_KEY, [to_document(record) for record in records])


def decode_clip_index(arrays: NamedArrays) -> list[ClipRecord]:
    return [from_document(ClipRecord, entry) for entry in decode_json_blob(_INDEX_KEY, arrays)]


def encode_shard(shard: ClipShard) -> NamedArrays:
    """Return the points and confidences of each clip, named by its digest, and the metadata as JSON."""
    entries = [
        {"digest": digest, "source": clip.name, "up": clip.up_axis, "fps": clip.fps, "origin": clip.origin}
        | ({"subject": clip.subject} if clip.subject is not None else {})
        for digest, clip in shard.clips.items()
    ]
    arrays = encode_json_blob(_SHARD_KEY, {"class": shard.class_name, "form": shard.spec.to_dict(), "clips": entries})
    for digest, clip in shard.clips.items():
        arrays[f"{digest}.points"] = clip.points
        if clip.confidence is not None:
            arrays[f"{digest}.confidence"] = clip.confidence
    return arrays


def decode_shard(arrays: NamedArrays) -> ClipShard:
    document = decode_json_blob(_SHARD_KEY, arrays)
    spec = InputSpec.from_dict(document["form"])
    clips = {}
    for entry in document["clips"]:
        digest = entry["digest"]
        points = arrays[f"{digest}.points"]
        clips[digest] = Clip(
            points,
            spec.layout,
            entry["up"],
            arrays.get(f"{digest}.confidence"),
            entry["fps"],
            entry["source"],
            origin=from_document(ClipOrigin, entry["origin"]) if entry.get("origin") else None,
            subject=entry.get("subject"),
            is_still=points.shape[1] == 1,
        )
    return ClipShard(document["class"], spec, clips)


def sample_records(records: Sequence[ClipRecord], max_records: int | None) -> list[ClipRecord]:
    """Return up to `max_records` records, round-robin over the imports, newest import first.

    A small late import is thereby represented beside a large early one. Each import is sorted by digest, which is
    effectively random, so a sample is unbiased and reads few shards.
    """
    records_by_import: dict[int, list[ClipRecord]] = {}
    for record in records:
        records_by_import.setdefault(record.import_index, []).append(record)
    interleaved = chain.from_iterable(zip_longest(*reversed(records_by_import.values())))
    return [record for record in interleaved if record][:max_records]


def group_origins_by_recording(origins: Iterable[ClipOrigin | None]) -> OriginsByRecording:
    """Group `origins` by recording id, skipping None."""
    groups: OriginsByRecording = {}
    for origin in filter(None, origins):
        groups.setdefault(origin.recording, []).append(origin)
    return groups


def has_frame_overlap(record: ClipRecord, origins: OriginsByRecording) -> bool:
    """Return whether the clip of `record` shares a frame of its recording with any of `origins`."""
    origin = record.origin
    if origin is None:
        return False
    return any(count_overlap_frames(origin, other) for other in origins.get(origin.recording, ()))
