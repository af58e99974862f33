"""Build the ASGI application from the routes, the page and the access checks."""

import mimetypes
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException
from fastapi.middleware.cors import CORSMiddleware
from fastapi.requests import HTTPConnection
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic.json_schema import models_json_schema
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from increhar.serve import routes, schema
from increhar.serve.access import AccessPolicy
from increhar.serve.error_responses import HANDLED_ERRORS, to_status_and_detail
from increhar.serve.references import build_problem
from increhar.serve.service import ModelService
from increhar.serve.websocket_session import PROTOCOL_DESCRIPTION, handle_watch_connection

_PAGE_DIRECTORY = Path(__file__).with_name("page")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def create_app(service: ModelService, access_policy: AccessPolicy) -> FastAPI:
    """Return the application that serves `service` to the clients that `access_policy` allows."""
    app = FastAPI(
        title="increhar",
        version="1",
        description=PROTOCOL_DESCRIPTION,
        openapi_url="/api/openapi.json",
        docs=None,  # the documentation pages load their scripts from a CDN
        responses={"4XX": {"model": schema.Problem}},
        exception_handlers=dict.fromkeys(HANDLED_ERRORS, _build_error_response),
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.include_router(routes.router, prefix="/api")
    app.add_api_websocket_route("/api/watch", handle_watch_connection)
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which no browser runs
    app.mount("/page", StaticFiles(directory=_PAGE_DIRECTORY))
    app.add_route("/", _get_index_page, include_in_schema=False)
    app.add_middleware(_wrap_with_access_checks, access_policy=access_policy)
    app.add_middleware(
        CORSMiddleware, allow_origins=access_policy.allowed_origins, allow_methods=["*"], allow_headers=["*"]
    )
    _extend_openapi_document(app.openapi(), access_policy)
    return app


async def _get_index_page(request: HTTPConnection) -> FileResponse:
    return FileResponse(_PAGE_DIRECTORY / "index.html")


async def _build_error_response(connection: HTTPConnection, error: Exception) -> JSONResponse:
    status, detail = to_status_and_detail(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse(build_problem(detail).model_dump(), status, headers)


def _wrap_with_access_checks(app: ASGIApp, access_policy: AccessPolicy) -> ASGIApp:
    async def handle_connection(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        handler = app
        try:
            if scope["type"] != "lifespan":
                access_policy.check_connection(HTTPConnection(scope))
        except HTTPException as error:
            handler = await _build_error_response(HTTPConnection(scope), error)
        await handler(scope, receive, send_with_headers)

    return handle_connection


def _extend_openapi_document(document: dict[str, Any], access_policy: AccessPolicy) -> None:
    """Add what FastAPI cannot infer: the bodies that workers parse, the WebSocket's messages, and the token."""
    models: list[Any] = [schema.Clips, schema.Picture, schema.Reply, schema.WatchOptions]
    _, json_schema = models_json_schema(
        [(model, "validation") for model in models], ref_template=schema.SCHEMA_REF_TEMPLATE
    )
    document["components"]["schemas"] |= json_schema["$defs"]
    if access_policy.token:
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
