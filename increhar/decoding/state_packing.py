"""Pack the state of a track into one float32 vector, the only state that the caller of an exported graph keeps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from increhar.decoding.dialect import FLOAT, INT64, Array, Dialect
from increhar.decoding.stream_model import StreamModel

_DIGIT_BASE = 1 << 20
_DIGIT_VALUES = np.array([_DIGIT_BASE, 1])
_HEADER_SIZE = 2 * 7  # the encoded size of each part


class IntegerCodec(NamedTuple):
    encode_integers: Callable[..., Array]
    decode_integers: Callable[..., Array]


class StatePacker(NamedTuple):
    pack_state: Callable[..., Array]
    unpack_state: Callable[..., Array]


def define_integer_codec(dialect: Dialect) -> IntegerCodec:
    op = dialect.op

    @dialect.define
    def encode_integers(integers: Array) -> Array:
        """Encode (n,) `integers` >= -1 as (2 * n,) floats. One float32 would count frames exactly for only six days."""
        column = op.Reshape(integers, [-1, 1]) + 1
        return op.Cast(op.Reshape(op.Div(column, _DIGIT_VALUES) % _DIGIT_BASE, [-1]), to=FLOAT)

    @dialect.define
    def decode_integers(floats: Array) -> Array:
        digits = op.Reshape(op.Cast(floats, to=INT64), [-1, 2])
        return digits[:, 0] * _DIGIT_BASE + digits[:, 1] - 1

    return IntegerCodec(encode_integers, decode_integers)


def define_state_packer(dialect: Dialect, model: StreamModel, counter_count: int) -> StatePacker:
    """The state is `counter_count` integers, the trellis, and the arrays that `advance_track` describes."""
    op, define, _, _, stack = dialect
    encode_integers, decode_integers = define_integer_codec(dialect)
    people, joints, coordinates = model.pose_shape
    samples_shape = [-1, people, joints, coordinates + 1]
    cache_shape = list(model.empty_cache.shape)
    history_shape = [-1, len(model.class_mask) + 3]
    poses_shape = [-1, people * (joints + 2) * coordinates]

    @define
    def pack_state(
        counters: Array,
        scores: Array,
        ages: Array,
        pointers: Array,
        last_pose: Array,
        samples: Array,
        cache: Array,
        history: Array,
        poses: Array,
    ) -> Array:
        integers = op.Concat(counters, ages, op.Reshape(pointers, [-1]), axis=0)
        sizes = stack(
            2 * op.Size(integers), op.Size(scores), op.Size(last_pose), op.Size(samples), op.Size(cache),
            op.Size(history), op.Size(poses),
        )  # fmt: skip
        return op.Concat(
            encode_integers(op.Concat(sizes, integers, axis=0)), scores, op.Reshape(last_pose, [-1]),
            op.Reshape(samples, [-1]), op.Reshape(cache, [-1]), op.Reshape(history, [-1]), op.Reshape(poses, [-1]),
            axis=0,
        )  # fmt: skip

    @define
    def unpack_state(state: Array) -> Array:
        encoded, scores, last_pose, samples, cache, history, poses = op.Split(
            state[_HEADER_SIZE:], decode_integers(state[:_HEADER_SIZE])
        )
        integers = decode_integers(encoded)
        pointers_offset = counter_count + op.Size(scores)
        return (
            integers[:counter_count],
            scores,
            integers[counter_count:pointers_offset],
            op.Reshape(integers[pointers_offset:], [-1, 4]),
            op.Reshape(last_pose, samples_shape),
            op.Reshape(samples, samples_shape),
            op.Reshape(cache, cache_shape),
            op.Reshape(history, history_shape),
            op.Reshape(poses, poses_shape),
        )

    return StatePacker(pack_state, unpack_state)
