"""Create a model, add a class, and roll that change back.

The clips are generated, so that this runs anywhere. For real clips, pass directories instead:
`Recognizer.create(".increhar", "clips/", layout="coco17")` and `model.add_class("yawn", "yawns/")`.
"""

import tempfile

from increhar import Recipe, Recognizer
from increhar.skeleton.figure import generate

with tempfile.TemporaryDirectory() as registry:
    clip_only_recipe = Recipe(detector_effort=0)  # only streams need the detector
    model = Recognizer.create(
        registry, {name: generate(name, 15) for name in ("wave", "clap", "squat")}, recipe=clip_only_recipe
    )
    test_clips = generate("yawn", 1, seed=1)

    change = model.add_class("yawn", generate("yawn", 15), max_drop=5)
    print(f"Version {change.version} retrained expert {change.clusters['yawn']} in {change.seconds:.1f} s.")
    for prediction in model.predict(test_clips):
        print(f"The new clip is {prediction.label} ({prediction.confidence:.0%}).")

    print("The rollback removed", *model.rollback().removed)
