"""One run of an unedited program, whose calls to a model are answered as steps."""

import asyncio
import inspect
import json
import logging
import math
import re
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from contextvars import Context, copy_context
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from forethought import endpoints, wire
from forethought.errors import InputError, Refused
from forethought.loop import Loop
from forethought.model import Message
from forethought.sampler import Sampler
from forethought.sampler.keys import digest
from forethought.settings import ModelOptions, Settings
from forethought.usercode import UserCodeError
from forethought.wire.responses import conversation
from forethought.workflows.definition import Reply, Workflow
from forethought.workflows.execution import CALL_LIMIT, Execution, OpenSampler, WorkflowResult
from forethought.workflows.saved import Setup
from forethought.workflows.steps import StepRunner, own_demonstrations, settings_of
from forethought.workflows.unedited.intercept import OPENAI_ROUTE, MadeResponse, SentRequest, listening
from forethought.workflows.unedited.program import ModelCall, Program, ProgramStep
from forethought.workflows.unedited.replies import answered_call, reworded

OTHER = "other"  # the name of a call that is no known step
RUNAWAY, LEAST_LIMIT = 10, 30  # a version under trial may make so many times the original's calls, or this many
_OF_THE_CLIENT = re.compile("host|accept.*|content-.*|connection|user-agent|x-stainless-.*|idempotency-key")


@dataclass(frozen=True, slots=True)
class AnsweredCall:
    call: ModelCall
    step: str | None
    settings: Mapping[str, Any]  # of its model, as the program named it
    sampler: Sampler  # which knows what it cost
    earlier: tuple[Reply, ...]  # the replies that its prompt may quote, while steps are being found


def execution_of(
    workflow: Workflow,
    runners: Mapping[str, StepRunner],
    base: Settings,
    open_sampler: OpenSampler,
    history: tuple[Message, ...] = (),
) -> Execution:
    if isinstance(workflow, Program):
        return ProgramExecution(workflow, runners, base, open_sampler)
    return Execution(workflow, runners, open_sampler, history)


