"""Random sequences of changes, checked against a reference model of each version's contents."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from increhar import IncreharError, Recognizer, RegistryError
from increhar.skeleton.figure import ACTIVITIES, generate
from tests.support import TINY_RECIPE, create_tiny_model, predict_probe_clips

pytestmark = pytest.mark.integration
FAST_RECIPE = replace(TINY_RECIPE, encoder_steps=3, expert_steps=2)
indices = st.integers(0, 99)


@dataclass
class ExpectedVersion:
    clips: dict[str, set[str]]
    clusters: dict[str, int]
    trained: dict[int, int]  # the version that last trained each expert
    encoder: int  # the version that trained the encoder
    parent: int | None
    predictions: list


class HistoryMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.mkdtemp()
        self.seeds = count()
        self.versions = {}
        initial_clips = {name: self.generate_new_clips(name, 4) for name in ("bow", "clap", "wave")}
        self.model = create_tiny_model(self.directory, initial_clips, recipe=FAST_RECIPE)
        clusters = {name: cluster for cluster, expert in self.model.show().experts.items() for name in expert.classes}
        clips = {name: {clip.source for clip in entry} for name, entry in initial_clips.items()}
        self.versions[1] = ExpectedVersion(
            clips, clusters, dict.fromkeys(clusters.values(), 1), 1, None, predict_probe_clips(self.model)
        )

    def teardown(self):
        shutil.rmtree(self.directory)

    @property
    def latest_number(self):
        return max(self.versions)

    @property
    def current(self):
        return self.versions[self.latest_number]

    def generate_new_clips(self, name, clip_count):
        return generate(name, clip_count, next(self.seeds))

    def select_item(self, items, index):
        return sorted(items)[index % len(items)]

    def record_version(self, change, clips, clusters, trained, encoder=None):
        assert change.version == self.latest_number + 1
        clusters = {name: clusters[name] for name in clips}
        trained = {cluster: (self.current.trained | trained)[cluster] for cluster in clusters.values()}
        new = ExpectedVersion(
            clips,
            clusters,
            trained,
            encoder or self.current.encoder,
            self.latest_number,
            predict_probe_clips(self.model),
        )
        for old in self.versions.values():
            if (old.clips, old.clusters, old.trained) == (clips, clusters, trained):
                assert new.predictions == old.predictions
        self.versions[change.version] = new

    @rule(name=st.sampled_from(sorted(ACTIVITIES)), clip_count=st.sampled_from([2, 11]))
    def teach_clips(self, name, clip_count):
        clips = self.generate_new_clips(name, clip_count)
        current = self.current
        change = (self.model.add_clips if name in current.clips else self.model.add_class)(name, clips)
        clusters = change.clusters | current.clusters
        sources = current.clips.get(name, set()) | {clip.source for clip in clips}
        self.record_version(change, current.clips | {name: sources}, clusters, {clusters[name]: change.version})

    @precondition(lambda self: len(self.current.clips) > 2)
    @rule(index=indices)
    def remove_class(self, index):
        name = self.select_item(self.current.clips, index)
        current = self.current
        change = self.model.remove_class(name)
        clips = {other: sources for other, sources in current.clips.items() if other != name}
        self.record_version(change, clips, current.clusters, {current.clusters[name]: change.version})

    @rule(index=indices)
    def remove_clip(self, index):
        name = self.select_item(self.current.clips, index)
        current = self.current
        source = self.select_item(current.clips[name], index)
        if len(current.clips[name]) == 1:
            with pytest.raises(IncreharError):
                self.model.remove_clips(source)
            return
        change = self.model.remove_clips(source)
        clips = current.clips | {name: current.clips[name] - {source}}
        self.record_version(change, clips, current.clusters, {current.clusters[name]: change.version})

    @rule()
    def rebuild_model(self):
        change = self.model.rebuild(seed=1 + next(self.seeds))
        trained = dict.fromkeys(change.clusters.values(), change.version)
        self.record_version(change, self.current.clips, change.clusters, trained, change.version)

    @rule(index=st.none() | indices)
    def roll_back_model(self, index):
        to = None if index is None else self.select_item(self.versions, index)
        target = to or self.current.parent
        if target not in self.versions or target == self.latest_number:
            with pytest.raises((IncreharError, RegistryError)):
                self.model.rollback(to)
        else:
            self.versions[self.model.rollback(to).version] = self.versions[target]

    @rule(cluster=st.integers(0, 2), index=indices)
    def roll_back_expert(self, cluster, index):
        to = self.select_item(self.versions, index)
        current = self.current
        target = self.versions[to]
        remaining = {name: clips for name, clips in current.clips.items() if current.clusters[name] != cluster}
        restored = {name: clips for name, clips in target.clips.items() if target.clusters[name] == cluster}
        is_unchanged = current.trained.get(cluster) == target.trained.get(cluster)
        if (
            is_unchanged
            or current.encoder != target.encoder
            or remaining.keys() & restored.keys()
            or len(remaining | restored) < 2
        ):
            with pytest.raises(IncreharError):
                self.model.rollback(to, expert=cluster)
            return
        change = self.model.rollback(to, expert=cluster)
        assert set(change.removed) == current.clips.keys() - (remaining | restored).keys()
        clusters = current.clusters | dict.fromkeys(restored, cluster)
        self.record_version(change, remaining | restored, clusters, {cluster: target.trained.get(cluster)})

    @rule(keep=st.none() | st.integers(1, 5))
    def collect_garbage(self, keep):
        self.model.gc(keep)
        self.versions = dict(sorted(self.versions.items())[-(keep or 0) :])

    @invariant()
    def assert_registry_matches_reference(self):
        model = Recognizer.open(self.directory, device="cpu")
        assert model.verify().versions == len(self.versions)
        assert {
            name: {record.source for record in records} for name, records in model.stored_clips().items()
        } == self.current.clips
        assert predict_probe_clips(model) == self.current.predictions
        for info in model.versions():
            expected = self.versions[info.version]
            assert {
                name: cluster for cluster, entry in info.experts.items() for name in entry.classes
            } == expected.clusters
            assert {cluster: entry.version for cluster, entry in info.experts.items()} == expected.trained


TestHistories = HistoryMachine.TestCase
TestHistories.settings = settings(max_examples=20, stateful_step_count=15)
