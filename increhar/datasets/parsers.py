"""Parsers that yield the samples of each public data set.

Each parser takes `source`, the directory of the unpacked download, and reports one `progress` step per file.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from increhar.errors import IncreharError
from increhar.progress import ProgressTracker
from increhar.readers.file_discovery import ClipSource
from increhar.readers.format_registry import read_clip_source


@dataclass(frozen=True)
class DatasetSample:
    """One labelled clip. `name` becomes its file name, and `label` its directory name."""

    name: str
    label: str
    is_test: bool
    points: ArrayLike
    layout: str
    fps: float | None = None


@dataclass(frozen=True)
class SkippedSample:
    """A sample that cannot be used, and the reason."""

    reason: str


def find_dataset_files(source: Path, pattern: str, example: str) -> list[tuple[Path, re.Match[str]]]:
    """Return each file below `source` whose path ends in the regular expression `pattern`, with its match.

    `example` is a matching file name for the error that is raised if there is none.
    """
    matches = [(path, re.search(f"/{pattern}$", path.absolute().as_posix())) for path in sorted(source.rglob("*"))]
    matching_files = [(path, match) for path, match in matches if match]
    if not matching_files:
        raise IncreharError(f"{source} holds no file like {example}. Pass the directory of the unpacked download.")
    return matching_files


@contextmanager
def wrap_dataset_errors(path: Path) -> Iterator[None]:
    """Convert any parser exception to an IncreharError that names `path`.

    scipy raises many unrelated exception types for a damaged MATLAB file.
    """
    try:
        yield
    except Exception as error:
        raise IncreharError(
            f"{path} is truncated, or is not from this data set ({error}). Download it again."
        ) from error


# The actions of NTU RGB+D 120, in the order of their IDs.
NTU_ACTIONS = """
    drink-water eat brush-teeth brush-hair drop pick-up throw sit-down stand-up clap
    read write tear-up-paper put-on-jacket take-off-jacket put-on-shoe take-off-shoe put-on-glasses take-off-glasses
    put-on-hat take-off-hat cheer-up wave kick-something reach-into-pocket hop jump-up phone-call play-with-phone type
    point-to-something take-selfie check-watch rub-hands nod-or-bow shake-head wipe-face salute palms-together
    cross-hands sneeze-or-cough stagger fall touch-head touch-chest touch-back touch-neck nausea fan-self punch-person
    kick-person push-person pat-on-back point-at-person hug give-something touch-persons-pocket shake-hands
    walk-towards walk-apart
    put-on-headphones take-off-headphones shoot-at-basket bounce-ball swing-tennis-bat juggle-table-tennis-ball hush
    flick-hair thumb-up thumb-down ok-sign victory-sign staple-book count-money cut-nails cut-paper snap-fingers
    open-bottle sniff squat-down toss-coin fold-paper ball-up-paper play-magic-cube cream-on-face cream-on-hand
    put-on-bag take-off-bag put-into-bag take-out-of-bag open-box move-heavy-object shake-fist throw-up-hat hands-up
    cross-arms arm-circles arm-swings run-on-the-spot butt-kicks cross-toe-touch side-kick yawn stretch blow-nose
    hit-with-object wield-knife knock-over grab-persons-things shoot-with-gun step-on-foot high-five cheers-and-drink
    carry-together take-photo-of-person follow whisper exchange-things support-person rock-paper-scissors
