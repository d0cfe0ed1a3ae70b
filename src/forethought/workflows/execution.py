"""One run of a workflow's function. A plain function gets a thread of its own, and its steps run on the event loop."""

import asyncio
import concurrent.futures
import inspect
import json
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import Context, copy_context
from dataclasses import asdict, dataclass
from enum import Enum
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from forethought.errors import InputError
from forethought.model import Message, Usage
from forethought.records import Branch
from forethought.sampler import Sampler
from forethought.settings import Settings
from forethought.strategies.tally import answer_of
from forethought.usercode import acall
from forethought.workflows.definition import CALLER, Reply, Step, Workflow
from forethought.workflows.steps import StepRunner, own_demonstrations, reply_of

OpenSampler = Callable[[Settings, str], Sampler]  # for a step with these settings and this name

CALL_LIMIT = 1000  # stored samples cost nothing, so no cap would end an endless loop
PATIENCE = 60.0  # seconds that a function may run without asking a model


@dataclass(frozen=True, slots=True)
class WorkflowResult:
    output: Any  # what the function returned
    replies: Sequence[Reply]  # that its steps gave, in the order in which they came

    @property
    def text(self) -> str:
        """The output's main part, as JSON if that is a list, a dictionary or an object with fields."""
        part = main_part(self.output)
        if isinstance(part, str) or not isinstance(values := as_json_values(part), dict | list):
            return "" if part is None else str(part)
        return json.dumps(values, ensure_ascii=False)


