"""The built-in layouts, and layouts from users' YAML files.

A joint has the same name in every layout that has it. Left and right are the person's own.
"""

import re
from itertools import pairwise
from pathlib import Path

from increhar.errors import IncreharError
from increhar.settings_file import format_suggestion, read_settings
from increhar.skeleton.layout import Layout

LayoutLike = Layout | str | Path


def _expand_shorthand(text: str) -> list[str]:
    """Expand `text` to joint names: `L.` and `R.` are side prefixes, and `LR.x` is the left x, then the right x."""
    text = re.sub(r"\bLR\.(\w+)", r"L.\1 R.\1", text)
    return text.replace("L.", "left_").replace("R.", "right_").split()


def _build_layout(name: str, up: str, centre: str, joints: str, chains: str) -> Layout:
    """`chains` are comma-separated paths of connected joints. A chain with `*.` is repeated for both sides."""
    sided_chains = [chain.replace("*.", side) for chain in chains.split(",") for side in ("L.", "R.")]
    bones = dict.fromkeys(bone for chain in sided_chains for bone in pairwise(_expand_shorthand(chain)))
    return Layout(name, tuple(_expand_shorthand(joints)), tuple(bones), centre, up)


_ARM = "*.shoulder *.elbow *.wrist"
_LEG = "*.hip *.knee *.ankle"
_TRUNK = "*.shoulder *.hip, LR.shoulder, LR.hip"
_KINECT_LIMBS = (
    "L.shoulder L.elbow L.wrist L.hand R.shoulder R.elbow R.wrist R.hand "
    "L.hip L.knee L.ankle L.foot R.hip R.knee R.ankle R.foot"
)
_COCO = "nose LR.eye LR.ear LR.shoulder LR.elbow LR.wrist LR.hip LR.knee LR.ankle"
_OPENPOSE_TOP = "nose neck R.shoulder R.elbow R.wrist L.shoulder L.elbow L.wrist"
_OPENPOSE_REST = "R.hip R.knee R.ankle L.hip L.knee L.ankle R.eye L.eye R.ear L.ear"
_FEET = "*.ankle *.foot *.small_toe, *.ankle *.heel"
_MEDIAPIPE = (
    "nose L.eye_inner L.eye L.eye_outer R.eye_inner R.eye R.eye_outer LR.ear mouth_left mouth_right "
    "LR.shoulder LR.elbow LR.wrist LR.pinky LR.index LR.thumb LR.hip LR.knee LR.ankle LR.heel LR.foot"
)
_MEDIAPIPE_CHAINS = (
    f"nose *.eye_inner *.eye *.eye_outer *.ear, mouth_left nose mouth_right, nose {_ARM}, {_TRUNK}, "
    f"*.pinky *.wrist *.index, *.wrist *.thumb, {_LEG} *.heel *.foot"
)
_FINGERS = [
    " ".join(f"*.{finger}_{knuckle}" for knuckle in range(1, 5))
    for finger in ("thumb", "index", "middle", "ring", "pinky")
]
_HAND = " ".join(["*.hand_base", *_FINGERS])
_HANDS = f"{_HAND.replace('*.', 'L.')} {_HAND.replace('*.', 'R.')}"
_HAND_CHAINS = ", ".join(f"*.hand_base {finger}" for finger in _FINGERS)
_ARM_HAND_CHAINS = ", ".join(f"*.wrist *.hand_base {finger}" for finger in _FINGERS)
_TOES = "L.foot L.small_toe L.heel R.foot R.small_toe R.heel"
_COCO_CHAINS = f"nose *.eye *.ear, nose {_ARM}, {_TRUNK}, {_LEG}"
_HALPE = f"{_COCO} head neck pelvis LR.foot LR.small_toe LR.heel"
_HALPE_CHAINS = f"pelvis neck nose *.eye *.ear, nose head, neck {_ARM}, pelvis {_LEG}, {_FEET}"
_AZURE_KINECT = (
    "pelvis spine spine_chest neck L.clavicle L.shoulder L.elbow L.wrist L.hand L.hand_tip L.thumb "
    "R.clavicle R.shoulder R.elbow R.wrist R.hand R.hand_tip R.thumb L.hip L.knee L.ankle L.foot "
    "R.hip R.knee R.ankle R.foot head nose L.eye L.ear R.eye R.ear"
)
_AZURE_KINECT_CHAINS = (
    f"pelvis spine spine_chest neck head nose *.eye *.ear, spine_chest *.clavicle {_ARM} *.hand *.hand_tip, "
    f"*.wrist *.thumb, pelvis {_LEG} *.foot"
)
_OPENPOSE = {
    "openpose18": ("neck", f"{_OPENPOSE_TOP} {_OPENPOSE_REST}", f"neck nose *.eye *.ear, neck {_ARM}, neck {_LEG}"),
    "body25": (
        "neck",
        f"{_OPENPOSE_TOP} pelvis {_OPENPOSE_REST} {_TOES}",
        f"pelvis neck nose *.eye *.ear, neck {_ARM}, pelvis {_LEG}, {_FEET}",
    ),
    "body25b": (
        "upper_neck",
        f"{_COCO} upper_neck head {_TOES}",
        f"upper_neck nose *.eye *.ear, nose head, upper_neck {_ARM}, {_TRUNK}, {_LEG}, {_FEET}",
    ),
}