""".split()  # noqa: SIM905

# The NTU action ID of each of PKU-MMD's actions 1 to 51. PKU-MMD's two pocket actions map to one NTU action.
PKU_TO_NTU_ACTION_IDS = (
    35, 4, 3, 33, 22, 10, 40, 1, 5, 2, 43, 56, 23, 58, 26, 55, 27, 51, 24, 28, 53, 6, 29, 54, 31, 50,
    52, 20, 25, 11, 34, 38, 8, 9, 21, 19, 15, 25, 32, 13, 7, 46, 45, 44, 47, 30, 49, 14, 18, 37, 12,
)  # fmt: skip
PKU_ACTION_NAME_OVERRIDES = {29: "put-into-pocket", 38: "take-out-of-pocket"}

NTU_TRAINING_SUBJECTS = frozenset({
    1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38, 45, 46, 47, 49, 50, 52, 53,
    54, 55, 56, 57, 58, 59, 70, 74, 78, 80, 81, 82, 83, 84, 85, 86, 89, 91, 92, 93, 94, 95, 97, 98, 100, 103,
})  # fmt: skip
_NTU_FILE_PATTERN = r"S(\d{3})C(\d{3})P(\d{3})R\d{3}A(\d{3})\.skeleton"


def iter_ntu_samples(
    source: Path,
    progress: ProgressTracker,
    action_count: int,
    split: str = "cross-subject",
    shared_actions: bool = False,
) -> Iterator[DatasetSample | SkippedSample]:
    """Parse NTU RGB+D (Shahroudy, Liu, Ng and Wang, 2016) or NTU RGB+D 120 (Liu and others, 2019).

    Only the first `action_count` actions are read; `shared_actions` restricts them to those in PKU-MMD. The test set is
    camera 1 for the cross-view `split`, and the odd setups for cross-setup.
    """
    incomplete_names = _read_ntu_incomplete_names(source)
    for path, match in progress(
        find_dataset_files(source, _NTU_FILE_PATTERN, "S001C001P001R001A001.skeleton"), "Reading the download"
    ):
        setup, camera, subject, action = map(int, match.groups())
        if not 1 <= action <= action_count or (shared_actions and action not in PKU_TO_NTU_ACTION_IDS):
            continue
        if path.stem in incomplete_names:
            yield SkippedSample(f"{path} is in the authors' list of samples with missing or incomplete skeletons.")
            continue
        is_test_by_split = {
            "cross-subject": subject not in NTU_TRAINING_SUBJECTS,
            "cross-view": camera == 1,
            "cross-setup": setup % 2 == 1,
        }
        try:
            (clip,) = read_clip_source(ClipSource(path))
        except IncreharError as error:  # some hundreds of the published files hold no body
            yield SkippedSample(str(error))
        else:
            yield DatasetSample(
                path.stem, NTU_ACTIONS[action - 1], is_test_by_split[split], clip.points, "kinect-v2", clip.fps
            )


def _read_ntu_incomplete_names(source: Path) -> set[str]:
    """Return the words in the authors' lists of incomplete samples, which begin with a few lines of prose."""
    list_paths = source.rglob("*missing_skeletons*.txt")
    return {word for path in list_paths for word in path.read_text(encoding="utf-8-sig", errors="replace").split()}


_PKU_RECORDING_PATTERN = r"[\w]+-[LMR]"


def iter_pku_mmd_samples(
    source: Path, progress: ProgressTracker, split: str = "cross-subject", shared_actions: bool = False
) -> Iterator[DatasetSample | SkippedSample]:
    """Parse PKU-MMD (Liu, Hu, Li, Song and Liu, 2017) into its labelled segments, named as in NTU.

    The download's list for `split` defines the test set. `shared_actions` merges the two pocket actions, as NTU does.
    """
    list_path, _ = find_dataset_files(source, rf"{split}\.txt", f"{split}.txt")[0]
    with wrap_dataset_errors(list_path):
        # The second heading is misspelt in the download.
        _, train_text, test_text = re.split(r"(?i)[a-z]+ videos:", list_path.read_text(encoding="utf-8-sig"))
    is_test_by_name = dict.fromkeys(re.findall(_PKU_RECORDING_PATTERN, train_text), False) | dict.fromkeys(
        re.findall(_PKU_RECORDING_PATTERN, test_text), True
    )
    # A recording's skeleton and label files have the same name. The label directory's name contains "label".
    paths = [path for path, _ in find_dataset_files(source, rf"{_PKU_RECORDING_PATTERN}\.txt", "0002-L.txt")]
    label_paths = {
        path.stem: path for path in paths if "label" in path.relative_to(source).parent.as_posix().casefold()
    }
    for path in progress([path for path in paths if label_paths.get(path.stem) != path], "Reading the download"):
        if path.stem not in label_paths or path.stem not in is_test_by_name:
            yield SkippedSample(f"{path} has no label file, or is not listed in {list_path.name}.")
            continue
        try:
            yield from _iter_pku_mmd_segments(path, label_paths[path.stem], is_test_by_name[path.stem], shared_actions)
        except IncreharError as error:
            yield SkippedSample(str(error))


