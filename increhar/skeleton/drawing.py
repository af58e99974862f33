"""Render a clip as an animated stick figure."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from increhar.errors import IncreharError
from increhar.skeleton.clip import Clip
from increhar.skeleton.layout import Layout
from increhar_registry.atomic_files import open_atomically

_MARGIN = 7
_PIXELS_PER_UNIT = 4  # of the 100 by 100 viewBox
_MAX_GIF_FRAMES = 150
_SIDE_COLOURS = {"left": "#1f6fd0", "right": "#d9480f"}


def render_clip_gif(clip: Clip, output_path: Path) -> None:
    """Write `clip` upright to a GIF, its left side blue and its right orange. Without a layout, number the joints."""
    from PIL import Image, ImageDraw

    if not clip.tracked_mask.any():
        raise IncreharError(f"{clip.source} contains no person to draw. Record it again.")
    step = -(-clip.frame_count // _MAX_GIF_FRAMES)
    # Keep image axes unchanged: rotating 3D image coordinates upright would show the person from behind.
    points_2d = clip.points[..., :2] if clip.up_axis == "-y" else clip.to_upright_points()[..., :2] * (1, -1)
    points = np.where(clip.tracked_mask[..., None], points_2d, np.nan)
    names = clip.layout.joints if clip.layout else [""] * clip.joint_count
    colours = [next((colour for side, colour in _SIDE_COLOURS.items() if side in name), "#333333") for name in names]
    images = []
    for frame, people in enumerate(_PIXELS_PER_UNIT * scale_to_viewbox(points)[:, ::step].swapaxes(0, 1)):
        images.append(Image.new("RGB", (100 * _PIXELS_PER_UNIT,) * 2, "white"))
        canvas = ImageDraw.Draw(images[-1])
        canvas.text((4, 2), f"frame {frame * step}", "#777777")
        for joints in people:
            for start, end in list_drawable_edges(clip.layout):
                if np.isfinite(joints[[start, end]]).all():
                    canvas.line(joints[[start, end]].ravel().tolist(), colours[end], 2)
            for joint in np.flatnonzero(np.isfinite(joints[:, 0])):
                x, y = joints[joint]
                canvas.ellipse((x - 2, y - 2, x + 2, y + 2), colours[joint])
                if clip.layout is None:
                    canvas.text((x + 3, y - 5), str(joint), "#333333")
    frame_duration_ms = 1000 * step / (clip.fps or 25)
    with open_atomically(output_path) as file:
        images[0].save(file, "GIF", save_all=True, append_images=images[1:], duration=frame_duration_ms, loop=0)


def list_drawable_edges(layout: Layout | None) -> list[tuple[int, int]]:
    """Return the edges of `layout` as joint index pairs, except the edge that connects two hands."""
    if layout is None:
        return []
    return [
        (start, end)
        for start, end in layout.edges
        if not all("hand_base" in layout.joints[joint] for joint in (start, end))
    ]


def scale_to_viewbox(points: NDArray[np.floating]) -> NDArray[np.float64]:
    """Scale `points` (..., 2) uniformly, and centre them in a 100 by 100 viewBox."""
    points_2d = points.reshape(-1, 2).astype(np.float64)
    low = np.nanmin(points_2d, 0)
    high = np.nanmax(points_2d, 0)
    return (50 + (points - (low + high) / 2) * (100 - 2 * _MARGIN) / max((high - low).max(), 1e-9)).round(1)
