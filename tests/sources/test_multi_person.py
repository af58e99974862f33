import numpy as np
import pytest

from increhar.sources.multi_person import MultiPersonEstimator

pytest.importorskip("cv2")

COLOURS = "red", "green", "blue"


def draw_scene(**x_by_colour):
    """Draw each person as a bar of one colour at the given x. Green is higher in the image."""
    image = np.zeros((120, 320, 3), np.uint8)
    for colour, x in x_by_colour.items():
        top = 10 if colour == "green" else 40
        image[top : top + 40, x - 8 : x + 8, COLOURS.index(colour)] = 255
    return image


class FakeEstimator:
    """Like MediaPipe, tracks one person while they are visible, and requires increasing timestamps."""

    def __init__(self):
        self.colour = None
        self.seconds = -1
        self.images = []

    def __call__(self, image, seconds):
        assert seconds > self.seconds
        self.seconds = seconds
        self.images.append(image)
        visible_colours = [
            colour for colour in range(3) if (image[..., colour] == 255).any() and self.colour in (None, colour)
        ]
        self.colour = visible_colours[0] if visible_colours else None
        pose = np.zeros((33, 3), np.float32)
        if visible_colours:
            y, x = np.mean(np.nonzero(image[..., self.colour] == 255), 1)
            pose[:] = x, y - 15, 1
            pose[[11, 12, 23, 24], :2] += [(-8, 3), (8, 3), (-8, 33), (8, 33)]
        return pose


def track_people(images, max_people=6):
    """Return each image's x coordinates by person ID, and the estimators that were created."""
    estimators = []
    multi_person_estimator = MultiPersonEstimator(
        lambda: estimators.append(FakeEstimator()) or estimators[-1], max_people, fps=10
    )
    results = [multi_person_estimator(image, frame) for frame, image in enumerate(images)]
    return [{person: round(pose[0, 0] + 0.5) for person, pose in people.items()} for people in results], estimators


def test_person_ids_persist_when_people_enter_leave_and_cross():
    images = [draw_scene(red=40)] * 5 + [draw_scene(red=40 + 9 * step, green=280 - 9 * step) for step in range(25)]
    results, _ = track_people(images + [draw_scene(green=64)] * 5 + [draw_scene(green=64, blue=160)] * 10)
    assert [results[frame] for frame in (4, 10, 29, 34, 44)] == [
        {0: 40}, {0: 85, 1: 235}, {0: 256, 1: 64}, {1: 64}, {1: 64, 2: 160},
    ]  # fmt: skip


def test_single_person_gets_unmasked_images_and_static_background_is_searched_once():
    images = [draw_scene(red=40 + step) for step in range(30)]
    _, (first_estimator, idle_estimator) = track_people(images)
    assert all(received is image for received, image in zip(first_estimator.images, images, strict=True))
    assert len(idle_estimator.images) == 1


def test_brief_false_detection_gets_no_person_id():
    results, _ = track_people(
        [draw_scene(red=40, blue=150)] + [draw_scene(red=40)] * 4 + [draw_scene(red=40, green=250)] * 10
    )
    assert {id_and_x for people in results for id_and_x in people.items()} == {(0, 40), (1, 250)}


def test_max_people_limits_tracks_and_estimators():
    images = [draw_scene(red=40, green=150, blue=260)] * 4
    for max_people in (1, 2, 3):
        results, estimators = track_people(images, max_people)
        assert len(results[-1]) == len(estimators) == max_people
