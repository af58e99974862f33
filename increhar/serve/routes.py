"""The HTTP routes. Small predictions run in the server process, and all slow work in a worker process."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic_core import to_json

from increhar import Change, Match, Prediction, Recognizer
from increhar.errors import Command, IncreharError
from increhar.progress import discard_notification
from increhar.reports.version_history import VersionInfo
from increhar.serve import jobs, schema, uploads, worker
from increhar.serve.references import format_for_http
from increhar.serve.service import ModelService
from increhar.serve.working_directory import create_working_directory
from increhar.skeleton.layout_catalog import BUILTIN_LAYOUTS
from increhar_registry import Registry

router = APIRouter()  # a route's `name` is its operationId in the OpenAPI document
_post_with_clips = partial(router.post, openapi_extra=uploads.OPENAPI_REQUEST_BODY)
_JSON_MEDIA_TYPE = "application/json"
_BINARY_MEDIA_TYPE = "application/octet-stream"
# A JSON request within these limits costs less than starting a worker, and does not noticeably delay streams.
_MAX_INLINE_BYTES = 500_000
_MAX_INLINE_CLIPS = 16


@router.get("/status", name="status")
async def get_status(request: Request) -> schema.Status:
    """The version in use, and the progress of any running change."""
    service = _get_service(request)
    model = service.load_latest_model()
    problem = service.load_error and format_for_http(service.load_error)
    version_count = len(Registry(service.settings.registry_path).list_version_numbers())
    status = schema.Status(version_count=version_count, problem=problem, progress=service.change_progress)
    if model:
        status.version = model.version
        status.classes = model.classes
        status.layout = model.input_spec.layout.name
        status.dimensions = model.input_spec.dimensions
    return status


@router.get("/layouts", name="layouts")
async def list_layouts(request: Request) -> dict[str, schema.Skeleton]:
    """The joints and bones of the named layouts and of the model's layout, for drawing."""
    model_layouts = [model.input_spec.layout] if (model := _get_service(request).load_latest_model()) else []
    return {
        layout.name: schema.Skeleton(joints=layout.joints, edges=layout.edges)
        for layout in (*BUILTIN_LAYOUTS.values(), *model_layouts)
    }


@router.get("/versions", name="versions")
def list_versions(request: Request, last: Annotated[int, Query(ge=1, le=1000)] = 100) -> list[VersionInfo]:
    """The `last` versions, oldest first."""
    path = _get_service(request).settings.registry_path
    return Recognizer(path).versions(last=last, skip_damaged=True) if Registry(path).list_version_numbers() else []


@_post_with_clips("/predict", name="predict", response_model=list[Prediction])
async def predict_clips(request: Request, options: Annotated[schema.PredictQuery, Query()]) -> Response:
    """Name the activity in each trimmed clip."""
    model = _get_service(request).require_model()
    if not (
        uploads.is_multipart_form(request)
        or uploads.validate_content_length(request) > _MAX_INLINE_BYTES
        or options.stills
        or options.window
    ):
        clips = uploads.parse_upload_clips(await uploads.receive_upload(request, Path()))
        if isinstance(clips, list) and len(clips) <= _MAX_INLINE_CLIPS:
            return Response(
                to_json(model.predict(clips, **options.to_keyword_arguments())), media_type=_JSON_MEDIA_TYPE
            )
    return await _run_job(jobs.run_predict_job, request, options)


@_post_with_clips("/read", name="read", response_model=schema.Clips)
async def read_files(request: Request, options: Annotated[schema.ReadQuery, Query()]) -> Response:
    """The clips in files of any format, as the JSON that the other routes take."""
    return await _run_job(jobs.run_read_job, request, options)


@_post_with_clips("/read-takes", response_model=schema.Takes)
async def read_takes(request: Request, options: Annotated[schema.ReadQuery, Query()]) -> Response:
    """The labelled takes in files and directories. Unreadable files and stored clips are skipped, and listed."""
    return await _run_job(jobs.run_read_takes_job, request, options)


@_post_with_clips("/search", name="search", response_model=list[Match])
async def search_clips(request: Request, options: Annotated[schema.SearchQuery, Query()]) -> Response:
    """The spans of JSON clips that are most like their `spans`, the best first. It needs no model."""
    return await _run_job(jobs.run_search_job, request, options)


@_post_with_clips("/add-class", response_model=Change)
async def add_class(request: Request, options: Annotated[schema.TeachQuery, Query()]) -> Response:
    """Teach one new class or several. With no model yet, make the first version."""
    return await _run_change_job(jobs.run_add_class_job, request, options)


@_post_with_clips("/add-clips", response_model=Change)
async def add_clips(request: Request, options: Annotated[schema.TeachQuery, Query()]) -> Response:
    """Teach known classes more clips."""
    return await _run_change_job(jobs.run_add_clips_job, request, options)


@_post_with_clips("/add-background", response_model=Change)
async def add_background(request: Request, options: Annotated[schema.ChangeQuery, Query()]) -> Response:
    """Teach recordings in which nothing should be reported. Give a false alarm `"spans": []`."""
    return await _run_change_job(jobs.run_add_background_job, request, options)


@router.post("/rollback", name="rollback", response_model=Change)
async def roll_back_change(request: Request, options: Annotated[schema.RollbackQuery, Query()]) -> Response:
    """Restore an earlier version, or one expert of it, as a new version."""
    if uploads.validate_content_length(request):
        raise IncreharError(
            f"A rollback takes no body. Pass the version in the query, as in {Command('rollback', to=3)}."
        )
    return await _run_change_job(jobs.run_rollback_job, request, options)


@router.get("/export", name="export", response_class=Response, responses={200: {"content": {_BINARY_MEDIA_TYPE: {}}}})
async def export_model(request: Request, options: Annotated[schema.ExportQuery, Query()]) -> Response:
    """The model as one ONNX file."""
    response = await _run_job(jobs.run_export_job, request, options)
    return Response(
        response.body, 200, {"Content-Disposition": 'attachment; filename="model.onnx"'}, _BINARY_MEDIA_TYPE
    )


def _get_service(request: Request) -> ModelService:
    return request.app.state.service


async def _run_change_job(job: Callable[..., bytes], request: Request, options: Any) -> Response:
    service = _get_service(request)
    with service.change_limiter.acquire_slot():
        service.change_progress = schema.Step()
        try:
            return await _run_job(job, request, options, partial(setattr, service, "change_progress"))
        finally:
            service.change_progress = None


async def _run_job(
    job: Callable[..., bytes],
    request: Request,
    options: Any,
    on_step: Callable[[schema.Step], None] = discard_notification,
) -> Response:
    service = _get_service(request)
    with service.worker_limiter.acquire_slot(), create_working_directory() as working_directory:
        try:
            upload = await uploads.receive_upload(request, working_directory)
            body = await worker.run_in_worker(
                partial(job, service.settings, options, upload), working_directory, request, on_step
            )
        except asyncio.CancelledError:
            raise HTTPException(503, "The server was stopped. Start it, and try again.") from None
    return Response(body, media_type=_JSON_MEDIA_TYPE)
