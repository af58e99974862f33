"""The geometry of the report's plots and animations, which the template renders in a 100 by 100 SVG viewBox."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from increhar.model.clusters import normalise_rows
from increhar.skeleton.arrays import Floats
from increhar.skeleton.clip import DEFAULT_FPS, Clip
from increhar.skeleton.drawing import scale_to_viewbox

_ANIMATION_FRAME_COUNT = 20
_MAX_ANIMATION_SECONDS = 6.0
_LABEL_HEIGHT = 2.9
_LETTER_WIDTH = 1.45
_LABEL_OFFSETS = (-2, 3.6, -3.5, 5, -5, 6.5, -8, 9.5)  # vertical offsets from the group, nearest first


@dataclass(frozen=True)
class ScatterPoint:
    x: float
    y: float
    colour: str
    text: str


@dataclass(frozen=True)
class ScatterPlot:
    """`labels` are drawn inside the plot, and the `legend` entries (text, colour) below it."""

    title: str
    points: list[ScatterPoint]
    labels: list[ScatterPoint]
    legend: list[tuple[str, str]]


@dataclass(frozen=True)
class SkeletonAnimation:
    """One SVG path per frame, played over `seconds`."""

    title: str
    caption: str
    paths: list[str]
    seconds: float


def get_palette_colour(index: int) -> str:
    """Return the CSS colour for `index`. Golden-angle hue steps keep consecutive colours distinct."""
    return f"hsl({(210 + 137.5 * index) % 360:.0f} 68% {(42, 54, 33)[index % 3]}%)"


def project_embeddings(embeddings: Floats, seed: int) -> NDArray[np.float64]:
    """Project `embeddings` (clips, features) by t-SNE to viewBox coordinates shaped (clips, 2)."""
    from sklearn.manifold import TSNE

    rows = normalise_rows(embeddings)
    perplexity = min(30, max(1, (len(rows) - 1) / 3))
    initialisation = "pca" if rows.shape[1] > 1 and rows.std(0).any() else "random"
    return scale_to_viewbox(
        TSNE(perplexity=perplexity, init=initialisation, max_iter=600, random_state=seed).fit_transform(rows)
    )


def build_scatter_plot(
    title: str,
    positions: NDArray[np.float64],
    groups: Sequence[str],
    group_order: Sequence[str],
    tooltips: Sequence[str],
    inline_labels: bool,
) -> ScatterPlot:
    """Plot `positions` (points, 2), with one entry of `groups` and `tooltips` per point.

    `group_order` determines the colours. Groups are labelled in the plot if `inline_labels` is set, else in a legend.
    """
    colours = {group: get_palette_colour(index) for index, group in enumerate(group_order) if group in groups}
    points = [
        ScatterPoint(x, y, colours[group], text)
        for (x, y), group, text in zip(positions.tolist(), groups, tooltips, strict=True)
    ]
    labels: list[ScatterPoint] = []
    for group in colours if inline_labels else ():
        group_positions = positions[[point_group == group for point_group in groups]]
        x, y = group_positions[
            np.linalg.norm(group_positions - np.median(group_positions, 0), axis=1).argmin()
        ].tolist()
        half_width = _LETTER_WIDTH * len(group) / 2
        x = min(max(x, half_width + 1), 99 - half_width)
        occupied_ys = [
            label.y for label in labels if abs(label.x - x) < half_width + _LETTER_WIDTH * len(label.text) / 2
        ]
        candidate_ys = [y + offset for offset in _LABEL_OFFSETS]
        free_ys = [
            candidate_y
            for candidate_y in candidate_ys
            if candidate_y > 2 and all(abs(candidate_y - occupied_y) >= _LABEL_HEIGHT for occupied_y in occupied_ys)
        ]
        labels.append(ScatterPoint(x, (free_ys or candidate_ys)[0], colours[group], group))
    return ScatterPlot(title, points, labels, [] if inline_labels else list(colours.items()))


def build_skeleton_animation(clip: Clip, title: str, caption: str) -> SkeletonAnimation:
    """Animate `clip` from the camera's viewpoint. A bone with a missing joint is omitted from that frame."""
    pose = clip.to_network_input()[..., :2] * (1, -1)
    seconds = min(max(pose.shape[1] / (clip.fps or DEFAULT_FPS), 1.0), _MAX_ANIMATION_SECONDS)
    frames = scale_to_viewbox(pose[:, np.linspace(0, pose.shape[1] - 1, _ANIMATION_FRAME_COUNT).round().astype(int)])
    edges = (clip.layout.edges if clip.layout else []) or [(joint, joint) for joint in range(clip.joint_count)]
    bones = frames[:, :, edges].swapaxes(0, 1).reshape(_ANIMATION_FRAME_COUNT, -1, 4)
    paths = [
        "".join("M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*bone) for bone in frame[np.isfinite(frame).all(1)]) or "M0 0"
        for frame in bones
    ]
    return SkeletonAnimation(title, caption, paths, seconds)
