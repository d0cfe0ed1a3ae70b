"""`forethought.deploy`: a saved point as a function that stands in for the original."""

import inspect
import logging
import os
import secrets
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial, wraps
from typing import Any

from forethought.config import name_or_model, resolve
from forethought.endpoints import lend, lending
from forethought.errors import InputError
from forethought.model import Model
from forethought.runtime import Runtime
from forethought.strategies import build_strategy, check_settings
from forethought.workflows.loading import load_workflow
from forethought.workflows.strategy import WorkflowStrategy
from forethought.workflows.unedited.program import Program, Streamed


def deploy(
    point: str | os.PathLike[str], model: str | os.PathLike[str] | Model | None = None, **settings: Any
) -> Callable[..., Any]:
    """The function of a saved point or of a workflow's file, with its steps run as the point says.

    It takes what the original takes and returns what that returns, and is async if that is. Settings are named as the
    command's flags are. Each call draws afresh, unless a `seed` is given.
    """
    name, given = name_or_model(model)
    chosen = resolve({**settings, "model": name, "strategy": os.fspath(point)})
    check_settings(chosen)
    workflow = load_workflow(chosen).workflow
    with lending():
        for url in workflow.servers.values() if isinstance(workflow, Program) else ():
            lend(url, {})  # the program will bring its key, so none need be set
        runtime = Runtime(chosen, given)
    try:
        strategy = build_strategy(chosen, runtime.model.info)
        assert isinstance(strategy, WorkflowStrategy)
    except BaseException:
        runtime.close()
        raise
    for note in strategy.notes:
        logging.getLogger("forethought").warning(note)
    original = workflow.entry
    signature = inspect.signature(original)

    async def run(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        inputs = signature.bind(*arguments, **keywords).arguments
        with runtime.sampler(seed=chosen.seed if "seed" in chosen.given else secrets.randbits(31)) as sampler:
            try:
                result = await strategy.execution(sampler).run(inputs, partial(original, *arguments, **keywords))
            except InputError as error:
                raise error.__cause__ or error from None  # its callers catch the errors that it has always raised
        return result.output.again() if isinstance(result.output, Streamed) else result.output

    def blocking(*arguments: Any, **keywords: Any) -> Any:
        return runtime.loop.run(run(arguments, keywords))

    async def waiting(*arguments: Any, **keywords: Any) -> Any:
        return await runtime.loop.arun(run(arguments, keywords))

    def yielding(*arguments: Any, **keywords: Any) -> Iterator[Any]:
        yield from blocking(*arguments, **keywords)

    async def streaming(*arguments: Any, **keywords: Any) -> AsyncIterator[Any]:
        async for piece in await waiting(*arguments, **keywords):
            yield piece

    forms: dict[Callable[[Any], bool], Callable[..., Any]] = {
        inspect.iscoroutinefunction: waiting,
        inspect.isgeneratorfunction: yielding,
        inspect.isasyncgenfunction: streaming,
    }
    deployed = wraps(original)(next((form for suits, form in forms.items() if suits(original)), blocking))
    weakref.finalize(deployed, runtime.close)
    return deployed
