import numpy as np
import pytest
from PIL import Image

from increhar import Clip, IncreharError, get_layout, read_clips
from increhar.skeleton.figure import generate
from increhar.skeleton.joint_names import match_layout_by_names
from increhar.skeleton.layout_conversion import convert_clip_layout
from tests.support import CLIP_ONLY_RECIPE, INITIAL_CLASSES, create_tiny_model


def generate_image_clips(name, layout, seed, clip_count=8):
    """Return generated clips of the activity `name` as 2D pixel coordinates in `layout`."""
    clips = [
        Clip.from_array(300 - 100 * clip.points[..., :2], "kinect-v1", up="-y")
        for clip in generate(name, clip_count, seed)
    ]
    return [convert_clip_layout(clip, get_layout(layout)) for clip in clips]


def test_joints_are_mapped_by_name_and_the_neck_is_the_mean_of_the_shoulders():
    points = np.random.default_rng(0).uniform(2, 9, (1, 3, 17, 2)).astype(np.float32)
    points[0, 1, 5] = 0
    (clip,) = read_clips(Clip.from_array(points, "coco17"), "body25")
    np.testing.assert_array_equal(
        clip.points[:, :, clip.layout.find_joint_indices("right_wrist", "left_heel")], points[:, :, [10, 15]]
    )
    np.testing.assert_allclose(clip.points[0, 0, 1], points[0, 0, 5:7].mean(0))
    assert not clip.tracked_mask[0, 1, 1]


def test_a_mediapipe_model_classifies_coco_clips_and_rejects_incompatible_ones(tmp_path):
    model = create_tiny_model(
        tmp_path,
        {name: generate_image_clips(name, "mediapipe33", 0) for name in INITIAL_CLASSES},
        recipe=CLIP_ONLY_RECIPE,
    )
    assert model.evaluate({name: generate_image_clips(name, "coco17", 1) for name in INITIAL_CLASSES}).accuracy >= 0.9
    with pytest.raises(IncreharError, match="not those of an image"):
        model.predict(generate("wave", 1))
    with pytest.raises(IncreharError, match="lacks joints that mediapipe-hands needs: left_hand_base"):
        generate_image_clips("wave", "mediapipe-hands", 0)


def test_kinect_joint_names_match_the_kinect_layout():
    limb_names = [f"{part}{side}" for side in ("Left", "Right") for part in ("Shoulder", "Elbow", "Wrist", "Hand")]
    limb_names += [f"{part}{side}" for side in ("Left", "Right") for part in ("Hip", "Knee", "Ankle", "Foot")]
    trailing_names = ["SpineShoulder", "HandTipLeft", "ThumbLeft", "HandTipRight", "ThumbRight"]
    assert match_layout_by_names(["SpineBase", "SpineMid", "Neck", "Head", *limb_names, *trailing_names]) == (
        get_layout("kinect-v2"),
        [*range(25)],
    )
    assert match_layout_by_names(["0", "1", "2"]) is None


def test_inspect_describes_a_clip_and_draws_every_frame(cli, tmp_path):
    points = generate("wave", 1)[0].points[0, :40].copy()
    points[:, :2] = 0
    np.save(tmp_path / "a.npy", points)
    description = cli("inspect", "a.npy", "--layout", "kinect-v1", "--out", "a.gif", "--json").json
    expected = {"clip": "a.npy", "format": "npy", "layout": "kinect-v1", "frames": 40, "people": 1, "joints": 20}
    assert expected.items() <= description.items() and description["missing"] == pytest.approx(0.1)
    assert Image.open(tmp_path / "a.gif").n_frames == 40
    assert "--layout: kinect-v1" in cli("inspect", "a.npy").stderr


def test_a_labelled_table_is_accepted_by_init_and_rejected_as_a_single_class(cli, tmp_path, tiny_recipe_path):
    header = ["label", *(f"{joint}_{axis}" for joint in get_layout("coco17").joints for axis in "xy")]
    labelled_clips = [
        (name, generate_image_clips(name, "coco17", seed, 1)[0]) for seed in range(3) for name in ("wave", "squat")
    ]
    rows = [[name, *frame.ravel()] for name, clip in labelled_clips for frame in clip.points[0]]
    (tmp_path / "all.csv").write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))
    assert cli("init", "--data", "all.csv", "--recipe", tiny_recipe_path, "--json").json["clips"] == {
        "squat": 3,
        "wave": 3,
    }
    assert "several classes" in cli("add-class", "--name", "x", "--data", "all.csv").stderr
