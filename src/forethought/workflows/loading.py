"""From a name or a path to a workflow."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from forethought.errors import InputError, suggest
from forethought.settings import Settings, consent, layered
from forethought.settings.groups import is_code, is_path
from forethought.strategies import strategy_name
from forethought.usercode import import_file, run_file, with_imports
from forethought.workflows import model_solve
from forethought.workflows.definition import Workflow
from forethought.workflows.saved import SavedProgram, SavedWorkflow, Setup, read_code, read_saved, split_function
from forethought.workflows.unedited.program import Program, function_in

SHIPPED = {workflow.name: workflow for workflow in (model_solve.workflow,)}


def check_step(settings: Mapping[str, Any]) -> None:
    if settings.get("strategy") in SHIPPED:
        raise InputError(f"{settings['strategy']} is a workflow, and cannot be a step's strategy. Choose another.")


@dataclass(frozen=True, slots=True)
class Loaded:
    workflow: Workflow
    setups: Mapping[str, Setup]
    code: Path | None = None
    content: bytes = field(default=b"", repr=False)  # of `code`
    point: SavedWorkflow | None = None

    def __post_init__(self) -> None:
        for setup in self.setups.values():
            check_step(setup.settings)

    @property
    def source(self) -> bytes:
        """Its code, with the user's modules that it imports."""
        return with_imports(self.code, self.content) if self.code else b""


def load_workflow(settings: Settings) -> Loaded:
    """The workflow that the strategy names: a shipped one, a Python file, or a saved one."""
    name, own = strategy_name(settings), settings.given
    if not is_path(name) or is_code(name):
        return load_source(name)
    point = read_saved(path := Path(name).expanduser())
    code = point.code(path)
    content = read_code(code) if code else b""
    consent.require([consent.to_run(code, content) if code else None, *point.servers(own)], path, own)
    if not code and point.workflow not in SHIPPED:
        raise InputError(f"{path} needs the code of workflow {point.workflow!r}. Name its .py file under `workflow:`.")
    if code and point.program:
        function = function_in(import_file(code, content), point.program.function)
        urls = {name: layered(point.settings, setup.settings).get("base_url") for name, setup in point.original.items()}
        servers, edited = {name: url for name, url in urls.items() if url}, point.sha256 != consent.digest(content)
        workflow: Workflow = Program(point.program, function, point.original, edited, servers=servers)
    else:
        workflow = _workflow_in(code, content) if code else SHIPPED[point.workflow]
    for name, setup in point.steps.items():
        if name not in workflow.steps:
            raise InputError(f"{path} has a step {name!r}, and {workflow.name} has none. Optimise the workflow again.")
        if setup.skip and not workflow.steps[name].optional:
            raise InputError(f"{path} leaves out step {name!r}, which is not optional. Optimise the workflow again.")
    return Loaded(workflow, workflow.original | point.steps, code, content, point)


def load_source(name: str) -> Loaded:
    """A workflow as it was written. Naming a Python file is asking for it to be run."""
    if name.lower() in SHIPPED:
        return Loaded(SHIPPED[name.lower()], SHIPPED[name.lower()].original)
    name, function = split_function(name)
    if not is_code(name):
        raise InputError(f"{name!r} is neither a .py file nor a shipped workflow. {suggest(name, SHIPPED)}")
    path = Path(name).expanduser().resolve()
    content = read_code(path)
    found = function and function_in(run_file(path, content), function)
    workflow = Program(SavedProgram(function=function), found) if function and found else _workflow_in(path, content)
    return Loaded(workflow, workflow.original, path, content)


def _workflow_in(path: Path, content: bytes) -> Workflow:
    module = run_file(path, content)
    found = list({id(value): value for value in vars(module).values() if isinstance(value, Workflow)}.values())
    if len(found) != 1:
        raise InputError(
            f"{path} makes {len(found)} workflows. It should make one, with forethought.Workflow(name). "
            f"To optimise a function that calls a model itself, name it: {path.name}:FUNCTION."
        )
    return found[0]