class Execution:
    _handled: tuple[type[Exception], ...] = (InputError,)  # by the function itself, such as a prompt that is too long

    def __init__(
        self,
        workflow: Workflow,
        runners: Mapping[str, StepRunner],
        open_sampler: OpenSampler,
        history: tuple[Message, ...] = (),
    ) -> None:
        self.calls: list[dict[str, Any]] = []  # in the order in which they began, as JSON values
        self.notes: list[str] = []
        self._workflow, self._runners, self._open_sampler, self._history = workflow, runners, open_sampler, history
        self._repeats: Counter[tuple[str, Hashable]] = Counter()
        self._running: set[asyncio.Task[Any]] = set()
        self._fault: Exception | None = None
        self._over, self._limit = False, float(CALL_LIMIT)
        self._own: frozenset[int] = frozenset()
        self._replies: list[Reply] = []
        self._waiting, self._answered = 0, 0.0  # calls under way, and when the last one ended

    async def run(self, inputs: Mapping[str, Any], bound: Callable[[], Any] | None = None) -> WorkflowResult:
        """`bound` is the workflow's function with these inputs given already."""
        self._own = own_demonstrations(self._runners.values(), inputs)
        output = await self.call(f"Workflow {self._workflow.name}", bound or partial(self._workflow.entry, **inputs))
        return WorkflowResult(output, self._replies)

    async def call(self, who: str, function: Callable[[], Any]) -> Any:
        """Run a function that may call the steps. A model's failure or a spent budget is raised even if caught."""
        self._prepare(context := copy_context(), function)
        job = acall(who, function, seconds=PATIENCE, active=self._active)
        try:
            output = await asyncio.create_task(job, context=context)
        except asyncio.CancelledError:
            if not self._fault or ((task := asyncio.current_task()) and task.cancelling()):
                raise
        except Exception:
            if not self._fault:
                raise
        finally:
            await self._stop()
        if self._fault:
            raise self._fault
        return output

    def _prepare(self, context: Context, function: Callable[[], Any]) -> None:
        """Let the function's calls, which it makes in this context, reach this run."""
        waits = inspect.iscoroutinefunction(function)
        context.run(CALLER.set, self._start if waits else self._blocking(asyncio.get_running_loop()))

    def _active(self) -> float:
        return math.inf if self._waiting else self._answered

    def _start(self, step: Step, prompt: str) -> "asyncio.Task[Reply]":
        task = asyncio.create_task(self._call(step, prompt))
        self._running.add(task)
        return task

    def _blocking(self, loop: asyncio.AbstractEventLoop) -> Callable[[Step, str], Reply]:
        async def call(step: Step, prompt: str) -> Reply:
            return await self._start(step, prompt)

        def wait(step: Step, prompt: str) -> Reply:
            if not self._over:
                with suppress(concurrent.futures.CancelledError):
                    return asyncio.run_coroutine_threadsafe(call(step, prompt), loop).result()
            raise asyncio.CancelledError  # which `except Exception` does not catch

        return wait

    async def _stop(self) -> None:
        """End the steps that are still running, so that their tokens are counted."""
        self._over = True
        for task in self._running:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _call(self, step: Step, prompt: str) -> Reply:
        self._track()
        runner = self._runners.get(step.name)
        if runner is None or runner.step is not step:
            raise InputError(f"Step {step.name!r} is not one that {self._workflow.name} declared before it ran.")
        if runner.setup.skip:
            return reply_of(answer_of([Branch("", None, "skipped")], [None], Usage()), "")
        async with self._counted(step.name, runner.settings, prompt, prompt) as (sampler, index, record):
            return self._keep(await runner(sampler, prompt, self._history, index, self._own), sampler, record)

    def _track(self) -> None:
        """Count the present task as one of this run's calls, unless the run is to end."""
        self._running.update(filter(None, [asyncio.current_task()]))
        if len(self._running) > self._limit and not self._fault:
            self._fault = InputError(
                f"Workflow {self._workflow.name} made over {self._limit:,.0f} calls. End its loop."
            )
        if self._over or self._fault:
            raise asyncio.CancelledError  # a loop that retries would catch the fault itself, for ever

    @asynccontextmanager
    async def _counted(
        self, name: str, settings: Settings, asked: str, prompt: Hashable
    ) -> AsyncIterator[tuple[Sampler, int, dict[str, Any]]]:
        """Round one call. Gives its sampler, the number of earlier calls with this prompt, and its entry in `calls`."""
        self.calls.append(record := {"step": name, "prompt": asked})
        self._repeats[name, prompt] += 1
        self._waiting += 1
        try:
            with self._open_sampler(settings, name) as sampler:
                yield sampler, self._repeats[name, prompt] - 1, record
        except Exception as error:
            if not isinstance(error, self._handled):
                self._fault = self._fault or error
            raise
        finally:
            self._waiting, self._answered = self._waiting - 1, time.monotonic()

    def _keep(self, reply: Reply, sampler: Sampler, record: dict[str, Any]) -> Reply:
        self._replies.append(reply)
        record.update(model=sampler.info.name, reply=str(reply), thinking=reply.thinking, value=reply.value)
        record.update(branches=reply.answer.num_branches, truncated=reply.is_cut_off, usage=asdict(sampler.usage))
        answer = reply.answer
        record.update(answer_distribution=dict(answer.distribution), stop_reason=answer.stop_reason)
        record.update(programs=[asdict(program) for branch in answer.branches for program in branch.programs])
        record.update({name: answer.trace[name] for name in ("tree",) if name in answer.trace})
        return reply


def main_part(output: object) -> object:
    """Of a dictionary, its "answer" or its only value. Of an SDK's reply or a graph's conversation, the last text."""
    part: Any = output
    if isinstance(part, Mapping) and ("answer" in part or len(part) == 1):
        part = part.get("answer", next(iter(part.values())))
    match part:
        case {"messages": [*_, object(tool_calls=_) as message]} | [*_, object(tool_calls=_) as message]:
            part = message
        case object(choices=[object(message=message), *_]):
            part = message
    match part:
        case object(tool_calls=_, content=str(text)) | object(tool_calls=_, text=str(text)):
            return str(text)
        case object(output_text=str(text)):
            return text
        case Enum():
            return part.value
    return part


def as_json_values(output: object) -> Any:
    try:
        return to_jsonable_python(output, fallback=str, inf_nan_mode="strings")
    except ValueError:  # it holds itself, or bytes
        return str(output)