def _format_names(part: str, numbers: str) -> str:
    return " ".join(f"{part}_{number}" for number in numbers)


# The 68 landmarks of 300-W, in its order. Mirrored landmarks have the same number.
_FACE_CHAINS = (
    f"{_format_names('R.face_jaw', '12345678')} face_chin {_format_names('L.face_jaw', '87654321')}",
    f"{_format_names('R.face_brow', '12345')} {_format_names('L.face_brow', '54321')}",
    _format_names("face_bridge", "1234"),
    f"{_format_names('R.face_nostril', '12')} face_septum {_format_names('L.face_nostril', '21')}",
    _format_names("R.face_eyelid", "123456"),
    _format_names("L.face_eyelid", "432165"),
    f"{_format_names('R.face_lip', '123')} face_upper_lip {_format_names('L.face_lip', '32154')} face_lower_lip "
    f"{_format_names('R.face_lip', '45')}",
    f"{_format_names('R.face_mouth', '12')} face_upper_mouth {_format_names('L.face_mouth', '213')} "
    "face_lower_mouth R.face_mouth_3",
)
_FACE_AND_HANDS = f"{' '.join(_FACE_CHAINS)} {_HANDS}"
_FACE_AND_HAND_CHAINS = (
    f"{', '.join(_FACE_CHAINS)}, *.ear *.face_jaw_1, *.eye *.face_eyelid_1, *.face_brow_5 face_bridge_1, "
    f"face_bridge_4 nose face_septum face_upper_lip face_upper_mouth, {_ARM_HAND_CHAINS}"
)

