"""Wrote `format_1/`. Run it only with the released commit fbd6499 installed: later ones write another format."""

import json
from dataclasses import asdict
from pathlib import Path

from increhar import Recipe, Recognizer, write_npz
from increhar.skeleton.figure import generate, join

FOLDER = Path(__file__).parent / "format_1"
RECIPE = Recipe(channels=(16, 32), strides=(2, 2), encoder_steps=300, encoder_epochs=0, expert_steps=40, clusters=2)


def halved(activity, count, seed=0):
    """At half the frame rate, which keeps the folder small."""
    clips = generate(activity, count, seed)
    return [type(c).from_array(c.points[:, ::2], c.layout, fps=15, source=c.source) for c in clips]


if __name__ == "__main__":
    registry = FOLDER / "registry"
    model = Recognizer.create(registry, {name: halved(name, 10) for name in ("bow", "squat", "wave")}, recipe=RECIPE)
    model.add_class("yawn", halved("yawn", 10))
    model.add_background(join(halved("punch", 1), rest=4)[0])
    model.set_threshold(0.3, "wave")
    model.add_class("kick", halved("kick", 3))
    model.rollback()
    (registry / "lock").unlink()

    (FOLDER / "probes").mkdir()
    for name in ("bow", "kick", "punch", "squat", "stretch", "wave", "yawn"):
        write_npz(halved(name, 1, seed=1)[0], FOLDER / "probes" / f"{name}.npz")
    answers = {}
    for version in range(1, 7):
        found = Recognizer.open(registry, version).predict(FOLDER / "probes", top=1)
        answers[version] = [asdict(each) | {"clip": Path(each.clip).name} for each in found]
    (FOLDER / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
