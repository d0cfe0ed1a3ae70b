"""`forethought.deploy`: a saved point as a function that stands in for the original."""

import inspect
import logging
import os
import secrets
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import ExitStack
from functools import cache, partial, wraps
from typing import Any

from forethought.config import name_or_model, resolve
from forethought.endpoints import lend, lending
from forethought.errors import InputError
from forethought.model import Model
from forethought.runtime import Runtime
from forethought.strategies import build_strategy, check_settings
from forethought.workflows.execution import WorkflowResult
from forethought.workflows.loading import load_workflow
from forethought.workflows.strategy import WorkflowStrategy
from forethought.workflows.unedited.execution import ProgramExecution
from forethought.workflows.unedited.in_use import called
from forethought.workflows.unedited.intercept import unheard
from forethought.workflows.unedited.program import DEPLOYED, Program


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
    workflow, resources = load_workflow(chosen).workflow, ExitStack()

    @cache
    def opened(_process: int) -> Runtime:
        """A server may fork its workers after this, and each needs threads and connections of its own."""
        with lending():
            for url in workflow.servers.values() if isinstance(workflow, Program) else ():
                lend(url, {})  # the program will bring its key, so none need be set
            return resources.enter_context(Runtime(chosen, given))

    try:
        strategy = build_strategy(chosen, opened(os.getpid()).model.info)
        assert isinstance(strategy, WorkflowStrategy)
    except BaseException:
        resources.close()
        raise
    for note in strategy.notes:
        logging.getLogger("forethought").warning(note)
    original = workflow.entry
    signature = inspect.signature(original)

    def blocking(*arguments: Any, **keywords: Any) -> Any:
        runtime, inputs = opened(os.getpid()), signature.bind(*arguments, **keywords).arguments
        sampler = runtime.sampler(seed=chosen.seed if "seed" in chosen.given else secrets.randbits(31))
        execution, bound = strategy.execution(sampler), partial(original, *arguments, **keywords)
        if isinstance(execution, ProgramExecution):
            unheard(workflow.name, "it is deployed from a point of its own")
            execution.put_to_use(inputs, runtime.loop)
            return called(execution, bound)
        work = _output(execution.run(inputs, bound))
        return runtime.loop.arun(work) if inspect.iscoroutinefunction(original) else runtime.loop.run(work)

    async def waiting(*arguments: Any, **keywords: Any) -> Any:
        return await blocking(*arguments, **keywords)

    def yielding(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        return (yield from blocking(*arguments, **keywords))

    async def streaming(*arguments: Any, **keywords: Any) -> AsyncIterator[Any]:
        async for piece in blocking(*arguments, **keywords):
            yield piece

    forms: dict[Callable[[Any], bool], Callable[..., Any]] = {
        inspect.iscoroutinefunction: waiting,
        inspect.isgeneratorfunction: yielding,
        inspect.isasyncgenfunction: streaming,
    }
    deployed = wraps(original)(next((form for suits, form in forms.items() if suits(original)), blocking))
    DEPLOYED.add(deployed)
    weakref.finalize(strategy, resources.close)  # which a run holds too, so that its generator may outlast `deployed`
    return deployed


async def _output(run: Awaitable[WorkflowResult]) -> Any:
    try:
        return (await run).output
    except InputError as error:
        raise error.__cause__ or error from None  # its callers catch the errors that it has always raised
