"""Render the generated skeleton as images in which MediaPipe detects a person."""

import base64
import io

from PIL import Image, ImageDraw

_SKIN = "#d9a47f"
_SHIRT = "#5f7f6b"
_SLEEVE = "#6f917c"
_TROUSERS = "#2b3a55"
_DARK = "#2a211b"


def render_frames(clip, size=(640, 480)):
    """Yield one image of `size` pixels for each frame of a generated clip."""
    points = clip.points[0] - clip.points[0, 0, 0]
    points[..., 1] -= points[..., 1].min()
    for pose in points:
        pixels = map(tuple, (pose[:, :2] * (-190, -195) + (320, 462)).tolist())
        yield _render_pose(dict(zip(clip.layout.joints, pixels, strict=True))).resize(size)


def encode_jpeg(image):
    image.save(content := io.BytesIO(), "JPEG", quality=90)
    return content.getvalue()


def build_image_message(image, **fields):
    return {"picture": base64.b64encode(encode_jpeg(image)).decode(), **fields}


def _render_pose(positions):
    image = Image.new("RGB", (640, 480), "#c9ced6")
    canvas = ImageDraw.Draw(image)

    def draw_limbs(start, end, width, colour):
        for side in ("left_", "right_"):
            endpoints = [positions.get(side + joint) or positions[joint] for joint in (start, end)]
            canvas.line(endpoints, colour, width)
            for x, y in endpoints:
                canvas.ellipse((x - width / 2, y - width / 2, x + width / 2, y + width / 2), colour)

    draw_limbs("hip", "knee", 36, _TROUSERS)
    draw_limbs("knee", "ankle", 28, _TROUSERS)
    draw_limbs("ankle", "foot", 22, _DARK)
    draw_limbs("neck", "head", 20, _SKIN)
    canvas.polygon(
        [positions[joint] for joint in ("left_shoulder", "neck", "right_shoulder", "right_hip", "left_hip")], _SHIRT
    )
    draw_limbs("shoulder", "hip", 26, _SHIRT)
    x, y = positions["head"]
    canvas.ellipse((x - 24, y - 34, x + 24, y + 16), _DARK)
    canvas.ellipse((x - 21, y - 24, x + 21, y + 26), _SKIN)
    for eye_x in (x - 9, x + 9):
        canvas.ellipse((eye_x - 3, y - 5, eye_x + 3, y), _DARK)
    canvas.line((x - 7, y + 14, x + 7, y + 14), "#883333", 3)
    draw_limbs("elbow", "wrist", 18, _SKIN)
    draw_limbs("shoulder", "elbow", 25, _SLEEVE)
    draw_limbs("wrist", "hand", 20, _SKIN)
    return image