def _iter_pku_mmd_segments(
    path: Path, label_path: Path, is_test: bool, shared_actions: bool
) -> Iterator[DatasetSample | SkippedSample]:
    with wrap_dataset_errors(path):
        rows = np.loadtxt(path, np.float32, ndmin=2, encoding="utf-8-sig")
        points = rows.reshape(len(rows), 2, 25, 3).swapaxes(0, 1)
    with wrap_dataset_errors(label_path):
        segments = np.loadtxt(label_path, int, delimiter=",", ndmin=2, usecols=(0, 1, 2), encoding="utf-8-sig").tolist()
    for action, start, end in segments:
        name = f"{path.stem}_{action}_{start}_{end}"
        if not (1 <= action <= len(PKU_TO_NTU_ACTION_IDS) and 0 <= start < min(end, len(rows))):
            yield SkippedSample(f"{label_path} has action {action} from frame {start} to {end}, in {len(rows)} frames.")
            continue
        label = NTU_ACTIONS[PKU_TO_NTU_ACTION_IDS[action - 1] - 1]
        segment_points = points[:, start:end]
        segment_points = segment_points if segment_points[1].any() else segment_points[:1]
        yield DatasetSample(
            name,
            label if shared_actions else PKU_ACTION_NAME_OVERRIDES.get(action, label),
            is_test,
            segment_points,
            "kinect-v2",
            30,
        )


NW_UCLA_ACTIONS = {
    1: "pick-up-with-one-hand", 2: "pick-up-with-two-hands", 3: "drop-trash", 4: "walk-around",
    5: "sit-down", 6: "stand-up", 8: "donning", 9: "doffing", 11: "throw", 12: "carry",
}  # fmt: skip


def iter_nw_ucla_samples(source: Path, progress: ProgressTracker) -> Iterator[DatasetSample]:
    """Parse Northwestern-UCLA (Wang, Nie, Xia, Wu and Zhu, 2014). View 3 is the test set."""
    for path, match in progress(
        find_dataset_files(source, r"a(\d+)_s\d+_e\d+_v(\d+)\.json", "a01_s01_e00_v01.json"), "Reading the download"
    ):
        with wrap_dataset_errors(path):
            points = np.array(json.loads(path.read_bytes())["skeletons"], np.float32)
            label = NW_UCLA_ACTIONS[int(match[1])]
        yield DatasetSample(path.stem, label, int(match[2]) == 3, points, "kinect-v1")


# An unannotated joint is stored at the image's corner. An occluded joint has a real position.
_PENN_CORNER_PIXELS = 2


def iter_penn_action_samples(source: Path, progress: ProgressTracker) -> Iterator[DatasetSample]:
    """Parse Penn Action (Zhang, Zhu and Derpanis, 2013). Each file specifies its split."""
    from scipy.io import loadmat

    for path, _ in progress(find_dataset_files(source, r"\d{4}\.mat", "0001.mat"), "Reading the download"):
        with wrap_dataset_errors(path):
            data = loadmat(path, squeeze_me=True)
            points = np.stack([data["x"], data["y"]], axis=-1).astype(np.float32)
            points[(data["visibility"] == 0) & (points < _PENN_CORNER_PIXELS).all(-1)] = np.nan
            label = re.sub(r"[\W_]+", "-", data["action"])
            is_test = data["train"] != 1
        yield DatasetSample(path.stem, label, is_test, points, "penn13")


SBU_ACTIONS = (
    "approaching",
    "departing",
    "kicking",
    "pushing",
    "shaking-hands",
    "hugging",
    "exchanging",
    "punching",
)
SBU_FOLDS = (
    ("s01s02", "s03s04", "s05s02", "s06s04"),
    ("s02s03", "s02s07", "s03s05", "s05s03"),
    ("s01s03", "s01s07", "s07s01", "s07s03"),
    ("s02s01", "s02s06", "s03s02", "s03s06"),
    ("s04s02", "s04s03", "s04s06", "s06s02", "s06s03"),
)
# The files scale each axis differently. These factors convert all three to one unit.
_SBU_AXIS_SCALES = (2.56, 1.92, 1.28)


def iter_sbu_kinect_samples(source: Path, progress: ProgressTracker, fold: int = 1) -> Iterator[DatasetSample]:
    """Parse SBU Kinect Interaction (Yun, Honorio, Chattopadhyay, Berg and Samaras, 2012).

    `fold`, from 1 to 5, selects the test set.
    """
    for path, match in progress(
        find_dataset_files(source, r"(s\d\ds\d\d)/(\d+)/(\d+)/skeleton_pos\.txt", "s01s02/01/001/skeleton_pos.txt"),
        "Reading the download",
    ):
        with wrap_dataset_errors(path):
            rows = np.loadtxt(path, delimiter=",", ndmin=2, encoding="utf-8-sig")
            points = rows[:, 1:].reshape(len(rows), 2, 15, 3).swapaxes(0, 1) * _SBU_AXIS_SCALES
            label = SBU_ACTIONS[int(match[2]) - 1]
        yield DatasetSample("_".join(match.groups()), label, match[1] in SBU_FOLDS[fold - 1], points, "sbu15", fps=15)