BUILTIN_LAYOUTS = {
    layout.name: layout
    for layout in (
        _build_layout(
            "kinect-v1", "y", "spine", f"pelvis spine neck head {_KINECT_LIMBS}",
            f"pelvis spine neck head, neck {_ARM} *.hand, pelvis {_LEG} *.foot",
        ),
        _build_layout(
            "kinect-v2", "y", "spine",
            f"pelvis spine upper_neck head {_KINECT_LIMBS} neck L.hand_tip L.thumb R.hand_tip R.thumb",
            f"pelvis spine neck upper_neck head, neck {_ARM} *.hand *.thumb *.hand_tip, pelvis {_LEG} *.foot",
        ),
        _build_layout("coco17", "-y", "nose", _COCO, _COCO_CHAINS),
        *(_build_layout(name, "-y", *_OPENPOSE[name]) for name in ("openpose18", "body25")),
        _build_layout("halpe26", "-y", "neck", _HALPE, _HALPE_CHAINS),
        _build_layout(
            "h36m17", "-y", "spine",
            "pelvis R.hip R.knee R.ankle L.hip L.knee L.ankle spine neck nose head "
            "L.shoulder L.elbow L.wrist R.shoulder R.elbow R.wrist",
            f"pelvis spine neck nose head, neck {_ARM}, pelvis {_LEG}",
        ),
        _build_layout("mediapipe33", "-y", "nose", _MEDIAPIPE, _MEDIAPIPE_CHAINS),
        _build_layout(
            "mediapipe-hands", "-y", "nose", f"{_MEDIAPIPE} {_HANDS}", f"{_MEDIAPIPE_CHAINS}, {_ARM_HAND_CHAINS}"
        ),
        _build_layout("hand21", "-y", "hand_base", _HAND.replace("*.", ""), _HAND_CHAINS.replace("*.", "")),
        _build_layout(
            "penn13", "-y", "head",
            "head R.shoulder L.shoulder R.elbow L.elbow R.wrist L.wrist R.hip L.hip R.knee L.knee R.ankle L.ankle",
            f"head {_ARM}, {_TRUNK}, {_LEG}",
        ),
        _build_layout(
            "sbu15", "-y", "spine",
            "head neck spine L.shoulder L.elbow L.wrist R.shoulder R.elbow R.wrist "
            "L.hip L.knee L.ankle R.hip R.knee R.ankle",
            f"spine neck head, neck {_ARM}, spine {_LEG}",
        ),
        _build_layout("hands42", "-y", "right_hand_base", _HANDS, f"LR.hand_base, {_HAND_CHAINS}"),
        _build_layout("body25b", "-y", *_OPENPOSE["body25b"]),
        *(
            _build_layout(f"{name}-hands", "-y", centre, f"{joints} {_HANDS}", f"{chains}, {_ARM_HAND_CHAINS}")
            for name, (centre, joints, chains) in _OPENPOSE.items()
        ),
        _build_layout(
            "coco-wholebody", "-y", "nose", f"{_COCO} {_TOES} {_FACE_AND_HANDS}",
            f"{_COCO_CHAINS}, {_FEET}, {_FACE_AND_HAND_CHAINS}",
        ),
        _build_layout("halpe68", "-y", "neck", f"{_HALPE} {_HANDS}", f"{_HALPE_CHAINS}, {_ARM_HAND_CHAINS}"),
        _build_layout(
            "halpe136", "-y", "neck", f"{_HALPE} {_FACE_AND_HANDS}", f"{_HALPE_CHAINS}, {_FACE_AND_HAND_CHAINS}"
        ),
        _build_layout("azure-kinect", "-y", "spine", _AZURE_KINECT, _AZURE_KINECT_CHAINS),
        _build_layout("zed18", "y", *_OPENPOSE["openpose18"]),
        _build_layout("zed34", "y", "spine", f"{_AZURE_KINECT} LR.heel", f"{_AZURE_KINECT_CHAINS}, *.ankle *.heel"),
        _build_layout(
            "zed38", "y", "spine",
            "pelvis lower_spine spine spine_chest neck nose LR.eye LR.ear LR.clavicle LR.shoulder LR.elbow LR.wrist "
            "LR.hip LR.knee LR.ankle LR.foot LR.small_toe LR.heel LR.thumb LR.index LR.hand_tip LR.pinky",
            f"pelvis lower_spine spine spine_chest neck nose *.eye *.ear, spine_chest *.clavicle {_ARM} *.hand_tip, "
            f"*.wrist *.thumb, *.index *.wrist *.pinky, pelvis {_LEG}, {_FEET}",
        ),
    )
}  # fmt: skip


def get_layout(layout: LayoutLike) -> Layout:
    """Return the layout for a built-in name, the path of a YAML file, or a `Layout`."""
    if isinstance(layout, Layout):
        return layout
    if builtin_layout := BUILTIN_LAYOUTS.get(str(layout).casefold()):
        return builtin_layout
    path = Path(layout)
    if path.is_file() or path.suffix.casefold() in (".yaml", ".yml"):
        return _read_layout(path)
    raise IncreharError(f"There is no layout called {layout}. {format_suggestion(str(layout), BUILTIN_LAYOUTS)}")


def find_layout_names(joint_count: int) -> list[str]:
    """Return the names of the built-in layouts with `joint_count` joints."""
    return [name for name, layout in BUILTIN_LAYOUTS.items() if len(layout.joints) == joint_count]


def _read_layout(path: Path) -> Layout:
    data = read_settings(path, ("name", "joints", "bones", "centre", "up"))
    joints = data.get("joints")
    bones = data.get("bones")
    if not _is_string_list(joints) or not joints:
        raise IncreharError(f"{path} needs a list of joint names, such as `joints: [head, neck, pelvis]`.")
    if not isinstance(bones, list) or not all(_is_string_list(bone) and len(bone) == 2 for bone in bones):
        raise IncreharError(f"{path} needs a list of pairs, such as `bones: [[head, neck], [neck, pelvis]]`.")
    # A bone's end is a joint name or a zero-based joint index.
    joints_by_key = {str(index): joint for index, joint in enumerate(joints)} | {joint: joint for joint in joints}
    data["bones"] = [[joints_by_key.get(end, end) for end in bone] for bone in bones]
    data = {"name": path.stem, "centre": joints[0], "up": "y"} | data
    if not _is_string_list([data["name"], data["centre"], data["up"]]):
        raise IncreharError(f"{path}: name, centre and up each take one word.")
    try:
        return Layout.from_dict(data | {"centre": joints_by_key.get(data["centre"], data["centre"])})
    except IncreharError as error:
        raise IncreharError(f"{path}: {error}") from error


def _is_string_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
