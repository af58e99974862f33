"""Match the joint names in a file to a built-in layout."""

import re
from collections.abc import Sequence

from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS

_SIDES = {"l": "left", "r": "right", "left": "left", "right": "right"}
_FILLER_WORDS = ("pose", "landmark", "joint", "kp", "body", "pos", "position")
_ALIASES = {
    "foot_index": "foot", "big_toe": "foot", "spine_base": "pelvis", "hip_center": "pelvis", "mid_hip": "pelvis",
    "hip": "pelvis", "root": "pelvis", "spine_mid": "spine", "torso": "spine", "spine_shoulder": "neck",
    "shoulder_center": "neck", "thorax": "neck",
    "hand_wrist": "hand_base", "spine_navel": "spine", "spine_naval": "spine",
}  # fmt: skip
# MediaPipe's names for the knuckles.
_ALIASES |= {
    f"{finger}_{knuckle}": f"{finger.removesuffix('_finger')}_{number}"
    for finger in ("thumb", *(name + word for name in ("index", "middle", "ring", "pinky") for word in ("", "_finger")))
    for number, knuckle in enumerate(("cmc mcp ip tip" if finger == "thumb" else "mcp pip dip tip").split(), 1)
}
KNOWN_JOINT_NAMES = frozenset(joint for layout in BUILTIN_LAYOUTS.values() for joint in layout.joints)
_PARTS_BY_COMPACT_NAME = {
    part.replace("_", ""): part
    for part in (*_ALIASES, *(re.sub("^(left|right)_", "", joint) for joint in KNOWN_JOINT_NAMES))
}


def split_identifier(text: str) -> list[str]:
    """Split `text` into lower-case words: `LEFT_HIP.x`, `leftHipX` and ` Left Hip x` all give left, hip, x."""
    return [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)]


def normalise_joint_name(text: str) -> str:
    """Convert a tool's joint name to the built-in layouts' spelling: `Rshoulder` gives `right_shoulder`."""
    parts = split_identifier(re.sub("(?i)left|right", lambda side: f" {side[0]} ", re.sub("(?i)k ?4 ?abt", "", text)))
    sides = [_SIDES[part] for part in parts if part in _SIDES]
    part = "_".join(part for part in parts if part not in _SIDES and part not in _FILLER_WORDS)
    compact_name = part.replace("_", "")
    if (
        not sides
        and compact_name not in _PARTS_BY_COMPACT_NAME
        and compact_name[:1] in _SIDES
        and compact_name[1:] in _PARTS_BY_COMPACT_NAME
    ):  # Rshoulder
        sides = [_SIDES[compact_name[0]]]
        compact_name = compact_name[1:]
    part = _PARTS_BY_COMPACT_NAME.get(compact_name) or _PARTS_BY_COMPACT_NAME.get(
        compact_name.removeprefix("hand"), part
    )
    if not sides:
        return _ALIASES.get(part, part)
    return (
        f"mouth_{sides[0]}" if part == "mouth" else f"{sides[0]}_{part if part == 'hip' else _ALIASES.get(part, part)}"
    )


def match_layout_by_names(
    raw_names: Sequence[str], is_mediapipe: bool = False, is_3d: bool = False
) -> tuple[Layout, list[int]] | None:
    """Return the built-in layout that best matches `raw_names`, and the index in `raw_names` of each of its joints.

    The layout is reduced to the matched joints. Ties favour MediaPipe's layout if `is_mediapipe` is set, and a depth
    camera's if `is_3d` is set. Return None if `raw_names` are not joint names.
    """
    names = [normalise_joint_name(text) for text in raw_names]
    if names.count("neck") == 2:  # Kinect v2 has both a Neck and a SpineShoulder
        names = [
            "upper_neck" if text.casefold().endswith("neck") else name
            for text, name in zip(raw_names, names, strict=True)
        ]
    # FreeMoCap has a foot's centre of mass beside MediaPipe's foot index.
    if any("foot_index" in text.casefold().replace(" ", "_") for text in raw_names):
        names = ["" if text.casefold().endswith("foot") else name for text, name in zip(raw_names, names, strict=True)]
    if any(name.endswith("index_1") for name in names) and not any(name.endswith("elbow") for name in names):
        names = [name.replace("wrist", "hand_base") for name in names]  # without an arm, it is the hand's wrist

    def score_layout(layout: Layout) -> tuple[int, ...]:
        match_count = len(layout.find_joint_indices(*set(names)))
        return (
            match_count,
            is_mediapipe and layout.name == "mediapipe33",
            is_3d and layout.up == "y",
            -len(layout.joints),
        )

    # ZED's layouts have the joint names of the image layouts, but another up axis.
    layout = max((layout for name, layout in BUILTIN_LAYOUTS.items() if not name.startswith("zed")), key=score_layout)
    matched_joints = [joint for joint in layout.joints if joint in names]
    if len(matched_joints) < max(2, min(len(names), 24) / 2) or any(names.count(joint) > 1 for joint in matched_joints):
        return None
    return (layout if len(matched_joints) == len(layout.joints) else _build_sublayout(layout, matched_joints)), [
        names.index(joint) for joint in matched_joints
    ]


def _build_sublayout(layout: Layout, matched_joints: list[str]) -> Layout:
    bones = [bone for bone in layout.bones if set(bone) <= set(matched_joints)]
    for joint in matched_joints:  # connect a joint whose parent was removed to its nearest remaining ancestor
        ancestor = layout.parent_indices[layout.joints.index(joint)]
        while layout.joints[ancestor] not in matched_joints and layout.parent_indices[ancestor] != ancestor:
            ancestor = layout.parent_indices[ancestor]
        bone = (layout.joints[ancestor], joint)
        if bone[0] in matched_joints and bone[0] != joint and bone not in bones and bone[::-1] not in bones:
            bones.append(bone)
    centre = layout.centre if layout.centre in matched_joints else matched_joints[0]
    return Layout(f"{layout.name}-part", tuple(matched_joints), tuple(bones), centre, layout.up)
