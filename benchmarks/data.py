"""The public data sets, each prepared once into a temporary directory."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from increhar import Clip, prepare, read_data_set

ClipsByClass = dict[str, list[Clip]]

# Training clips whose file stem matches are the validation split: other people, or another camera view.
# SBU has no such split, because each of its clips is a test clip in one fold.
_VALIDATION_PATTERNS = {
    "utd-mhad": r"_s[37]_",
    "nw-ucla": r"_v02$",
    "penn-action": r"[0-4]$",
    "utkinect": r"^s0[37]_",
}


@dataclass(frozen=True)
class Split:
    train: ClipsByClass
    test: ClipsByClass


@dataclass(frozen=True)
class BenchmarkData:
    """`download_directory` has one directory per data set, under its `prepare` name.

    With `validate`, the test clips are split from the training set, for tuning.
    """

    download_directory: Path
    temporary_directory: Path
    validate: bool = False

    def prepare_data_set(self, name: str, fold: int | None = None) -> Path:
        """Return a directory with `train/` and `test/`.

        A `name` that ends in `-as-published` keeps the training clips that duplicate test clips.
        """
        directory = self.temporary_directory / f"{name}-{fold or 1}"
        base_name = name.removesuffix("-as-published")
        if not directory.exists():
            prepare(base_name, self.download_directory / base_name, directory, fold=fold, keep_twins=base_name != name)
        return directory

    def create_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.temporary_directory))

    def load_splits(self, name: str) -> list[Split]:
        """Return one split per fold. With `validate`, a data set without a validation split has none."""
        if self.validate:
            return [self._load_validation_split(name)] if name in _VALIDATION_PATTERNS else []
        folds = range(1, 6) if name == "sbu-kinect" else [None]
        return [read_split(self.prepare_data_set(name, fold)) for fold in folds]

    def _load_validation_split(self, name: str) -> Split:
        split = Split({}, {})
        for label, clips in read_data_set(self.prepare_data_set(name) / "train").items():
            validation_clips = [clip for clip in clips if re.search(_VALIDATION_PATTERNS[name], Path(clip.source).stem)]
            if 0 < len(validation_clips) < len(clips) - 1:
                split.train[label] = [clip for clip in clips if clip not in validation_clips]
                split.test[label] = validation_clips
        return split


def read_split(directory: Path) -> Split:
    return Split(read_data_set(directory / "train"), read_data_set(directory / "test"))


def get_download_directory() -> Path:
    if "INCREHAR_DATA" not in os.environ:
        raise SystemExit("Set INCREHAR_DATA to the directory that holds utd-mhad/, nw-ucla/ and the other downloads.")
    return Path(os.environ["INCREHAR_DATA"])
