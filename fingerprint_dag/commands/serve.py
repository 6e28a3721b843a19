"""`fingerprint serve`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from fingerprint_dag.commands.console import say
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.store.home import Home
from fingerprint_dag.tracking.location import HOST, is_free
from fingerprint_dag.tracking.model import load_model
from fingerprint_dag.tracking.serving import answer, most_bytes


def serve(home: Home, overrides: Mapping[str, Any], folder: Path | None, port: int) -> None:
    if not is_free(port):
        raise FingerprintError(f"Port {port} is in use. Choose another with --port.")
    model = load_model(folder, home, overrides)

    async def invocations(request: Request) -> Response:
        content_type, body = request.headers.get("content-type", ""), bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_bytes(content_type):
                break  # enough to be refused
        status, text = await run_in_threadpool(answer, model, bytes(body), content_type)
        return Response(text, status, media_type="application/json")

    routes = [Route("/invocations", invocations, methods=["POST"]), Route("/ping", lambda _: Response())]
    say(f"Serving {model.name} at http://{HOST}:{port}/invocations. Ctrl-C stops it.")
    uvicorn.run(Starlette(routes=routes), host=HOST, port=port, log_level="warning")
