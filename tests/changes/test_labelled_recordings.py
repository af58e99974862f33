"""Teaching from labelled recordings, and the storage of the gaps between their takes."""

from dataclasses import replace

import numpy as np
import pytest

from increhar import IncreharError, Recognizer, read_clips, read_data_set, write_npz
from increhar.changes import clip_storage
from increhar.model.clusters import Mixture
from increhar.skeleton.figure import generate, join
from increhar.skeleton.span import Span, count_overlap_frames
from increhar.store.snapshot import Snapshot
from increhar.training import detector_training
from increhar_registry import Registry
from tests.support import (
    OPEN_SET_RECIPE,
    create_tiny_model,
    flip_bit,
    generate_recording,
    get_blob_file,
    get_event_labels,
    read_directory_contents,
    save_npy_clips,
    write_labelled_recording,
)


@pytest.fixture
def recordings(tmp_path):
    """Write three labelled recordings to days/, and return each one's clip and spans by name."""
    return {
        "ann": write_labelled_recording(tmp_path / "days", "ann", "kick", "yawn", "kick", seed=10),
        "bob": write_labelled_recording(tmp_path / "days", "bob", "yawn", "kick", "yawn", seed=20),
        "idle": write_labelled_recording(tmp_path / "days", "idle", "march", unlabelled=["march"]),
    }


def list_gap_frames(model, name):
    origins = [record.origin for record in model.stored_gaps() if record.source.startswith(f"days/{name}.npz#")]
    return sorted(frame for origin in origins for frame in range(origin.start, origin.end))


def list_unlabelled_frames(recording, spans):
    return [frame for frame in range(recording.frame_count) if not any(start <= frame < end for start, end in spans)]


def list_frames_on_disk(registry, recording):
    stored = b"".join(read_directory_contents(registry).values())
    return [frame for frame in range(recording.frame_count) if recording.points[0, frame].tobytes() in stored]


@pytest.mark.integration
def test_takes_are_taught_and_other_frames_are_stored_as_gaps(model, recordings):
    change = model.add_classes("days")
    assert change.clips == {"kick": 3, "yawn": 3}
    assert list_gap_frames(model, "ann") == list_unlabelled_frames(*recordings["ann"])
    assert list_gap_frames(model, "idle") == list(range(recordings["idle"][0].frame_count))


@pytest.mark.integration
def test_named_class_excludes_other_labels_from_classes_and_gaps(model, registry, recordings):
    before = model.show()
    change = model.add_class("kick", "days")
    after = model.show()
    assert (change.clips, after.encoder, after.clusters) == ({"kick": 3}, before.encoder, before.clusters)
    assert len(change.experts) == 1 and after.detector != before.detector
    assert list_gap_frames(model, "bob") == list_unlabelled_frames(*recordings["bob"])
    stored = after.gap_frames
    assert model.add_class("yawn", "days").clips == {"yawn": 3} and model.show().gap_frames == stored


@pytest.mark.integration
def test_takes_are_excluded_from_gaps_whenever_they_are_labelled(model, tmp_path):
    names = ("kick", "yawn", "kick", "yawn")
    write_labelled_recording(tmp_path / "days", "ann", *names, unlabelled=["yawn"])
    model.add_class("kick", "days")
    recording, spans = write_labelled_recording(tmp_path / "days", "ann", *names, unlabelled=["kick"])
    model.add_class("yawn", "days")
    assert list_gap_frames(model, "ann") == list_unlabelled_frames(recording, spans)


@pytest.mark.integration
def test_gaps_reduce_false_events(open_set_model, tmp_path):
    def generate_nods(seed):
        return [replace(bow, points=0.65 * bow.points + 0.35 * bow.points[:, :1]) for bow in generate("bow", 8, seed)]

    recording, spans = join([*generate_nods(2), *generate("bow", 3, seed=3)])
    (tmp_path / "times.csv").write_text(
        "\n".join(["start_frame,end_frame", *(f"{start},{end}" for start, end in spans[-3:])])
    )
    takes = open_set_model.takes(recording, "times.csv", "bow")["bow"]
    false_event_counts = []
    for clips in ([replace(take, gaps=()) for take in takes], takes):
        open_set_model.add_clips("bow", clips)
        false_event_counts.append(len(open_set_model.segment(join(generate_nods(1))[0])))
        open_set_model.rollback()
    assert false_event_counts[0] >= 4 and false_event_counts[1] <= false_event_counts[0] / 2


