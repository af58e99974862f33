import pytest

from increhar import IncreharError, Layout, get_layout
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

JOINT_COUNTS = {
    "kinect-v1": 20, "kinect-v2": 25, "coco17": 17, "openpose18": 18, "body25": 25, "halpe26": 26, "h36m17": 17,
    "mediapipe33": 33, "mediapipe-hands": 75, "penn13": 13, "sbu15": 15, "hand21": 21, "hands42": 42, "body25b": 25,
    "openpose18-hands": 60, "body25-hands": 67, "body25b-hands": 67, "coco-wholebody": 133, "halpe68": 68,
    "halpe136": 136, "azure-kinect": 32,
}  # fmt: skip


@pytest.mark.parametrize("name", JOINT_COUNTS)
def test_a_builtin_layout_is_connected_and_round_trips(name):
    layout = get_layout(name.upper())
    assert len(layout.joints) == JOINT_COUNTS[name]
    assert [layout.joints[joint] for joint, parent in enumerate(layout.parent_indices) if joint == parent] == [
        layout.centre
    ]
    assert Layout.from_dict(layout.to_dict()) == layout


@pytest.mark.parametrize(("name", "face_start", "hands_start"), [("coco-wholebody", 23, 91), ("halpe136", 26, 94)])
def test_a_whole_body_layout_has_the_published_face_and_hand_indices(name, face_start, hands_start):
    layout = BUILTIN_LAYOUTS[name]
    assert (layout.body_joint_count, layout.joints[hands_start:]) == (face_start, BUILTIN_LAYOUTS["hands42"].joints)
    expected_mirrors = {
        0: 16,
        8: 8,
        17: 26,
        21: 22,
        30: 30,
        31: 35,
        36: 45,
        39: 42,
        40: 47,
        48: 54,
        55: 59,
        60: 64,
        65: 67,
    }
    assert {
        joint: layout.mirror_indices[face_start + joint] - face_start for joint in expected_mirrors
    } == expected_mirrors


def test_kinect_v2_has_the_bones_of_ntu():
    chains = [[1, 2, 21, 3, 4], [21, 5, 6, 7, 8, 23, 22], [21, 9, 10, 11, 12, 25, 24], [1, 13, 14, 15, 16]]
    chains.append([1, 17, 18, 19, 20])
    bones = {(chain[i] - 1, chain[i + 1] - 1) for chain in chains for i in range(len(chain) - 1)}
    assert set(BUILTIN_LAYOUTS["kinect-v2"].edges) == bones


def test_a_layout_file_accepts_names_or_indices_and_keeps_names_as_strings(tmp_path):
    path = tmp_path / "arm.yaml"
    path.write_text("Joints: [no, on, 1e3]\r\nbones:\r\n- [no, on]\r\n- [1, 2]\r\nup: -y\r\n", encoding="utf-8-sig")
    assert get_layout(path) == Layout("arm", ("no", "on", "1e3"), (("no", "on"), ("on", "1e3")), "no", "-y")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("joints: [a, b]\nbones: [[a, c]]", "c is not among the joints"),
        ("joints: [a, a]\nbones: []", "listed twice"),
        ("joints: [a, b]\nbone: []", "Did you mean bones"),
        ("joints: [a, b]\nbones: [[a]]", "list of pairs"),
        ("joints: [a, b]\nbones: []\nup: sky", "up axis"),
        ("- a", "key: value"),
        ("joints: [a", "YAML"),
    ],
)
def test_a_bad_layout_file_is_named_with_the_cause(tmp_path, text, cause):
    path = tmp_path / "bad.yaml"
    path.write_text(text)
    with pytest.raises(IncreharError, match=rf"(?s)bad\.yaml.*{cause}"):
        get_layout(path)


def test_a_misspelt_layout_suggests_the_closest_name():
    with pytest.raises(IncreharError, match="Did you mean coco17"):
        get_layout("coco-17")
