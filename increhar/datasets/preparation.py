"""Convert a public data set to `train` and `test` directories whose clips can be read without options."""

import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from increhar.datasets.parsers import (
    DatasetSample,
    SkippedSample,
    iter_ntu_samples,
    iter_nw_ucla_samples,
    iter_penn_action_samples,
    iter_pku_mmd_samples,
    iter_sbu_kinect_samples,
    iter_utd_mhad_samples,
    iter_utkinect_samples,
)
from increhar.errors import IncreharError, Parameter
from increhar.progress import ProgressTracker, iter_without_progress
from increhar.readers.formats.numpy_files import write_npz
from increhar.readers.options import PathLike
from increhar.settings_file import format_suggestion
from increhar.skeleton.clip import Clip
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS


@dataclass(frozen=True)
class PublicDataset:
    """A parser, and its `options`: the allowed values of each keyword beyond `source` and `progress`."""

    iter_samples: Callable[..., Iterator[DatasetSample | SkippedSample]]
    options: dict[str, Collection[object]] = field(default_factory=dict)


_NTU_OPTIONS: dict[str, Collection[object]] = {
    "split": ("cross-subject", "cross-view", "cross-setup"),
    "shared_actions": (True,),
}
PUBLIC_DATASETS = {
    "utd-mhad": PublicDataset(iter_utd_mhad_samples),
    "nw-ucla": PublicDataset(iter_nw_ucla_samples),
    "penn-action": PublicDataset(iter_penn_action_samples),
    "sbu-kinect": PublicDataset(iter_sbu_kinect_samples, {"fold": range(1, 6)}),
    "utkinect": PublicDataset(iter_utkinect_samples),
    "ntu60": PublicDataset(partial(iter_ntu_samples, action_count=60), _NTU_OPTIONS),
    "ntu120": PublicDataset(partial(iter_ntu_samples, action_count=120), _NTU_OPTIONS),
    "pku-mmd": PublicDataset(iter_pku_mmd_samples, _NTU_OPTIONS | {"split": ("cross-subject", "cross-view")}),
}


@dataclass(frozen=True)
class PreparationSummary:
    """The clip counts that `prepare` wrote.

    `twins` names the training clips that were dropped as duplicates of test clips. `skipped` has one reason per
    unusable sample.
    """

    train: int
    test: int
    classes: list[str]
    twins: list[str]
    skipped: list[str]


def prepare(
    name: str,
    source: PathLike,
    destination: PathLike,
    *,
    fold: int | None = None,
    split: str | None = None,
    shared_actions: bool = False,
    keep_twins: bool = False,
    progress: ProgressTracker = iter_without_progress,
) -> PreparationSummary:
    """Convert the download in `source` to `destination/train/<class>/` and `destination/test/<class>/`.

    `name` is a key of `PUBLIC_DATASETS`. `fold` (1 to 5) selects SBU's test fold, and `split` the protocol of NTU or
    PKU-MMD. `shared_actions` keeps the 50 actions common to those two. `keep_twins` keeps training clips that duplicate
    test clips, as NW-UCLA's published split does.
    """
    options = {"fold": fold, "split": split, "shared_actions": shared_actions or None}
    samples = _open_samples(
        name, Path(source), progress, {key: value for key, value in options.items() if value is not None}
    )
    output_directory = Path(destination)
    for split_directory in (output_directory / "train", output_directory / "test"):
        if split_directory.exists():
            raise IncreharError(f"{split_directory} exists already. Remove it, or choose another destination.")
    # Write to a staging directory and then rename, so that a failed run leaves no partial data set.
    existing_ancestor = next(
        directory for directory in (output_directory, *output_directory.absolute().parents) if directory.exists()
    )
    with tempfile.TemporaryDirectory(prefix=".prepare-", dir=existing_ancestor) as staging_directory:
        summary = _write_samples(samples, Path(staging_directory), keep_twins)
        if not summary.classes:
            raise IncreharError("\n".join([f"{source} holds no usable clip of {name}.", *summary.skipped[:5]]))
        output_directory.mkdir(parents=True, exist_ok=True)
        for directory in list(Path(staging_directory).iterdir()):
            directory.rename(output_directory / directory.name)
    return summary


def _write_samples(
    samples: Iterator[DatasetSample | SkippedSample], directory: Path, keep_duplicates: bool
) -> PreparationSummary:
    train_paths: dict[str, Path] = {}  # by digest
    test_digests: dict[Path, str] = {}
    skipped = []
    for sample in samples:
        if isinstance(sample, SkippedSample):
            skipped.append(sample.reason)
            continue
        try:
            layout = BUILTIN_LAYOUTS[sample.layout]
            clip = Clip.from_array(sample.points, layout, up=layout.up, fps=sample.fps, source=sample.name)
        except IncreharError as error:
            skipped.append(str(error))
            continue
        path = directory / ("test" if sample.is_test else "train") / sample.label / f"{sample.name}.npz"
        if sample.is_test:
            test_digests[path] = clip.digest
        elif (original_path := train_paths.setdefault(clip.digest, path)) != path:
            skipped.append(f"{sample.name} is the same clip as {original_path.stem}.")
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        write_npz(clip, path, durable=False)  # a sync per clip would dominate the run time
    duplicates = (
        []
        if keep_duplicates
        else sorted(train_paths.pop(digest) for digest in set(test_digests.values()) & train_paths.keys())
    )
    for path in duplicates:
        path.unlink()
    classes = sorted({path.parent.name for path in (*train_paths.values(), *test_digests)})
    return PreparationSummary(len(train_paths), len(test_digests), classes, [path.stem for path in duplicates], skipped)


def _open_samples(
    name: str, source: Path, progress: ProgressTracker, options: dict[str, object]
) -> Iterator[DatasetSample | SkippedSample]:
    name = name.casefold()
    if name not in PUBLIC_DATASETS:
        raise IncreharError(f"There is no set called {name}. {format_suggestion(name, PUBLIC_DATASETS)}")
    for key, value in options.items():
        if value not in (allowed := PUBLIC_DATASETS[name].options.get(key, ())):
            cause = f"must be one of {', '.join(map(str, allowed))}, got {value}" if allowed else "does not apply"
            raise IncreharError(f"For {name}, {Parameter(key)} {cause}. Correct it, or omit it.")
    if not source.is_dir():
        raise IncreharError(f"{source} is not a directory. Pass the directory of the unpacked download.")
    return PUBLIC_DATASETS[name].iter_samples(source, progress, **options)
