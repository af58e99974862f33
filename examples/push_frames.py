"""Feed a tracker's frames to a model, one at a time, and act on the events. The frames are generated."""

import tempfile

from increhar import Recognizer
from increhar.skeleton.figure import generate, join

with tempfile.TemporaryDirectory() as registry:
    model = Recognizer.create(registry, {name: generate(name, 15) for name in ("wave", "yawn")})
    # "kick" was not taught, so it should give no event.
    recording, _ = join([generate(name, 1, seed=1)[0] for name in ("wave", "kick", "yawn")])

    stream = model.stream(fps=30)
    for joints in recording.points[0]:  # (joints, coordinates)
        for event in stream.push(joints):
            print(f"{event.label} from {event.start_seconds} s to {event.end_seconds} s")
    for event in stream.finish():
        print(f"{event.label}, until the end")
