"""A deployed program keeps predicting while a class is added to its registry.

A thread adds the class here; `increhar add-class` in another process has the same effect. The clips are generated.
"""

import tempfile
import threading
import time

from increhar import Recipe, Recognizer
from increhar.skeleton.figure import generate

with tempfile.TemporaryDirectory() as registry:
    clip_only_recipe = Recipe(detector_effort=0)  # only streams need the detector
    trainer = Recognizer.create(
        registry, {name: generate(name, 15) for name in ("wave", "squat")}, recipe=clip_only_recipe
    )
    deployed_model = Recognizer.open(registry)
    points = generate("yawn", 1, seed=1)[0].points[0]  # (frames, joints, coordinates), as from a tracker

    training_thread = threading.Thread(target=trainer.add_class, args=("yawn", generate("yawn", 15)))
    training_thread.start()
    is_training = True
    while is_training:
        time.sleep(0.5)
        is_training = training_thread.is_alive()
        deployed_model.refresh()  # cheap when there is no new version
        (prediction,) = deployed_model.predict(points)
        print(f"Version {prediction.version} sees {prediction.label}.")
