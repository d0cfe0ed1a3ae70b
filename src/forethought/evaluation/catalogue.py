"""`forethought.list_tasks`: the benchmarks that `evaluate` knows by name."""

from forethought.report.typed import Typed
from forethought.tasks.benchmarks import BENCHMARKS


class ListedTask(Typed):
    name: str
    hub_id: str | None
    files: list[str]  # in `data_dir`
    splits: list[str]
    scoring: str


class TaskList(Typed):
    tasks: list[ListedTask]


def list_tasks() -> TaskList:
    """Where each benchmark comes from, and how it is scored."""
    listed = []
    for each in BENCHMARKS:
        split = next(iter(each.splits.values()))
        hub_id, files = split.hub.id if split.hub else None, [f"{each.folder}/{name}" for name in split.files]
        listed.append(ListedTask(name=each.name, hub_id=hub_id, files=files, splits=[*each.splits], scoring=each.rule))
    return TaskList(tasks=listed)
