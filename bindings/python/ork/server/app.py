"""The routes, and the way from a request through the queue to its response."""

import json
from collections.abc import AsyncIterator, Callable
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException

from .chat import prepare_chat
from .completions import prepare_completion
from .embeddings import prepare_embeddings
from .errors import ApiError, error_response
from .guard import Guard
from .jobs import Job, JobQueue, Reply
from .service import Service


def create_app(service: Service, guard: Guard, queue: JobQueue) -> FastAPI:
    # Without a schema there are no docs pages, which would load scripts from another site.
    app = FastAPI(openapi_url=None, redirect_slashes=False, dependencies=[Depends(guard.admit)])
    for kind in (ApiError, HTTPException, Exception):
        app.add_exception_handler(kind, error_response)

    async def respond(request: Request, prepare: Callable[[Service, bytes], Reply]) -> Response:
        body = await guard.read_body(request)
        # After the body, the only message that can come is that the client has left.
        job = queue.submit(lambda: prepare(service, body), client_leaves=request.receive)
        await job.wait_until_accepted()
        if job.is_stream:
            return StreamingResponse(_events(job), media_type="text/event-stream",
                                     headers={"Cache-Control": "no-cache"})
        return Response("".join([part async for part in job.read()]), media_type="application/json")

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        return await respond(request, prepare_chat)

    @app.post("/v1/completions")
    async def complete(request: Request) -> Response:
        return await respond(request, prepare_completion)

    @app.post("/v1/embeddings")
    async def embed(request: Request) -> Response:
        return await respond(request, prepare_embeddings)

    @app.get("/v1/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": [service.describe()]}

    @app.get("/v1/models/{name:path}")
    async def describe_model(name: str) -> dict[str, Any]:
        if name != service.name:
            raise ApiError(404, f"the only model here is '{service.name}'", param="model", code="model_not_found")
        return service.describe()

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "device": service.device, "requests": len(queue), "steps": queue.steps}

    return app


async def _events(job: Job) -> AsyncIterator[str]:
    try:
        async for part in job.read():
            yield f"data: {part}\n\n"
        yield "data: [DONE]\n\n"
    except ApiError as error:
        yield f"data: {json.dumps(error.body)}\n\n"