class ProgramExecution(Execution):
    """A call that is no known step runs as it was written, and is counted and stored like any other."""

    _handled: tuple[type[Exception], ...] = (InputError, Refused)

    def __init__(
        self, program: Program, runners: Mapping[str, StepRunner], base: Settings, open_sampler: OpenSampler
    ) -> None:
        super().__init__(program, runners, open_sampler)
        self.answered: list[AnsweredCall] = []
        self.unseen: list[str] = []  # each model that it called behind our back, and why it could not be answered
        self._program, self._base, self._returned = program, base, False
        self._conversations: dict[str, list[dict[str, Any]]] = {}  # by the id of a response
        self._inputs: Mapping[str, Any] | None = None  # `None` for an evaluator, whose calls are no steps
        if program.most_calls:
            self._limit = min(max(RUNAWAY * program.most_calls, LEAST_LIMIT), CALL_LIMIT)

    def put_to_use(self, inputs: Mapping[str, Any], loop: Loop) -> None:
        """In place of `run`, where the caller runs the function until `end`. The program handles every failure."""
        self._inputs, self._own = inputs, own_demonstrations(self._runners.values(), inputs)
        self._handled, self._limit = (Exception,), math.inf
        self._answer_on(loop.submit)

    def end(self) -> None:
        self._returned = True
        self._say_what_changed()

    async def run(self, inputs: Mapping[str, Any], bound: Callable[[], Any] | None = None) -> WorkflowResult:
        self._inputs = inputs
        try:
            return await super().run(inputs, bound)
        finally:
            self._say_what_changed()

    async def call(self, who: str, function: Callable[[], Any]) -> Any:
        """Async code gets a loop of its own, since it may block, and the same one each time, as it would in use."""
        self._answer_on(partial(asyncio.run_coroutine_threadsafe, loop=asyncio.get_running_loop()))
        theirs = _programs_loop()
        started: list[tuple[Coroutine[Any, Any, Any], asyncio.Task[Any] | None]] = []

        async def awaited(coroutine: Coroutine[Any, Any, Any]) -> Any:
            started.append((coroutine, asyncio.current_task()))
            return await coroutine

        async def gathered(pieces: AsyncIterator[object]) -> str:
            return _joined([piece async for piece in pieces])

        def finished() -> Any:
            result = function()
            result = theirs.run(awaited(result)) if inspect.iscoroutine(result) else result
            if inspect.isasyncgen(result):  # a generator makes no call until it is read
                result = theirs.run(awaited(gathered(result)))
            elif inspect.isgenerator(result):
                result = _joined(result)
            self._returned = True
            return result

        try:
            return await super().call(who.replace("Workflow", "The program"), finished)
        except UserCodeError as error:
            if not (started and (frame := started[0][0].cr_frame)):  # type: ignore[attr-defined]
                raise
            _programs_loop.cache_clear()  # it hangs, and may have taken the loop with it
            where = f"still running at {Path(frame.f_code.co_filename).name}, line {frame.f_lineno}"
            raise UserCodeError(str(error).replace("still running", where)) from None
        finally:
            for task in (task for _, task in started if task):
                task.get_loop().call_soon_threadsafe(task.cancel)

    def _answer_on(self, submit: Callable[[Coroutine[Any, Any, MadeResponse]], Future[MadeResponse]]) -> None:
        with endpoints.lending():
            self._submit, self._ours = submit, copy_context()
        listening(self._ours, None)

    def _prepare(self, context: Context, function: Callable[[], Any]) -> None:
        listening(context, self)

    def respond(self, request: SentRequest) -> Future[MadeResponse] | None:
        try:
            is_chat = urlsplit(request.url).path.endswith("/completions")
            chat = (
                wire.read_chat(request.body) if is_chat else wire.read_responses(request.body, self._conversations.get)
            )
            _ = chat.question
        except InputError as error:
            self.missed(request.url, str(error).partition(". ")[0].removesuffix("."))
            return None
        if self._returned:
            self.missed(request.url, "it is sent after the function has returned")
            self._tell()
            return None
        if self._over:
            raise asyncio.CancelledError
        return self._ours.copy().run(self._submit, self._respond(request, chat))

    def missed(self, url: str, why: str) -> None:
        address = urlsplit(url)
        self.unseen.append(f"{address.netloc.rpartition('@')[2]}{address.path} ({why})")

    async def _respond(self, request: SentRequest, chat: wire.Chat) -> MadeResponse:
        self._track()
        call = ModelCall.of(chat.model or "", chat.prompt, request.sites, request.node)
        try:
            outcome = await self._answer(call, chat, self._server_of(request))
        except self._handled as error:  # the program gets the refusal that the server would have given it
            status = getattr(error, "status", None) or (400 if isinstance(error, InputError | Refused) else None)
            said = {"message": str(error), "code": getattr(error, "server_code", None)}
            return MadeResponse(status, "application/json", json.dumps({"error": said}))
        # An id that the program sends back is part of the next prompt, so it must be the same on every run.
        writer = wire.writer_for(chat, digest(request.body.decode(), [one.text for one in outcome.choices]), call.model)
        whole = writer.whole(outcome)
        if chat.echo is not None:
            self._conversations[whole["id"]] = conversation(chat, whole)
        if chat.stream:
            return MadeResponse(200, "text/event-stream", writer.first() + writer.last(outcome))
        return MadeResponse(200, "application/json", json.dumps(whole))

    async def _answer(self, call: ModelCall, chat: wire.Chat, url: str) -> wire.Outcome:
        own = self._model_at(url, call.model)
        name = None if self._inputs is None else self._program.step_of(call, self._inputs)
        prompt, setup, earlier = chat.prompt, Setup(), () if self._runners else tuple(self._replies)
        if runner := self._runners.get(name or ""):
            settings, setup = (
                runner.settings.without({"system"}),
                runner.setup.model_copy(update={"demonstrations": runner.shown(self._own)}),
            )
            measured, server = self._program.servers.get(runner.step.name, ""), settings[ModelOptions].base_url
            if server and endpoints.public_url(server) == measured and url.rstrip("/") != measured.rstrip("/"):
                settings = settings.changed(base_url=url)  # the program has moved, as from a trial server to a real one
            if setup.instruction is not None and isinstance(runner.step, ProgramStep):
                prompt = reworded(prompt, call, runner.step, setup.instruction, self._inputs or {})
        else:
            settings = settings_of(self._base, own)
        asked = ModelCall.of("", prompt, (), None).user
        async with self._counted(name or OTHER, settings, asked, prompt) as (sampler, index, record):
            reply, choices = await answered_call(sampler, settings, chat, prompt, setup, index)
            self._keep(reply, sampler, record)
        if choices[0].tool_calls:
            record["tool_calls"] = [asdict(one) for one in choices[0].tool_calls]
        if prompt.messages[-1].role != "user" or prompt.messages[-1].images or prompt.messages[-1].files:
            record["follows"] = "more than its prompt"  # so it makes no demonstration
        self.answered.append(AnsweredCall(call, name, own, sampler, earlier))
        return wire.Outcome(choices, sampler.usage)

    def _server_of(self, request: SentRequest) -> str:
        """The address that a request is for, which gets the secrets that the program sent it."""
        address, saved = urlsplit(request.url), self._program.saved
        url = endpoints.public_url(address._replace(path=OPENAI_ROUTE.sub("", address.path)).geturl())
        if saved.server and address.hostname == "api.openai.com":
            return saved.server
        endpoints.lend(url, {k: v for k, v in request.headers.items() if not _OF_THE_CLIENT.fullmatch(k)})
        return url

    def _model_at(self, url: str, model: str) -> dict[str, Any]:
        main = self._base[ModelOptions].base_url
        is_main = main and endpoints.public_url(main).rstrip("/") == url.rstrip("/")
        prices: dict[str, Any] = dict(self._program.saved.prices.get(model, {}).items())
        return {"model": model or "default", **({} if is_main else {"base_url": url}), **prices}

    def _say_what_changed(self) -> None:
        program, found = self._program, {call["step"] for call in self.calls}
        for call in (one.call for one in self.answered if not one.step):
            if name := program.former_step(call, found):
                found.add(name)
                self.notes.append(
                    f"Step {name!r} no longer matches what the program sends at {call.place}, so that call runs as it "
                    "is written. If its prompt or its model has changed, optimise the program again. If you imported "
                    "it before an edit, reload it."
                )
        self._tell()

    def _tell(self) -> None:
        """Each note is logged once, however often the program is run."""
        missed = (f"The program calls a model that is not tuned, counted or capped: {one}." for one in self.unseen)
        self.notes = [*dict.fromkeys([*self.notes, *missed])]
        for note in set(self.notes) - self._program.told:
            self._program.told.add(note)
            logging.getLogger("forethought").warning(note)


def _joined(pieces: Iterable[object]) -> str:
    return "".join(WorkflowResult(piece, ()).text for piece in pieces)


@cache
def _programs_loop() -> Loop:
    return Context().run(Loop)  # in no run's context, since it serves them all
