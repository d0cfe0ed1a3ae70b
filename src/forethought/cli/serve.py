"""`forethought serve`: strategies behind an OpenAI-compatible API."""

import sys
from typing import Annotated, Any

import typer

from forethought.cli.options import Json, with_settings
from forethought.cli.output import note, print_json


@with_settings()
def serve(
    *,
    host: Annotated[str, typer.Option(help="Any but loopback needs a key in FORETHOUGHT_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    offer: Annotated[
        list[str] | None, typer.Option(help="Also offer this program strategy or workflow file. Repeatable.")
    ] = None,
    free_form: Annotated[bool, typer.Option(help="Give one plain reply where there is no short answer.")] = True,
    branch_limit: Annotated[
        int | None, typer.Option(min=1, help="The most that a client may ask for. Default: --max-branches, or 64.")
    ] = None,
    token_limit: Annotated[int, typer.Option(min=1, help="The most tokens in one sample, whatever is asked.")] = 32_768,
    request_tokens: Annotated[
        int | None, typer.Option(min=1, help="The most for a request. Default: 262,144 and a remote model's prompt.")
    ] = None,
    queue_limit: Annotated[int, typer.Option(min=1, help="The most requests running or waiting.")] = 256,
    body_limit: Annotated[int, typer.Option(min=1, help="The most bytes in a request, attachments apart.")] = 2**20,
    trace_limit: Annotated[int, typer.Option(min=1, help="MiB for traces. The oldest are dropped.")] = 64,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Serve the strategies to any OpenAI client. A request's model names the strategy."""
    from forethought.server.serving import Serving

    server = Serving(
        host=host,
        port=port,
        offer=offer,
        free_form=free_form,
        branch_limit=branch_limit,
        token_limit=token_limit,
        request_tokens=request_tokens,
        queue_limit=queue_limit,
        body_limit=body_limit,
        trace_limit=trace_limit,
        **settings,
    )
    for text in server.notes:
        note(text)
    if as_json:
        print_json({"url": server.url, "model": server.model, "models": server.models})
    else:
        print(f"Serving {server.model} at {server.url}\nModels: {', '.join(server.models)}. Ctrl-C stops it.")
    sys.stdout.flush()
    server.run()
