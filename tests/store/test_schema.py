"""Decoding and re-encoding what release 0.2.0 stored changes no key and no byte."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from increhar.store.blob_codecs import (
    decode_arbiter,
    decode_detector,
    decode_mixture,
    decode_open_set,
    encode_arbiter,
    encode_detector,
    encode_mixture,
    encode_open_set,
)
from increhar.store.clip_records import ClipRecord, decode_clip_index, encode_clip_index, sample_records
from increhar.store.snapshot import Snapshot
from increhar_registry import Registry, blobs

RELEASED_REGISTRY = Path(__file__).parents[1] / "compatibility" / "format_2" / "registry"


@pytest.fixture
def snapshot():
    return Snapshot(Registry(RELEASED_REGISTRY))


def test_model_state_is_encoded_as_the_version_file_has_it(snapshot):
    document = json.loads(json.dumps(snapshot.state.to_dict()))
    assert document["recipe"].pop("bundled_encoder") == "auto"  # new in format 3
    assert document == snapshot.version.content["model"]


def test_reencoded_blobs_keep_their_hashes(snapshot):
    state = snapshot.state
    codecs = {stored.index: (decode_clip_index, encode_clip_index) for stored in state.clip_sets.values()}
    codecs |= {state.arbiter: (decode_arbiter, encode_arbiter)}
    codecs |= {state.open_set: (decode_open_set, encode_open_set), state.clusters: (decode_mixture, encode_mixture)}
    for blob_hash, (decode, encode) in codecs.items():
        assert blobs.compute_sha256(blobs.encode_blob(encode(decode(snapshot.load_blob(blob_hash))))) == blob_hash


def test_a_migrated_detector_keeps_its_weights_and_is_encoded_stably(snapshot):
    released = snapshot.load_blob(snapshot.state.detector)
    migrated = encode_detector(decode_detector(released))
    assert all((migrated[key] == released[key]).all() for key in released.keys() - {"detector"})
    assert blobs.encode_blob(encode_detector(decode_detector(migrated))) == blobs.encode_blob(migrated)


@pytest.mark.parametrize(
    "fields",
    [{"fps": 30}, {"fps": np.float64(29.97)}, {"subject": np.str_("ann")}, {"subject": 3}, {"source": "\udcff"}],
)
def test_clip_index_round_trips_values_that_callers_pass(fields):
    records = [replace(ClipRecord("take.npy", "", 1, 9, False, 0, ""), **fields)]
    arrays = encode_clip_index(records)
    assert decode_clip_index(arrays) == records
    np.testing.assert_equal(encode_clip_index(decode_clip_index(arrays)), arrays)


def test_bounded_sample_takes_from_every_import():
    records = [
        ClipRecord(f"{import_index}-{take}", "", 1, 9, False, import_index, "")
        for import_index, clip_count in enumerate([50, 2])
        for take in range(clip_count)
    ]
    assert [record.source for record in sample_records(records, 6)] == ["1-0", "0-0", "1-1", "0-1", "0-2", "0-3"]
