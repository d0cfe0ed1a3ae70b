"""The Python front door: settings in, answers out."""

import json
import logging
import os
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload

from forethought.answers import Kind, kind_of
from forethought.answers.open import Open
from forethought.config import name_or_model, resolve
from forethought.errors import BackendError, ForethoughtError, InputError, suggest
from forethought.model import Model, Usage
from forethought.records import QUESTION_LIMIT, Answer, Answers, Question, kind_for
from forethought.runtime import Runtime
from forethought.sampler import Observer, Sampler, together
from forethought.settings import PromptOptions, Settings
from forethought.strategies import Strategy, build_strategy, check_settings
from forethought.strategies.registry import honoured, refuse_unused
from forethought.strategies.tree.options import TreeOptions
from forethought.strategies.tree.puzzle import Puzzle
from forethought.strategies.tree.strategy import search
from forethought.tasks import AnswerSpec, load_exemplars
from forethought.tasks.attachments import attach
from forethought.tasks.conversations import conversation

CHOICE_LIMIT = 26

logger = logging.getLogger("forethought")

T = TypeVar("T")
Asked = str | Sequence[Any] | Mapping[str, Any] | Question  # a question, messages, or a workflow's inputs by name


class Asking(TypedDict, total=False):
    """The keywords of `solve` beside `output`."""

    key: Callable[[str], Any] | None  # replies agree where it gives equal values for them
    tools: Sequence[Mapping[str, Any]] | None  # in OpenAI's form
    tool_choice: str | Mapping[str, Any]  # as in OpenAI's API, or a tool's name
    parallel_tool_calls: bool  # false allows one call at the most
    tolerance: float | None  # numbers within this share of each other vote together
    tables: Any  # for programs to read: paths or data frames, which a dictionary may name
    files: Any


