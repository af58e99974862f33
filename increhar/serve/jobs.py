"""The jobs that run in worker processes. Each calls the public API, and returns the body of the response."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from increhar import Change, Recognizer, read_clips, search
from increhar.class_names import BACKGROUND
from increhar.errors import IncreharError, Parameter
from increhar.progress import ProgressTracker
from increhar.readers.clip_loader import ClipLoader
from increhar.readers.options import ReadConfig
from increhar.serve import schema, uploads
from increhar.serve.clip_bodies import check_response_size, to_clip_body
from increhar.serve.references import format_for_http
from increhar.serve.service import ServerSettings
from increhar.serve.take_reader import read_takes
from increhar.serve.uploads import Upload
from increhar_registry import Registry

_LOCK_TIMEOUT_SECONDS = 60  # another process, such as the command line, may hold the registry's writer lock


def run_predict_job(
    settings: ServerSettings, options: schema.PredictQuery, upload: Upload, progress: ProgressTracker
) -> bytes:
    """Return a JSON list with the prediction for each clip in `upload`."""
    model = _create_recognizer(settings, progress)
    return to_json(model.predict(uploads.parse_upload_clips(upload), **_build_keywords(settings, options)))


def run_read_job(
    settings: ServerSettings, options: schema.ReadQuery, upload: Upload, progress: ProgressTracker
) -> bytes:
    """Return the clips in `upload` as `schema.Clips`, converted for the model if there is one."""
    read_upload = _create_recognizer(settings, progress).read_clips if _has_versions(settings) else read_clips
    clips = read_upload(uploads.parse_upload_clips(upload), **_build_keywords(settings, options))
    check_response_size(clips)
    return to_json({"clips": [to_clip_body(clip) for clip in clips]})


def run_read_takes_job(
    settings: ServerSettings, options: schema.ReadQuery, upload: Upload, progress: ProgressTracker
) -> bytes:
    """Return the uploaded files as `schema.Takes`, converted for the model if there is one."""
    if not isinstance(upload, Path):
        raise IncreharError("The body must be a multipart form of files, got JSON.")
    logging.getLogger("increhar").disabled = True  # skipped files are listed in the response instead
    model = _create_recognizer(settings, progress) if _has_versions(settings) else None
    records_by_class = model.stored_clips() if model else {}
    class_by_digest = {record.digest: name for name, records in records_by_class.items() for record in records}
    read_options: Any = _build_keywords(settings, options)
    loader = ClipLoader(ReadConfig.from_options(read_options), model.input_spec if model else None)
    return to_json(read_takes(uploads.UPLOAD_DIRECTORY, loader, class_by_digest))


def run_search_job(
    settings: ServerSettings, options: schema.SearchQuery, upload: Upload, progress: ProgressTracker
) -> bytes:
    """Return a JSON list of the spans of the clips in `upload` that are most like their marked spans."""
    recordings, queries = uploads.parse_marked_recordings(upload)
    keywords = options.to_keyword_arguments()
    if _has_versions(settings):
        return to_json(_create_recognizer(settings, progress).search(recordings, queries, **keywords))
    return to_json(search(recordings, queries, device=settings.device, **keywords))


def run_add_class_job(
    settings: ServerSettings, options: schema.TeachQuery, upload: Upload, progress: ProgressTracker
) -> bytes:
    """Teach the new classes in `upload`, creating the registry if it has no version, and return the change."""
    model = _create_recognizer(settings, progress)
    keywords = _build_keywords(settings, options)
    data_set = uploads.parse_upload_data_set(upload, options.name)
    if _has_versions(settings):
        return _serialize_change(model.add_classes(data_set, **keywords))
    if keywords.pop("dry_run", False) or keywords.pop("max_drop", None) is not None:
        raise IncreharError(
            f"There is no model yet to compare with. Omit {Parameter('dry_run')} and {Parameter('max_drop')}."
        )
    return _serialize_change(model.init(data_set, recipe=settings.recipe, **keywords))


def run_add_clips_job(
    settings: ServerSettings, options: schema.TeachQuery, upload: Upload, progress: ProgressTracker
) -> bytes:
    """Add the clips in `upload` to existing classes, and return the change."""
    data_set = uploads.parse_upload_data_set(upload, options.name)
    model = _create_recognizer(settings, progress)
    return _serialize_change(model.add_clips(None, data_set, **_build_keywords(settings, options)))


def run_add_background_job(
    settings: ServerSettings, options: schema.ChangeQuery, upload: Upload, progress: ProgressTracker
) -> bytes:
    """Teach the recordings in `upload` as background, and return the change."""
    data_set: Any = uploads.parse_upload_data_set(upload, BACKGROUND)
    model = _create_recognizer(settings, progress)
    return _serialize_change(model.add_background(data_set[BACKGROUND], **_build_keywords(settings, options)))


def run_rollback_job(
    settings: ServerSettings, options: schema.RollbackQuery, upload: Upload, progress: ProgressTracker
) -> bytes:
    """Roll back the model or one expert, and return the change."""
    return _serialize_change(_create_recognizer(settings, progress).rollback(**options.to_keyword_arguments()))


def run_export_job(
    settings: ServerSettings, options: schema.ExportQuery, upload: Upload, progress: ProgressTracker
) -> bytes:
    """Return the content of the exported ONNX file."""
    output_path = Path("model.onnx")  # in the worker's temporary directory
    model = _create_recognizer(settings, progress, options.version)
    model.export(output_path, **options.to_keyword_arguments("version"))
    return output_path.read_bytes()


def _serialize_change(change: Change) -> bytes:
    return to_json(replace(change, notes=[format_for_http(note) for note in change.notes]))


def _has_versions(settings: ServerSettings) -> bool:
    return bool(Registry(settings.registry_path).list_version_numbers())


def _create_recognizer(settings: ServerSettings, progress: ProgressTracker, version: int | None = None) -> Recognizer:
    return Recognizer(
        settings.registry_path, version, device=settings.device, wait=_LOCK_TIMEOUT_SECONDS, progress=progress
    )


def _build_keywords(settings: ServerSettings, options: schema.ReadQuery) -> dict[str, Any]:
    return options.to_keyword_arguments("name") | {"pose_model": settings.pose_model}
