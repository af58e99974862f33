"""Convert a request body, which is JSON or a multipart form of files, to clips."""

import asyncio
import logging
import re
import shutil
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import HTTPException, Request
from PIL import Image
from pydantic_core import from_json
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from increhar import Clip, write_npz
from increhar.errors import IncreharError, Parameter
from increhar.readers.file_formats import IMAGE_SUFFIXES
from increhar.readers.labelled_data import extract_span_clip
from increhar.readers.tables.label_files import write_label_file
from increhar.serve import limits
from increhar.serve.schema import SCHEMA_REF_TEMPLATE, ClipBody, Clips
from increhar.skeleton.span import Span

# JSON, or the path of the uploaded files relative to the worker's working directory.
Upload = bytes | Path

_FORM_SCHEMA = {
    "type": "object",
    "properties": {"files": {"type": "array", "items": {"type": "string", "format": "binary"}}},
}
OPENAPI_REQUEST_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {"schema": {"$ref": SCHEMA_REF_TEMPLATE.format(model="Clips")}},
            "multipart/form-data": {"schema": _FORM_SCHEMA},
        },
    }
}
UPLOAD_DIRECTORY = Path("upload")
_MAX_FILE_NAME_BYTES = 250


def validate_content_length(request: Request) -> int:
    """Return the size of the body in bytes, or raise `HTTPException` if it is unknown or too large."""
    if "transfer-encoding" in request.headers:
        raise HTTPException(411, "Send the body with a Content-Length, not in chunks.")
    if (size := int(request.headers.get("content-length", 0))) > limits.MAX_UPLOAD_BYTES:
        raise HTTPException(
            413, f"A request may have {limits.MAX_UPLOAD_BYTES:,} bytes, got {size:,}. Send it in parts."
        )
    return size


def is_multipart_form(request: Request) -> bool:
    return request.headers.get("content-type", "").startswith("multipart/form-data")


async def receive_upload(request: Request, working_directory: Path) -> Upload:
    """Read the body of `request`. Uploaded files are saved under `working_directory`."""
    validate_content_length(request)
    try:
        async with asyncio.timeout(limits.UPLOAD_TIMEOUT_SECONDS):
            if not is_multipart_form(request):
                content = await request.body()
                _check_json_size(content, "The body")
                if content.count(b":") > limits.MAX_JSON_KEYS:
                    raise HTTPException(413, f"The body has over {limits.MAX_JSON_KEYS:,} JSON keys. Send it in parts.")
                return content
            async with request.form(max_files=limits.MAX_UPLOAD_FILES, max_fields=20) as form:
                files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
                if not files or len(files) < len(form.multi_items()):
                    raise IncreharError(
                        f"A form may hold only files. Put options in the query, as in {Parameter('name', 'yawn')}."
                    )
                return await asyncio.to_thread(_save_files, files, working_directory)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {limits.UPLOAD_TIMEOUT_SECONDS} seconds.") from None


def parse_upload_clips(upload: Upload) -> Path | list[Clip]:
    """Return the path of the files, or the JSON clips without splitting them at their spans."""
    return upload if isinstance(upload, Path) else [clip for _, clip in _parse_json_clips(upload)]


def parse_marked_recordings(upload: Upload) -> tuple[list[Clip], list[Clip]]:
    """Return the JSON clips, and a clip for each of their spans."""
    if isinstance(upload, Path):
        raise IncreharError("The body must be JSON, got a form. /api/read converts files to it.")
    pairs = _parse_json_clips(upload)
    spans = [(clip, span) for body, clip in pairs for span in body.spans or ()]
    if not spans:
        raise IncreharError('No clip has "spans". Mark the movement to search for with them.')
    for clip, span in spans:
        if not 0 <= span.start < span.end <= clip.frame_count:
            raise IncreharError(
                f"{clip.source} has {clip.frame_count} frames, got the span {span.start} to {span.end}."
            )
    return [clip for _, clip in pairs], [extract_span_clip(clip, span) for clip, span in spans]