def test_detector_never_trains_on_held_out_takes(model, tmp_path, monkeypatch):
    write_labelled_recording(tmp_path / "days", "ann", *["kick"] * 10)
    training_excerpts = []
    original = detector_training.build_detector_streams
    monkeypatch.setattr(
        detector_training,
        "build_detector_streams",
        lambda excerpts, *arguments: training_excerpts.extend(excerpts) or original(excerpts, *arguments),
    )
    model.add_classes("days")
    held_out_origins = [record.origin for record in model.stored_clips()["kick"] if record.held_out]
    assert len(held_out_origins) == 2 and sum(excerpt.origin is not None for excerpt in training_excerpts) == 8 + 11
    assert not any(
        count_overlap_frames(excerpt.origin, origin)
        for excerpt in training_excerpts
        if excerpt.origin
        for origin in held_out_origins
    )


@pytest.mark.integration
def test_single_class_gets_a_background_from_its_gaps(cli, tmp_path):
    for seed in range(3):
        names = ("squat", "wave", "squat", "march", "squat")
        write_labelled_recording(tmp_path / "days", f"day{seed}", *names, seed=10 * seed, unlabelled=["wave", "march"])
    model = create_tiny_model(tmp_path / ".increhar", "days", recipe=OPEN_SET_RECIPE)
    assert model.classes == ["squat"]
    assert get_event_labels(model.segment(generate_recording("wave", "squat", "march", seed=77)[0])) == ["squat"]
    assert [prediction.known for prediction in model.predict(generate("squat", 1, 9) + generate("wave", 1, 9))] == [
        True,
        False,
    ]
    assert "must stay" in cli("remove-class", "--name", "(background)").stderr
    model.add_class("bow", generate("bow", 5))
    assert model.classes == ["bow", "squat"]
    with pytest.raises(IncreharError, match="one class and no background"):
        model.remove_class("squat")


@pytest.mark.integration
def test_removal_and_gc_erase_gaps_too(model, registry, tmp_path, recordings):
    model.add_classes("days")
    punches, _ = write_labelled_recording(tmp_path / "more", "cy", "punch", "punch", seed=30)
    write_labelled_recording(tmp_path / "late", "di", "kick", "yawn", seed=40)
    model.add_classes("more")
    model.add_clips(None, "late")
    model.remove_clips("ann")
    model.remove_class("punch")
    assert model.remove_clips(str(tmp_path / "days" / "idle.npz")).removed_clips
    model.gc(keep=1)
    removed_recordings = (recordings["ann"][0], recordings["idle"][0], punches)
    assert [list_frames_on_disk(registry, recording) for recording in removed_recordings] == [[], [], []]
    assert len(list_frames_on_disk(registry, recordings["bob"][0])) == recordings["bob"][0].frame_count
    assert not any(
        name in content for content in read_directory_contents(registry).values() for name in (b"ann.npz", b"cy.npz")
    )


@pytest.mark.integration
def test_removing_a_take_drops_adjacent_gaps_and_expert_rollback_restores_them(model, recordings):
    model.add_class("kick", "days")
    before = list_gap_frames(model, "ann")
    recording, spans = recordings["ann"]
    (cluster,) = model.remove_clips("ann.npz#{}-{}".format(*spans[0])).experts
    assert list_gap_frames(model, "ann") == [frame for frame in before if frame >= spans[1][1]]
    model.add_class("punch", generate("punch", 3))
    model.rollback(2, expert=cluster)
    assert list_gap_frames(model, "ann") == before == list_unlabelled_frames(recording, spans)