UTD_MHAD_ACTIONS = (
    "swipe-left", "swipe-right", "wave", "clap", "throw", "arm-cross", "basketball-shoot", "draw-x",
    "draw-circle-clockwise", "draw-circle-counter-clockwise", "draw-triangle", "bowling", "boxing",
    "baseball-swing", "tennis-swing", "arm-curl", "tennis-serve", "push", "knock", "catch",
    "pick-up-and-throw", "jog", "walk", "sit-to-stand", "stand-to-sit", "lunge", "squat",
)  # fmt: skip
_UTD_TO_KINECT_V1_INDICES = [3, 2, 1, 0, *range(4, 20)]


def iter_utd_mhad_samples(source: Path, progress: ProgressTracker) -> Iterator[DatasetSample]:
    """Parse UTD-MHAD (Chen, Jafari and Kehtarnavaz, 2015). The even subjects are the test set."""
    from scipy.io import loadmat

    for path, match in progress(
        find_dataset_files(source, r"(a(\d+)_s(\d+)_t\d+)_skeleton\.mat", "a1_s1_t1_skeleton.mat"),
        "Reading the download",
    ):
        with wrap_dataset_errors(path):
            points = loadmat(path)["d_skel"].transpose(2, 0, 1)[:, _UTD_TO_KINECT_V1_INDICES]
            label = UTD_MHAD_ACTIONS[int(match[2]) - 1]
        yield DatasetSample(match[1], label, int(match[3]) % 2 == 0, points, "kinect-v1", fps=30)


class ActionSegment(NamedTuple):
    """The zero-based frame range [`start`, `end`) of one action."""

    label: str
    start: int
    end: int


def iter_utkinect_samples(source: Path, progress: ProgressTracker) -> Iterator[DatasetSample]:
    """Parse UTKinect-Action (Xia, Chen and Aggarwal, 2012) into segments. The even subjects are the test set."""
    for name, subject, points, _, actions in iter_utkinect_recordings(source, "actionLabel", progress):
        for label, start, end in actions:
            yield DatasetSample(f"{name}_{label}", label, subject % 2 == 0, points[start:end], "kinect-v1")


def iter_utkinect_recordings(
    source: Path, label_file_stem: str, progress: ProgressTracker
) -> Iterator[tuple[str, int, NDArray[np.float64], NDArray[np.float64], list[ActionSegment]]]:
    """Yield each recording's name, subject, points (frames, 20, 3), frame numbers and action segments.

    The segments are read from the file `<label_file_stem>.txt`.
    """
    list_path, _ = find_dataset_files(source, rf"{label_file_stem}\.txt", f"{label_file_stem}.txt")[0]
    with wrap_dataset_errors(list_path):
        segments = _read_utkinect_segments(list_path)
    for path, match in progress(
        find_dataset_files(source, r"joints_(s(\d+)_e\d+)\.txt", "joints_s01_e01.txt"), "Reading the download"
    ):
        with wrap_dataset_errors(path):
            rows = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
            # Frame numbers skip and repeat.
            frame_numbers, unique_rows = np.unique(rows[:, 0], return_index=True)
            points = rows[unique_rows, 1:].reshape(len(unique_rows), 20, 3)
            actions = [
                ActionSegment(label, *frame_numbers.searchsorted([first_frame, last_frame + 0.5]).tolist())
                for label, first_frame, last_frame in segments[match[1]]
            ]
        yield match[1], int(match[2]), points, frame_numbers, actions


def _read_utkinect_segments(path: Path) -> dict[str, list[tuple[str, int, int]]]:
    """Return each recording's (action, first frame, last frame). `NaN NaN` marks an action that was not performed."""
    _, *parts = re.split(r"(s\d+_e\d+)", path.read_text(encoding="utf-8-sig"))
    return {
        recording: [
            (re.sub(r"(?<=[a-z])(?=[A-Z])", "-", action).lower(), int(start), int(end))
            for action, start, end in re.findall(r"([A-Za-z]+):\s*(\d+)\s+(\d+)", lines)
        ]
        for recording, lines in zip(parts[::2], parts[1::2], strict=True)
    }