class Reasoner:
    """Solves questions with one model and one strategy. Settings are named as the command's flags are.

    It is safe to share between threads and event loops, and questions asked at once share the model's batch.
    """

    def __init__(self, model: str | os.PathLike[str] | Model | None = None, **settings: Any) -> None:
        name, given = name_or_model(model)
        self._values = {**settings, "model": name}
        self._settings = resolve(self._values)
        # Without a strategy, it may yet be asked to search, so the settings of a tree are let through until `solve`.
        searches = [] if "strategy" in self._settings.given else TreeOptions.names()
        check_settings(self._settings.without(searches))
        exemplars = None
        if path := self._settings[PromptOptions].exemplars:
            exemplars = load_exemplars(path)
        self._runtime = Runtime(self._settings, given)
        self._close = weakref.finalize(self, self._runtime.close)
        try:
            self.strategy = build_strategy(self._settings, self._runtime.model.info, exemplars)
        except BaseException:
            self._close()
            raise

    @property
    def notes(self) -> tuple[str, ...]:
        """What its user should know about how this model and these settings will run."""
        return (*self._runtime.model.info.notes, *self.strategy.notes)

    def load(self, question: Asked, choices: Sequence[str] = ()) -> None:
        """Fetch and load the weights now, unless this question would be refused anyway."""
        sampler, openings = self._sampler(), self._solver.openings(self._checked(asker(choices)(question)))
        for opening in openings:
            sampler.check(*opening)
        if all(sampler.fits(prompt) for prompt, _ in openings):
            sampler.model.load()

    @overload
    def solve(
        self, question: Asked, *, output: type[T], observer: Observer | None = None, **more: Unpack[Asking]
    ) -> Answer[T]: ...
    @overload
    def solve(
        self,
        question: Asked,
        *,
        output: list[T] | tuple[T, ...],
        observer: Observer | None = None,
        **more: Unpack[Asking],
    ) -> Answer[T]: ...
    @overload
    def solve(
        self,
        question: Asked,
        choices: Sequence[str] = (),
        *,
        output: object = None,
        observer: Observer | None = None,
        **more: Unpack[Asking],
    ) -> Answer: ...
    def solve(
        self,
        question: Asked,
        choices: Sequence[str] = (),
        *,
        output: object = None,
        observer: Observer | None = None,
        **more: Unpack[Asking],
    ) -> Answer:
        """Answer a question, or messages in OpenAI's form. With `choices`, the answer is an option's letter.

        `output` is a list of labels, a pydantic type, a JSON Schema, or one of "text", "json", "prose" and "central".
        `Answer.parsed` then holds the typed value. An `observer` follows the work.
        """
        asked = self._checked(asker(choices, output, **more)(question))
        if not self._runtime.store:
            self.load(asked)  # on this thread, where Ctrl-C can stop a download
        return self._runtime.loop.run(self._answer(self._sampler(observer), asked))

    @overload
    async def asolve(
        self, question: Asked, *, output: type[T], observer: Observer | None = None, **more: Unpack[Asking]
    ) -> Answer[T]: ...
    @overload
    async def asolve(
        self,
        question: Asked,
        *,
        output: list[T] | tuple[T, ...],
        observer: Observer | None = None,
        **more: Unpack[Asking],
    ) -> Answer[T]: ...
    @overload
    async def asolve(
        self,
        question: Asked,
        choices: Sequence[str] = (),
        *,
        output: object = None,
        observer: Observer | None = None,
        **more: Unpack[Asking],
    ) -> Answer: ...
    async def asolve(
        self,
        question: Asked,
        choices: Sequence[str] = (),
        *,
        output: object = None,
        observer: Observer | None = None,
        **more: Unpack[Asking],
    ) -> Answer:
        """`solve`, for async code. Cancelling it stops the model."""
        asked = self._checked(asker(choices, output, **more)(question))
        return await self._runtime.loop.arun(self._answer(self._sampler(observer), asked))

    @overload
    def solve_all(
        self, questions: Iterable[Asked], *, output: type[T], progress: bool = True, **more: Unpack[Asking]
    ) -> Answers[T]: ...
    @overload
    def solve_all(
        self,
        questions: Iterable[Asked],
        *,
        output: list[T] | tuple[T, ...],
        progress: bool = True,
        **more: Unpack[Asking],
    ) -> Answers[T]: ...
    @overload
    def solve_all(
        self,
        questions: Iterable[Asked],
        choices: Sequence[str] = (),
        *,
        output: object = None,
        progress: bool = True,
        **more: Unpack[Asking],
    ) -> Answers: ...
    def solve_all(
        self,
        questions: Iterable[Asked],
        choices: Sequence[str] = (),
        *,
        output: object = None,
        progress: bool = True,
        **more: Unpack[Asking],
    ) -> Answers:
        """`solve` each item of a list or of a data frame's column, many at once, and give the answers in order.

        An item that fails gets an answer whose `error` says why. With a `store`, the same call continues from it.
        """
        from tqdm import tqdm

        is_one = isinstance(questions, str | bytes | Mapping) or not isinstance(questions, Iterable)
        if is_one or hasattr(questions, "columns"):
            raise InputError(
                f"solve_all takes a list of questions or one column of a data frame, not a {type(questions).__name__}."
            )
        ask, items = asker(choices, output, **more), list(questions)
        asked: list[Question | Exception] = []
        for item in items:
            try:
                asked.append(self._checked(ask(item)))
            except InputError as error:
                asked.append(error)
        if any(isinstance(each, Question) for each in asked):
            # What would refuse any question is raised now, such as a schema that the model cannot follow.
            for opening in self._solver.openings(anything := ask("?")):
                self._sampler().check(*opening)
            if not self._runtime.store:
                self.load(anything)
        with tqdm(total=len(items), unit="question", disable=not progress, mininterval=1) as bar:
            answers = self._runtime.loop.run(self._answer_all(asked, bar))
        if errors := [answer.error for answer in answers if answer.error]:
            logger.warning("%d of %d questions failed. The first: %s", len(errors), len(answers), errors[0])
        index = getattr(questions, "index", None)
        return Answers(answers, items, None if callable(index) else index)

    def search(self, puzzle: Puzzle[Any]) -> Answer:
        """Search a puzzle of your own, under this reasoner's settings for trees."""
        settings = self._searching
        if not self._runtime.store:
            self._runtime.model.load()
        return self._runtime.loop.run(_within(self._sampler(), search, settings, puzzle))

    async def asearch(self, puzzle: Puzzle[Any]) -> Answer:
        return await self._runtime.loop.arun(_within(self._sampler(), search, self._searching, puzzle))

    def close(self) -> None:
        """Free the model. This also happens when the reasoner is dropped, and at exit."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _solver(self) -> Strategy:
        check_settings(self._settings)
        return self.strategy

    @cached_property
    def _searching(self) -> Settings:
        if (name := self._settings.given.get("strategy", "tree")) != "tree":
            raise InputError(f"search grows a tree, so it cannot honour the strategy {name}. Leave strategy out.")
        settings = resolve({**self._values, "strategy": "tree"})
        refuse_unused(settings, honoured(settings) - {"exemplars", "num_fewshot", "task"}, "search")
        return settings

    def _sampler(self, observer: Observer | None = None, **options: Any) -> Sampler:
        if not self._close.alive:
            raise InputError("This reasoner is closed. Make a new one.")
        return self._runtime.sampler(observer=observer, **options)

    def _checked(self, question: Question) -> Question:
        if question.inputs and not getattr(self._solver, "takes_inputs", False):
            raise InputError("Only a workflow takes inputs by name. Give the question as text, or a list of messages.")
        return question

    async def _answer(self, sampler: Sampler, question: Question) -> Answer:
        answer = await _within(sampler, self._solver, question)
        return answer if answer.value is None else replace(answer, parsed=question.kind.parse(answer.value))

    async def _answer_all(self, asked: Sequence[Question | Exception], bar: Any) -> list[Answer]:
        """After a failure that would recur, nothing more is asked. It is raised unless that would lose answers."""
        answers: dict[int, Answer] = {}
        waiting, failed = enumerate(asked), 0
        fatal: BackendError | None = None
        last_checks: set[Callable[[], None]] = set()

        async def work() -> None:
            nonlocal fatal, failed
            for place, question in waiting:
                sampler = self._sampler(last_checks=last_checks)
                try:
                    if isinstance(question, Exception) or fatal:
                        raise question if isinstance(question, Exception) else BackendError(f"Not asked. {fatal}")
                    answers[place] = await self._answer(sampler, question)
                except Exception as error:
                    fatal = error if isinstance(error, BackendError) and error.fatal else fatal
                    answers[place], failed = _failure(error, sampler.usage), failed + 1
                    bar.set_postfix(failed=failed, refresh=False)
                bar.update()

        await together(work() for _ in range(min(len(asked), self._runtime.model.info.concurrency)))
        for check in last_checks:
            check()
        if fatal and failed == len(asked):
            raise fatal
        return [answers[place] for place in range(len(asked))]


async def _within(sampler: Sampler, work: Callable[..., Awaitable[Answer]], *arguments: object) -> Answer:
    with sampler:
        return await work(sampler, *arguments)


def _failure(error: Exception, usage: Usage) -> Answer:
    cause = str(error) if isinstance(error, ForethoughtError) else f"{type(error).__name__}: {error}"
    return Answer(None, "", {}, "error", (), usage, no_answer_reason=cause)


def asker(choices: Sequence[str] = (), output: object = None, **more: Unpack[Asking]) -> Callable[[Asked], Question]:
    """What makes a question of each thing that is asked. All that they share is checked and read once, now."""
    if unknown := sorted(more.keys() - Asking.__annotations__.keys()):
        known = ["output", "choices", *Asking.__annotations__]
        raise InputError(f"solve has no keyword {unknown[0]!r}; settings go to Reasoner. {suggest(unknown[0], known)}")
    if isinstance(choices, str) or len(choices) > CHOICE_LIMIT:
        raise InputError(f"The choices must be a list of at most {CHOICE_LIMIT} options. For more, use labels.")
    tools, choice = more.get("tools") or (), more.get("tool_choice", "auto")
    parallel = more.get("parallel_tool_calls", True)
    kind = kind_of(output, tools=tools, tool_choice=choice, parallel=parallel, key=more.get("key"))
    if kind and len(choices):
        raise InputError("choices are answered by a letter, so they cannot go with output, tools or key. Keep one.")
    kind = kind_for([*map(str, choices)]) if len(choices) else kind
    blank = Question("", topic="algebra" if len(choices) else "arithmetic")
    shared = attach(blank, more.get("tables"), more.get("files"))
    spec = AnswerSpec(tolerance=more.get("tolerance"))

    def ask(asked: Asked) -> Question:
        if isinstance(asked, Question):
            return asked
        question = _question(asked, kind)
        question = replace(
            question, kind=spec.graded(question.kind), topic=shared.topic, attachments=shared.attachments
        )
        return _within_limits(question)

    return ask


def _question(asked: Asked, kind: Kind | None) -> Question:
    if isinstance(asked, str):
        if not asked.strip():
            raise InputError("The question is empty. Give the problem as text.")
        return Question(asked if kind and kind.whole_reply else asked.strip(), kind or Open(asked))
    if isinstance(asked, Mapping) and asked:
        text = json.dumps(dict(asked), default=str, ensure_ascii=False)
        return Question(text, kind or Open(text), inputs=dict(asked))
    messages = asked.tolist() if hasattr(asked, "tolist") else asked  # pandas reads a list as an array
    if isinstance(messages, list | tuple):
        return conversation(messages, kind)
    raise InputError(f"The question must be text or a list of messages, not {asked!r:.80}.")


def _within_limits(question: Question) -> Question:
    texts = [question.text, *question.choices, *(each.content for each in (*question.history, *question.after))]
    if (length := sum(map(len, texts))) > QUESTION_LIMIT:
        raise InputError(f"The question has {length:,} characters, beyond any context; the limit is 1,000,000.")
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise InputError("The question is not valid UTF-8. Save or type it in that encoding.") from None
    return question
