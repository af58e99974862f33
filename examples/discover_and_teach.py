"""From unlabelled footage to a taught class: find the movements that recur, name one, and find it again.

The footage is generated, so that this runs anywhere. For real footage, pass a video or a directory to `discover`.
"""

import tempfile
from collections import Counter
from pathlib import Path

from increhar import Recipe, Recognizer
from increhar.skeleton.figure import generate, join

performances = zip(generate("wave", 6, seed=1), generate("yawn", 6, seed=1), strict=True)
footage, _ = join([clip for pair in performances for clip in pair])

with tempfile.TemporaryDirectory() as directory:
    clip_only_recipe = Recipe(detector_effort=0)  # only streams need the detector
    classes = {name: generate(name, 5) for name in ("wave", "squat")}
    model = Recognizer.create(Path(directory, "registry"), classes, recipe=clip_only_recipe)

    groups_directory = Path(directory, "found")  # its index.html plays each group
    spans = model.discover(footage, groups_directory)
    for group, span_count in Counter(span.group for span in spans).items():
        print(f"{group} has {span_count} movements that the model does not know.")

    model.add_class("yawn", groups_directory / spans[0].group)
    (prediction,) = model.predict(generate("yawn", 1, seed=2))
    print(f"A new clip is {prediction.label} ({prediction.confidence:.0%}).")

    for match in model.search(footage, spans[0].clip, top=3):
        print(f"Frames {match.start} to {match.end} are {match.similarity:.0%} like the first of the group.")