def parse_upload_data_set(upload: Upload, name: str | None) -> Path | dict[str, list[Clip | Path]]:
    """Return a data set, in which `name` overrides the labels. Writes clips with spans to the working directory."""
    if isinstance(upload, Path):
        return upload if name is None else {name: [upload]}
    clips_by_class: dict[str, list[Clip | Path]] = {}
    for body, clip in _parse_json_clips(upload):
        if (label := body.label if name is None else name) is None:
            raise IncreharError(f"{clip.source} has no label. Give it one, or name the class with {Parameter('name')}.")
        clips_by_class.setdefault(label, []).append(
            clip if body.spans is None else _write_labelled_recording(clip, body)
        )
    return clips_by_class


def raise_on_skipped_file(warning: logging.LogRecord) -> bool:
    """A log filter that raises on the warning about a skipped file, because a client never sees warnings."""
    if hasattr(warning, "skipped_files"):
        raise IncreharError(f"{warning.getMessage()} Omit it from the upload.")
    return True


def _check_json_size(content: bytes, name: str) -> None:
    """Raise `HTTPException` 413 without parsing: each value but the first follows a comma or an opening bracket."""
    if sum(map(content.count, (b",", b"[", b"{"))) > limits.MAX_JSON_VALUES:
        raise HTTPException(
            413, f"{name} has over {limits.MAX_JSON_VALUES:,} JSON values. Send it in parts, or as .npz files."
        )


def _check_image_size(path: Path) -> None:
    """Raise `HTTPException` 413 from the image's header. The reader reports a damaged image."""
    try:
        with (
            suppress(OSError, ValueError, SyntaxError),
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as image,
        ):
            if image.width * image.height > limits.MAX_UPLOAD_IMAGE_PIXELS:
                raise Image.DecompressionBombError
    except Image.DecompressionBombError:
        raise HTTPException(
            413, f"{path.name} has more than {limits.MAX_UPLOAD_IMAGE_PIXELS:,} pixels. Scale it down."
        ) from None


def _parse_json_clips(content: bytes) -> list[tuple[ClipBody, Clip]]:
    try:
        document = from_json(content)  # `model_validate_json` would hold a second copy of every value
    except ValueError as error:
        raise IncreharError(f"The body: Invalid JSON: {error}.") from None
    parsed_clips = []
    for index, body in enumerate(Clips.model_validate(document).clips):
        name = body.name or f"clip {index}"
        try:
            with np.errstate(over="ignore"):
                points = np.array(body.points, np.float32)
        except (ValueError, TypeError, OverflowError):
            raise IncreharError(
                f"{name} is not a rectangular array of numbers. Send a missing joint as zeros."
            ) from None
        clip = Clip.from_array(points, body.layout, up=body.up, fps=body.fps, source=name, check=False)
        parsed_clips.append((body, clip))
    return parsed_clips


def _write_labelled_recording(clip: Clip, body: ClipBody) -> Path:
    path = _allocate_upload_path(Path(), f"{clip.source}.npz".replace("/", "_"))
    write_npz(clip, path)
    write_label_file(path.with_suffix(".csv"), [Span(span.start, span.end) for span in body.spans or ()])
    return path


def _save_files(files: list[UploadFile], working_directory: Path) -> Path:
    for uploaded_file in files:
        path = _allocate_upload_path(working_directory, uploaded_file.filename or "")
        with path.open("wb") as output_file:
            shutil.copyfileobj(uploaded_file.file, output_file)
        if path.suffix.casefold() == ".json":
            _check_json_size(path.read_bytes(), path.name)
        elif path.suffix.casefold() in IMAGE_SUFFIXES:
            _check_image_size(path)
    return path.relative_to(working_directory) if len(files) == 1 else UPLOAD_DIRECTORY


def _allocate_upload_path(working_directory: Path, name: str) -> Path:
    """Return an unused path in the upload directory for the client's file `name`, which cannot escape from it.

    The directories in `name` are created, unless a component is empty or starts with a dot.
    """
    components = [name] if re.search(r"(^|/)([./]|$)", name) else name.split("/")
    safe_name = "/".join(re.sub(r'[\x00-\x1f\ud800-\udfff/\\:*?"<>|]|^\.|^$', "_", part) for part in components)
    path = working_directory / UPLOAD_DIRECTORY / safe_name
    if len(safe_name.encode()) > _MAX_FILE_NAME_BYTES or path.exists() or any(map(Path.is_file, path.parents)):
        raise IncreharError(
            f"The file name {safe_name:.60} is a duplicate or exceeds {_MAX_FILE_NAME_BYTES} bytes. Rename it."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