@pytest.mark.integration
def test_gap_frames_are_capped_and_late_imports_keep_a_share(model, tmp_path, recordings, monkeypatch):
    monkeypatch.setattr(clip_storage, "MAX_GAP_FRAMES", 300)
    model.add_classes("days")
    write_labelled_recording(tmp_path / "late", "di", "kick", seed=40)
    model.add_clips(None, "late")
    assert 200 < model.show().gap_frames <= 300
    assert sum(record.source.startswith("late/") for record in model.stored_gaps()) == 2


@pytest.mark.integration
def test_rebuild_of_a_damaged_registry_keeps_the_gaps(model, registry, recordings):
    model.add_classes("days")
    frames = model.show().gap_frames
    flip_bit(get_blob_file(registry, Snapshot(Registry(registry)).state.gaps.index))
    repaired = Recognizer(registry, device="cpu")
    repaired.rebuild(accept_loss=True)
    assert repaired.show().gap_frames == frames and len(repaired.classes) == 6


@pytest.mark.integration
def test_adapt_accepts_labelled_recordings(model, recordings):
    assert model.adapt("days").clips == {"kick": 3, "yawn": 3} and model.show().gap_frames


def test_spans_may_overlap_exceed_the_recording_or_be_too_short(model, tmp_path, recordings):
    frames = recordings["idle"][0].frame_count
    (tmp_path / "days" / "idle.csv").write_text(
        f"START_FRAME;End_Frame;Label\n0;52;Kick\n48;{frames + 9};yawn\n7;8;yawn"
    )
    change = model.add_classes("days")
    assert change.clips == {"kick": 4, "yawn": 4} and "idle.npz#7-8" in change.notes[0]
    assert max(record.origin.end for record in model.stored_clips()["yawn"] if "idle" in record.source) == frames


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda directory: (directory / "ann.csv").unlink(), "ann.npz has no label file"),
        (lambda directory: (directory / "ann.npz").unlink(), "ann.csv has no recording"),
        (lambda directory: save_npy_clips(directory / "wave", generate("wave", 2)), "wave holds clips"),
        (
            lambda directory: (directory / "ann.csv").write_text("start,end,label\n300,302,kick"),
            "ann.csv, line 2, is past the end",
        ),
        (
            lambda directory: (directory / "ann.csv").write_text("start,end,label\n1,2,kick\n3,4,"),
            "a take without a label",
        ),
    ],
)
@pytest.mark.parametrize("command", ["add-class", "add-class --name kick", "adapt", "evaluate", "init --registry new"])
def test_invalid_recording_directory_gives_one_message_and_changes_nothing(
    cli, registry, tmp_path, recordings, corrupt, message, command
):
    corrupt(tmp_path / "days")
    before = read_directory_contents(tmp_path)
    result = cli(*command.split(), "--data", "days")
    assert (result.exit_code, result.stderr.count("\n"), read_directory_contents(tmp_path)) == (1, 1, before)
    assert message in result.stderr


def test_frame_directory_is_a_recording_and_text_note_is_no_label_file(tmp_path):
    (frames := tmp_path / "days" / "day1").mkdir(parents=True)
    for number, row in enumerate(np.random.default_rng(0).uniform(0.3, 0.7, (40, 132))):
        np.save(frames / f"{number}.npy", row)
    (tmp_path / "days" / "day1.csv").write_text("start_frame,end_frame,label\n5,15,a\n20,32,b")
    (tmp_path / "days" / "notes.txt").write_text("subject 3 take 12")
    assert {name: clips[0].frame_count for name, clips in read_data_set(tmp_path / "days").items()} == {
        "a": 10,
        "b": 12,
    }


def test_header_only_label_file_gives_no_takes(model, recordings):
    with pytest.raises(IncreharError, match="lists no times"):
        model.takes("days/idle.npz", "days/idle.csv")


def test_misnamed_label_files_are_rejected(model, tmp_path, recordings):
    for table in (tmp_path / "days").glob("*.csv"):
        table.rename(table.with_stem(f"{table.stem}_labels"))
    with pytest.raises(IncreharError, match=r"ann_labels\.csv has no recording"):
        model.add_class("kick", "days")


