"""Write events.mp4: two people's skeletons, with their labels and counts. The clips are generated.

Needs the video extra. The README's animation is this video, through
    ffmpeg -i events.mp4 -vf "fps=8,scale=400:-1,split[a][b];[a]palettegen=16[p];[b][p]paletteuse=none" events.gif
"""

import tempfile
from dataclasses import replace

import numpy as np

from increhar import Recognizer
from increhar.skeleton.arrays import Floats
from increhar.skeleton.figure import generate, join


def generate_track(*sets: tuple[str, int], seed: int, x_offset: float) -> Floats:
    """Return one person's (frames, joints, coordinates). Each set is (activity, repeats); `x_offset` is in metres."""
    segments = [join(generate(name, 1, seed) * count, rest=1)[0] for name, count in sets]
    points = join(segments, rest=25)[0].points[0]
    return points - points[0, 0] + np.array([x_offset, 0, 3], np.float32)


tracks = [
    generate_track(("squat", 3), ("wave", 1), seed=1, x_offset=-0.8),
    generate_track(("stretch", 1), ("march", 1), ("stretch", 2), seed=2, x_offset=0.8),
]
frame_count = max(map(len, tracks))
points_by_person = np.stack(
    [np.pad(track, ((0, frame_count - len(track)), (0, 0), (0, 0)), "edge") for track in tracks]
)

with tempfile.TemporaryDirectory() as registry:
    clips = {name: generate(name, 20) for name in ("squat", "wave", "stretch", "march")}
    model = Recognizer.create(registry, clips)
    for event in model.segment(replace(clips["wave"][0], points=points_by_person), out="events.mp4"):
        print(f"person {event.person}: {event.label}, {event.when}, repeats: {len(event.repeats)}")
