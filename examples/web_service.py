"""A web service that starts, streams and aborts runs, with its worker inside.

It keeps no state, so any copy of it can serve any run, also after a restart. It has no authentication,
so it listens on loopback only.
"""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

import outlast


async def start(request: Request) -> Response:
    """The body is the prompt."""
    prompt = (await request.body()).decode(errors="replace")
    run = await request.state.outlast.start(prompt, session=request.path_params["session"])
    return JSONResponse({"run": run.name}, status_code=202)


async def stream(request: Request) -> Response:
    """Server-sent events, from the run's beginning. A client that hangs up leaves the run going."""
    run = request.state.outlast.get(request.path_params["run"])
    await run.place()  # raises for a run that is unknown, while a 404 can still be sent

    async def lines() -> AsyncIterator[str]:
        async with aclosing(run.events()) as events:
            async for event in events:
                yield f"event: {event.type}\ndata: {json.dumps(event.model_dump(mode='json'))}\n\n"

    return StreamingResponse(lines(), media_type="text/event-stream")


async def abort(request: Request) -> Response:
    await request.state.outlast.get(request.path_params["run"]).abort()
    return Response(status_code=202)


async def refuse(request: Request, error: Exception) -> Response:
    codes: dict[type[Exception], int] = {outlast.InvalidRequest: 400, outlast.NotFound: 404}
    return JSONResponse({"error": str(error)}, status_code=codes.get(type(error), 503))


@asynccontextmanager
async def working(app: Starlette) -> AsyncIterator[dict[str, outlast.Client]]:
    async with outlast.Worker() as worker:
        yield {"outlast": worker.client}


app = Starlette(
    routes=[
        Route("/sessions/{session}/runs", start, methods=["POST"]),
        Route("/runs/{run}/events", stream),
        Route("/runs/{run}", abort, methods=["DELETE"]),
    ],
    exception_handlers={outlast.OutlastError: refuse},
    lifespan=working,
)

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000)
