"""Puts the routes together, and turns each error into an answer that says what to do."""

import time
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from probewatch.contracts.api import Refusal
from probewatch.history.database import HistoryError, TooSlowError
from probewatch.history.writer import HistoryWriter
from probewatch.runtime.health import current_status
from probewatch.settings import Settings
from probewatch.web.answers.findings import Findings
from probewatch.web.answers.problems import Problems
from probewatch.web.api import api_routes, as_json
from probewatch.web.pages.asking import RedirectError
from probewatch.web.pages.rendering import Renderer
from probewatch.web.pages.routes import page_routes
from probewatch.web.parameters import ParameterError
from probewatch.web.rollout_api import rollout_routes

DESCRIPTION = "Probe results, problems, incidents, findings and availability. Nothing here changes any state."


def make_app(settings: Settings, writer: HistoryWriter, problems: Problems, findings: Findings) -> FastAPI:
    app = FastAPI(
        title="probewatch",
        description=DESCRIPTION,
        version=version("probewatch"),
        servers=[{"url": settings.path_prefix.rstrip("/") or "/"}],
        docs_url=None,  # These two pages would load scripts from the internet.
        redoc_url=None,
        redirect_slashes=False,
    )
    renderer = Renderer(writer)

    async def note_question() -> None:
        writer.asked_at = time.monotonic()

    questions = APIRouter(dependencies=[Depends(note_question)])
    questions.include_router(api_routes(writer, problems, findings))
    questions.include_router(rollout_routes(writer))
    questions.include_router(page_routes(writer, problems, findings, renderer))
    app.include_router(questions)

    @app.get("/healthz", include_in_schema=False)
    @app.get("/readyz", include_in_schema=False)
    async def healthy() -> Response:
        """The history is worth reading while the input is down, and the page says that it is."""
        return Response("ok\n", media_type="text/plain")

    if not settings.monitoring_listen:

        @app.get("/status", include_in_schema=False)
        async def status() -> Response:
            return as_json(current_status(None))

        @app.get("/metrics", include_in_schema=False)
        async def metrics() -> Response:
            return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    async def refuse(request: Request, error: Exception) -> Response:
        status, refusal = _refusal_for(error)
        path = request.scope["path"]
        response = as_json(refusal, status) if path.startswith("/api/") else renderer.error(path, refusal, status)
        if isinstance(error, HTTPException):
            response.headers.update(error.headers or {})
        return response

    @app.exception_handler(RedirectError)
    async def redirect(_request: Request, error: RedirectError) -> Response:
        return RedirectResponse(str(error), 303)

    for kind in (RequestValidationError, ParameterError, TooSlowError, HistoryError, HTTPException):
        app.add_exception_handler(kind, refuse)
    return app


def _refusal_for(error: Exception) -> tuple[int, Refusal]:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        reason = "there is no such parameter" if first["type"] == "extra_forbidden" else first["msg"]
        error = ParameterError(str(first["loc"][1])[:100], reason)
    if isinstance(error, ParameterError):
        return 400, Refusal(error=str(error), parameter=error.parameter)
    if isinstance(error, HTTPException):
        reason = "there is no such route" if error.status_code == 404 else "only GET is served"
        return error.status_code, Refusal(error=reason)
    if isinstance(error, HistoryError):
        return 503, Refusal(error=str(error).removesuffix("."))
    return 422, Refusal(error=str(error), parameter="since")
