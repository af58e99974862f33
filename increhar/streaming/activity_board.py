"""Combine the current activities of a person's own track and of a pair's."""

from collections.abc import Iterable

from increhar.backends.track_decoder import ActivityChange
from increhar.backends.tracks import PersonId, TrackBuffer
from increhar.streaming.updates import CurrentActivity


def select_activities(tracks: Iterable[tuple[TrackBuffer, ActivityChange]]) -> dict[PersonId, CurrentActivity]:
    """Return each person's activity, given that of each track. A pair's activity precedes a person's own."""
    activities: dict[PersonId, CurrentActivity] = {}
    for track, (frame, label, confidence) in sorted(tracks, key=lambda entry: len(entry[0].person_ids)):
        if label or len(track.person_ids) == 1:
            activities |= {person: CurrentActivity(label, confidence, person, frame) for person in track.person_ids}
    return activities


class ActivityBoard:
    """Converts the changes of tracks to the changes of people. A person starts and ends with no activity."""

    def __init__(self) -> None:
        self._tracks: dict[TrackBuffer, ActivityChange] = {}  # those that have an activity

    def apply_changes(self, changes: Iterable[tuple[TrackBuffer, ActivityChange]]) -> list[CurrentActivity]:
        updates = []
        for track, change in sorted(changes, key=lambda entry: entry[1].frame):
            before = select_activities(self._tracks.items())
            self._tracks.pop(track, None)
            self._tracks |= {track: change} if change.label else {}
            after = select_activities(self._tracks.items())
            for person in track.person_ids:
                label, confidence = (after[person].label, after[person].confidence) if person in after else change[1:]
                if label != (before[person].label if person in before else None):
                    updates.append(CurrentActivity(label, confidence, person, change.frame))
        return updates
