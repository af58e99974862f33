from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.counting import join_set
from increhar import Clip, IncreharError, count_repeats, read_clips, write_npz
from increhar.counting.counter import RepeatCounter
from increhar.counting.exercise import Exercise
from increhar.skeleton.figure import generate, join
from tests.support import make_mirrored_clip, require_real_data_set

SQUAT = generate("squat", 1)[0]
OTHER_SQUAT = generate("squat", 1, seed=1)[0]
KICK = generate("kick", 1)[0]


def count_one(recording, like=SQUAT, **options):
    (result,) = count_repeats(recording, like, **options)
    assert result.count == len(result.repeats)
    return result.repeats


def test_each_repeat_has_its_frames_and_its_duration():
    recording, spans = join([OTHER_SQUAT] * 4, rest=20)
    repeats = count_one(recording)
    assert len(repeats) == 4
    for repeat, (start, end) in zip(repeats, spans, strict=True):
        assert abs(repeat.start - start) < 10 and abs(repeat.end - end) < 10
        assert repeat.seconds == pytest.approx((repeat.end - repeat.start) / 30, abs=1e-3)
        assert repeat.range == pytest.approx(1, abs=0.15) and repeat.similarity > 0.7


def test_shallow_repeats_count_and_say_so():
    full, shallow = (count_one(join_set([OTHER_SQUAT] * 5, depth)) for depth in (1, 0.5))
    assert len(full) == len(shallow) == 5
    assert 0.4 < shallow[2].range < 0.7 and shallow[2].similarity < full[2].similarity - 0.1
    degrees = [deviation.degrees for deviation in shallow[2].deviations]
    assert degrees == sorted(degrees, key=abs, reverse=True) and degrees[0] < -20
    assert shallow[2].deviations[0].angle.endswith("shoulder")  # the figure raises its arms as it squats


def test_idling_another_exercise_and_an_empty_room_count_nothing():
    idle = SQUAT.points[0, :1] + np.random.default_rng(0).normal(0, 0.015, (900, 20, 3))
    for recording in (idle, np.zeros((50, 20, 3)), join(generate("wave", 4), rest=10)[0]):
        assert count_one(recording) == ()


def test_both_sides_count_and_a_deviation_names_the_side_that_moved():
    shallow_kick = join_set([KICK], 0.6)
    repeats = count_one(join([shallow_kick, make_mirrored_clip(shallow_kick)] * 2, rest=15)[0], KICK)
    assert [repeat.deviations[0].angle.partition("_")[0] for repeat in repeats] == ["right", "left"] * 2


def test_a_demonstration_of_several_repeats_counts_each():
    assert len(count_one(join_set([OTHER_SQUAT] * 5), join_set([SQUAT] * 3))) == 5


def test_lost_frames_and_another_frame_rate_change_no_count():
    recording = join_set([OTHER_SQUAT] * 5)
    points = recording.points.copy()
    points[:, 40:48] = 0
    points[:, 100:110, 13:16] = np.nan
    assert len(count_one(replace(recording, points=points[:, ::3], fps=10))) == 5


def test_a_hand_is_counted_by_its_fingers():
    rng = np.random.default_rng(0)
    opened, closed = rng.uniform(1, 2, (2, 21, 2))
    weights = np.sin(np.linspace(0, np.pi, 30))[:, None, None] ** 2
    grab = Clip.from_array(opened + weights * (closed - opened), "hand21")
    assert len(count_one(join_set([grab] * 6), grab)) == 6


@given(st.lists(st.integers(1, 250), unique=True, max_size=30))
def test_the_repeats_do_not_depend_on_how_frames_arrive(cuts):
    recording = join_set([OTHER_SQUAT] * 7)
    points = recording.to_network_input(1)[0]
    counter = RepeatCounter(Exercise([SQUAT]), 30)
    edges = [0, *sorted(cuts), len(points)]
    repeats = [
        repeat
        for start, end in pairwise(edges)
        for repeat in counter.add_frames(start, points[start:end], end == len(points))
    ]
    assert [(repeat.start, repeat.end) for repeat in repeats] == [
        (item.start, item.end) for item in count_one(recording)
    ]


def test_a_motionless_demonstration_is_refused():
    with pytest.raises(IncreharError, match="barely moves"):
        count_one(SQUAT, replace(SQUAT, points=SQUAT.points[:, [0] * 30]))


def test_the_commands_count_with_a_clip_with_a_class_and_live(open_set_model, cli, tmp_path):
    write_npz(SQUAT, tmp_path / "squat.npz")
    write_npz(join([OTHER_SQUAT] * 3, rest=10)[0], tmp_path / "set.npz")
    assert cli("count", "set.npz", "--like", "squat.npz", "--registry", "absent", "--json").json["count"] == 3
    assert "set.npz: 3 repeats" in cli("count", "set.npz", "--like", "squat.npz").stdout
    recorded = cli("count", "set.npz", "--name", "squat", "--json").json["repeats"]
    assert {*recorded[0]} == {"start", "end", "seconds", "range", "similarity", "deviations"}
    live = [line for line in cli("watch", "set.npz", "--count", "squat", "--json").json_lines if "count" in line]
    assert [(line["state"], line["count"]) for line in live] == [("repeat", 1), ("repeat", 2), ("repeat", 3)]
    assert [line["start"] for line in live] == [repeat["start"] for repeat in recorded]
    assert "squat 3: person 0" in cli("watch", "set.npz", "--count", "squat").stdout
    assert cli("count", "set.npz").exit_code == 2
    assert "no class called sqat" in cli("count", "set.npz", "--name", "sqat").stderr


@pytest.mark.integration
def test_real_sets_of_other_people_are_counted_from_one_clip():
    directory = require_real_data_set("ui-prmd") / "good"
    counts = [
        len(count_one(join_set(read_clips(sorted(exercise.glob(f"s0{person}_*")))), exercise / "s02_e01.npz"))
        for exercise in sorted(directory.iterdir())
        for person in (4, 5)
    ]
    assert counts.count(10) >= 16