def test_label_files_with_unknown_columns_are_rejected(model, tmp_path, recordings):
    for table in (tmp_path / "days").glob("*.csv"):
        table.write_text("start,duration,label\n1,2,kick")
    with pytest.raises(IncreharError, match="which columns hold the times"):
        model.add_class("kick", "days")


def test_label_may_resemble_a_coordinate_name(tmp_path, recordings):
    (tmp_path / "days" / "idle.csv").write_text("start,end,label,notes\n1,2,draw_x,x3")
    assert "draw_x" in read_data_set(tmp_path / "days")


def test_read_options_apply_to_the_gaps_of_a_take(tmp_path, recordings):
    write_npz(read_data_set(tmp_path / "days")["kick"][0], tmp_path / "take.npz")
    (take,) = read_clips(tmp_path / "take.npz", "coco17", fps=15)
    assert [(gap.layout.name, gap.fps, gap.frame_count) for gap in take.gaps] == [("coco17", 15, 50)]


@pytest.mark.integration
def test_generated_background_is_erased_with_its_recording(tmp_path):
    # The gaps are far shorter than the takes.
    ann, _ = write_labelled_recording(tmp_path / "days", "ann", "wave", "wave", gap_frames=12, seed=10)
    write_labelled_recording(tmp_path / "days", "bob", "wave", "wave", gap_frames=12, seed=20)
    model = create_tiny_model(tmp_path / "registry", tmp_path / "days")
    model.remove_clips([record.digest for record in model.stored_clips()["wave"] if "ann" in record.source])
    model.gc(keep=1)
    assert list_frames_on_disk(tmp_path / "registry", ann) == []
    model.add_classes({name: generate(name, 3) for name in ("bow", "kick")})
    frames = model.show().gap_frames
    model.remove_class("(background)")
    assert model.show().gap_frames == frames > 0
    model.rollback()
    assert model.remove_class("wave").removed == ["(background)", "wave"] and model.stored_gaps() == []


@pytest.mark.integration
def test_expert_rollback_restores_no_removed_gap(model, recordings):
    model.add_classes("days")
    model.remove_clips(removed := model.stored_gaps()[0].digest)
    before = model.show().detector
    model.rollback(expert=model.add_class("punch", generate("punch", 3)).clusters["punch"])
    assert removed not in {record.digest for record in model.stored_gaps()} and model.show().detector == before


@pytest.mark.integration
def test_removing_the_background_drops_recordings_without_takes(model, recordings):
    model.add_class("kick", "days")
    model.remove_class("(background)")
    assert (list_gap_frames(model, "idle"), list_gap_frames(model, "ann")) == (
        [],
        list_unlabelled_frames(*recordings["ann"]),
    )
    with pytest.raises(IncreharError, match="There is no background"):
        model.remove_class("(background)")


@pytest.mark.integration
def test_background_is_dropped_where_takes_are_labelled_later(model, tmp_path):
    recording, spans = write_labelled_recording(tmp_path / "days", "ann", "kick", "kick", gap_frames=120)
    model.add_background(recording)
    model.add_class("kick", "days")
    stored = model.stored_clips()["(background)"] + model.stored_gaps()
    assert not any(count_overlap_frames(record.origin, Span(*span)) for record in stored for span in spans)


@pytest.mark.integration
def test_expert_rollback_omits_the_gaps_of_a_take_removed_since(model, recordings, monkeypatch):
    clusters = iter([0, 1])
    monkeypatch.setattr(Mixture, "count_votes", lambda _, embeddings: {next(clusters): len(embeddings)})
    model.add_classes("days")
    model.remove_class("kick")
    start, end = recordings["bob"][1][0]
    model.remove_clips(f"bob.npz#{start}-{end}")
    assert model.rollback(2, expert=0).classes == ["kick"]
    assert min(list_gap_frames(model, "bob")) == recordings["bob"][1][1][1]


def test_background_recording_in_a_list_uses_its_label_file(model, recordings):
    model.add_background(["days/ann.npz"])
    assert sum(record.frames for record in model.stored_gaps()) == len(list_unlabelled_frames(*recordings["ann"]))
