"""The comparisons of the adaptation paper: target and source accuracy after training on a few target-domain clips."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.data import BenchmarkData, ClipsByClass, Split
from benchmarks.markdown import format_header, format_percent, format_row
from benchmarks.robustness import compute_accuracy
from increhar import Recipe, Recognizer, pretrain
from increhar.config.recipe import get_recipe

LABEL_PERCENTAGES = (5, 10, 50, 100)
METHODS = ("Source only", "Frozen contrastive", "Frozen supervised", "Fine-tuned (`adapt`)", "Combined", "From scratch")
_UTKINECT_TO_NW_UCLA = {"walk": "walk-around", "pick-up": "pick-up-with-one-hand"}


def load_domains(data: BenchmarkData, target_name: str) -> tuple[Split, Split]:
    """Return the source and the target domain. `target_name` is "utkinect" or "view-3".

    The source is NW-UCLA's views 1 and 2, with a random fifth as its test clips. In the target, odd subjects train and
    even subjects test.
    """
    (nw_ucla,) = data.load_splits("nw-ucla")
    rng = np.random.default_rng(0)
    source = Split({}, {})
    for name, clips in nw_ucla.train.items():
        shuffled = [clips[index] for index in rng.permutation(len(clips))]
        source.test[name] = shuffled[: len(clips) // 5]
        source.train[name] = shuffled[len(clips) // 5 :]
    if target_name == "utkinect":
        (split,) = data.load_splits("utkinect")
        renamed = (
            {_UTKINECT_TO_NW_UCLA.get(name, name): clips for name, clips in classes.items()}
            for classes in (split.train, split.test)
        )
        return source, Split(*renamed)
    by_subject = (
        {
            name: [clip for clip in clips if re.search(rf"_s\d[{digits}]_", clip.source)]
            for name, clips in nw_ucla.test.items()
        }
        for digits in ("13579", "02468")
    )
    return source, Split(*by_subject)


def measure_adaptation(
    source: Split,
    target: Split,
    recipe: Recipe,
    label_percentages: Sequence[int],
    seeds: Sequence[int],
    device: str,
    temporary_directory: Path,
) -> Iterator[str]:
    """Each cell is target / source accuracy. A clip of a class that a model lacks counts as an error."""
    recipe = replace(recipe, bundled_encoder="none")  # the paper compares encoders that are trained on the source
    frozen_recipe = get_recipe("paper-adapt")
    scores: dict[tuple[int, str], list[list[float]]] = {}
    clip_counts = {}

    def create_path() -> Path:
        return Path(tempfile.mkdtemp(dir=temporary_directory)) / "model"

    for seed in seeds:
        encoder = create_path()
        supervised_registry = create_path()
        contrastive_registry = create_path()
        source_clips = [clip for clips in source.train.values() for clip in clips]
        pretrain(source_clips, encoder, recipe=recipe, seed=seed, device=device)
        Recognizer.create(
            contrastive_registry, source.train, recipe=frozen_recipe, encoder=encoder, seed=seed, device=device
        )
        source_model = Recognizer.create(supervised_registry, source.train, recipe=recipe, seed=seed, device=device)
        initial_registries = {
            "Frozen contrastive": contrastive_registry,
            "Frozen supervised": supervised_registry,
            "Fine-tuned (`adapt`)": supervised_registry,
        }
        for percentage in label_percentages:
            labelled = _sample_labelled_clips(target.train, percentage, source.train, seed)
            clip_counts[percentage] = sum(map(len, labelled.values()))
            models = {"Source only": source_model}
            for method, registry in initial_registries.items():
                models[method] = Recognizer(shutil.copytree(registry, create_path()), device=device)
                models[method].adapt(labelled, recipe=frozen_recipe if method.startswith("Frozen") else None, seed=seed)
            combined = {name: source.train.get(name, []) + labelled.get(name, []) for name in source.train | labelled}
            models["Combined"] = Recognizer.create(create_path(), combined, recipe=recipe, seed=seed, device=device)
            if min(map(len, labelled.values())) >= 2:
                models["From scratch"] = Recognizer.create(
                    create_path(), labelled, recipe=replace(recipe, held_out_share=0), seed=seed, device=device
                )
            for method, model in models.items():
                accuracies = [compute_accuracy(model, domain.test) for domain in (target, source)]
                scores.setdefault((percentage, method), []).append(accuracies)
    yield format_header("Labels", "Clips", *METHODS)
    for percentage in label_percentages:
        method_runs = [scores.get((percentage, method)) for method in METHODS]
        cells = [" / ".join(map(format_percent, np.mean(runs, 0))) if runs else "-" for runs in method_runs]
        yield format_row(f"{percentage}%", clip_counts[percentage], *cells)


def _sample_labelled_clips(
    classes: ClipsByClass, percentage: int, source_classes: ClipsByClass, seed: int
) -> ClipsByClass:
    """Sample `percentage` of each class: at least one clip of a source class, and two of a new class."""
    rng = np.random.default_rng(seed)
    sample = {}
    for name, clips in classes.items():
        clip_count = max(round(percentage * len(clips) / 100), 1 if name in source_classes else 2)
        sample[name] = [clips[index] for index in rng.permutation(len(clips))[:clip_count]]
    return sample
