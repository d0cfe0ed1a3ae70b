"""Reading and writing samples, runs and results."""

import json
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock, FileLock

from forethought import files
from forethought.budget import Bill, Prices
from forethought.errors import InputError
from forethought.model import Prefill, Sample, Usage
from forethought.store import claims, codec
from forethought.store.database import Database, StoreError, default_path
from forethought.store.records import Result, RunSpec, Status, StoredRun
from forethought.store.served import Served

DAMAGED = "Its stored record is damaged. The command that made the run computes it again."
_RECORD = "CAST(record AS BLOB)"  # as text, one damaged byte would fail the whole query
PAGE = 32  # results read at a time

_RUNS = """
    SELECT id, CAST(spec AS BLOB), created, updated, status, seconds, peak_memory, CAST(spent AS BLOB),
           count(run), total(failed), count(correct), total(correct)
    FROM runs LEFT JOIN results ON run = id
    WHERE substr(id, 1, length(?1)) = ?1 GROUP BY id ORDER BY updated DESC
"""


class Store:
    """Threads may share one, and processes may share its file. Each write is committed before it returns.

    With `create=False`, a file that is not there reads as empty.
    """

    def __init__(self, path: Path | None = None, *, create: bool = True) -> None:
        self.path = Path(path or default_path()).expanduser()
        self._db = Database(self.path, create=create)
        self.served: dict[str, Served] = {}  # for each identity that was asked about

    def close(self) -> None:
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Samples. The first to be stored under a key stays, and is what a `put` returns. A damaged one counts as absent.

    def samples(self, keys: Sequence[str]) -> Mapping[str, Sample]:
        found, among = {}, "key IN (SELECT value FROM json_each(?))"
        for key, *row in self._db.execute(
            f"SELECT key, {_RECORD}, CAST(confidence AS BLOB) FROM samples WHERE {among}", [codec.dump(keys)]
        ):
            with suppress(*codec.DAMAGE):
                found[key] = codec.load_sample(*row)
        return found

    def put_sample(self, key: str, sample: Sample, unfit: Sample | None = None) -> Sample:
        """It also takes the place of a stored sample that is equal to `unfit`."""
        row = key, *codec.dump_sample(sample)
        if self._db.write("INSERT OR IGNORE INTO samples VALUES (?, ?, ?)", row):
            return sample
        with self._db.transaction():
            if (kept := self.samples([key]).get(key)) and kept != unfit:
                return kept
            self._db.write("REPLACE INTO samples VALUES (?, ?, ?)", row)
        return sample

    def prefill(self, key: str) -> Prefill | None:
        with suppress(*codec.DAMAGE):
            return codec.load_prefill(self._db.execute(f"SELECT {_RECORD} FROM prefills WHERE key = ?", [key])[0][0])
        return None

    def put_prefill(self, key: str, prefill: Prefill) -> Prefill:
        with self._db.transaction():
            if not (kept := self.prefill(key)):
                self._db.write("REPLACE INTO prefills VALUES (?, ?)", (key, codec.dump(prefill)))
        return kept or prefill

    def score(self, key: str) -> tuple[float, float, int] | None:
        """A verifier's chance, with the seconds and the prompt tokens that it took."""
        rows = self._db.execute("SELECT chance, seconds, tokens FROM scores WHERE key = ? AND chance <= 1", [key])
        return rows[0] if rows else None

    def put_score(self, key: str, chance: float, seconds: float, tokens: int) -> None:
        self._db.write("REPLACE INTO scores VALUES (?, ?, ?, ?)", (key, chance, seconds, tokens))

    def batch(self) -> AbstractContextManager[None]:
        """Commit the writes within it together, which is quicker. Nothing in it may await."""
        return self._db.transaction()

    def claim(self, keys: Sequence[str]) -> AbstractContextManager[Collection[str]]:
        """Say that these samples are being drawn. It gives those that no other living process or round is drawing."""
        return claims.claim(self._db, keys)

    def server(self, identity: str) -> Served:
        if identity not in self.served:
            self.served[identity] = Served(self._db, identity)
        return self.served[identity]

    def knows_servers(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM served LIMIT 1"))

    def variants(self) -> dict[str, str]:
        """Among the servers in use, those whose model is not the first that they had, with the one that it is."""
        return {identity: served.variant for identity, served in sorted(self.served.items()) if served.variant}

    # Reading runs

    def runs(self) -> list[StoredRun]:
        """Every run, the one that was last worked on first."""
        return self._runs("")

    def find(self, ref: str) -> StoredRun:
        """The run with this id, or with an id that starts so, or the latest with this label, or the "latest".

        "latest:signals:gsm8k" is the latest among the runs that have each word as their strategy, task or model.
        """
        wanted, *words = ref.strip().lower().split(":")
        if wanted == "latest":
            found = [run for run in self.runs() if set(words) <= _names(run)][:1]
        else:
            found = self._runs(wanted) if wanted.isalnum() and not words else []
        found = found or [run for run in self.runs() if run.label == ref.strip()][:1]
        if not found:
            raise InputError(f"{self.path} has no run {ref!r}. `forethought runs list` shows those that it has.")
        if len(found) > 1:
            raise InputError(f"{ref!r} starts the ids {', '.join(run.id for run in found)}. Give more of the id.")
        return found[0]

    def results(self, run_id: str) -> Iterator[Result]:
        """In the task's order, a few at a time, so that a run of any size can be read."""
        last = -1
        while rows := self._db.execute(
            f"SELECT position, correct, {_RECORD} FROM results WHERE run = ? AND position > ? ORDER BY 1 LIMIT ?",
            (run_id, last, PAGE),
        ):
            last = rows[-1][0]
            yield from (_result(*row) for row in rows)

    def failures(self, run_id: str) -> set[int]:
        """The positions of the problems that failed."""
        return {row[0] for row in self._db.execute("SELECT position FROM results WHERE run = ? AND failed", [run_id])}

    def _runs(self, prefix: str) -> list[StoredRun]:
        return [_stored_run(*row) for row in self._db.execute(_RUNS, [prefix])]

    # Writing runs

    def lock(self, key: str) -> BaseFileLock:
        """To be held by whoever works on the runs with this key. A thread may take it twice; a kill frees it."""
        folder, mode = Path(f"{self.path.resolve()}-locks"), self.path.stat().st_mode & 0o666 | 0o600
        try:
            folder.mkdir(mode | (mode & 0o444) >> 2, exist_ok=True)  # open to whoever may use the store
        except OSError as error:
            raise StoreError(f"Cannot make {folder}: {error.strerror}. Choose another --store.") from None
        return FileLock(folder / key, mode=mode, is_singleton=True)

    def open_run(self, key: str, spec: RunSpec) -> StoredRun:
        """Take up the longest run with this key that `spec` continues, or else start one."""
        spec = replace(spec, inputs=files.inputs())
        with self._db.transaction():
            earlier = self._db.execute(
                "SELECT id FROM runs WHERE key = ? AND planned <= ? ORDER BY planned DESC LIMIT 1", (key, spec.planned)
            )
            run_id = earlier[0][0] if earlier else secrets.token_hex(5)
            if earlier and spec.label is None:
                spec = replace(spec, label=self.find(run_id).label)
            self._db.execute(
                """INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?5, 'unfinished', 0, 0, ?6)
                ON CONFLICT (id) DO UPDATE SET planned = ?3, spec = ?4, updated = ?5, status = 'unfinished'""",
                (run_id, key, spec.planned, codec.dump(spec), _now(), codec.dump(Usage())),
            )
        return self.find(run_id)

    def update_run(self, run: StoredRun, status: Status, seconds: float, peak_memory: int, added: Bill) -> None:
        """Record how `run`, as it was opened, stands now. `added` is what has been spent on it since."""
        bill = run.to_store((run.itemised(run.spent, run.bill) if run.spent != Usage() else Bill()) + added)
        spent = codec.plain(run.spent + added.usage) | {"bill": list(bill.items())}
        self._db.write(
            "UPDATE runs SET updated = ?, status = ?, seconds = ?, peak_memory = ?, spent = ? WHERE id = ?",
            (_now(), status, seconds, peak_memory, codec.dump(spent), run.id),
        )

    def put_result(self, run_id: str, result: Result, keys: Sequence[str]) -> None:
        """Store a result, made from the samples with these keys, in place of any earlier one for its problem.

        One that was only replayed keeps the time and cost of the first solving.
        """
        used = codec.dump(sorted(keys))
        if result.spent == Usage():
            for row in self._db.execute(
                f"SELECT position, correct, {_RECORD} FROM results WHERE run = ? AND position = ? AND keys = ?",
                (run_id, result.position, used),
            ):
                if (first := _result(*row)).error is None:
                    result = replace(result, spent=first.spent, reused=first.reused, seconds=first.seconds)
                    if result == first:
                        return
        self._db.write(
            "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?)",
            (run_id, result.position, result.correct, result.error is not None, used, codec.dump_result(result)),
        )

    def delete(self, run_id: str, *, samples: bool = False) -> int:
        """Remove a run and, if asked, the samples that no other run uses. Returns how many samples went."""
        [(key,)] = self._db.execute("SELECT key FROM runs WHERE id = ?", [run_id])
        removed = 0
        try:
            with self.lock(key).acquire(timeout=0), self._db.transaction():
                if samples:
                    self._delete_unshared("prefills", run_id)
                    self._delete_unshared("scores", run_id)
                    removed = self._delete_unshared("samples", run_id)
                self._db.execute("DELETE FROM runs WHERE id = ?", [run_id])
        except TimeoutError:
            raise InputError(f"Run {run_id} is in progress. Stop it first, or wait for it to end.") from None
        return removed

    def _delete_unshared(self, table: str, run_id: str) -> int:
        used = "SELECT value FROM results, json_each(CASE WHEN json_valid(keys) THEN keys END) WHERE run"
        return self._db.write(f"DELETE FROM {table} WHERE key IN ({used} = ?1 EXCEPT {used} != ?1)", [run_id])


def _result(position: int, correct: int | None, record: bytes) -> Result:
    try:
        return codec.load_result(record)
    except codec.DAMAGE:
        wrong = None if correct is None else False
        return Result(position=position, id=str(position + 1), question="", correct=wrong, error=DAMAGED)


def _names(run: StoredRun) -> set[str]:
    return {word for name in (run.strategy, run.task, run.model) for word in name.lower().split(":")}


def _stored_run(run_id: str, spec: bytes, *row: Any) -> StoredRun:
    created, updated, status, seconds, peak_memory, spent, done, failed, graded, correct = row
    try:
        values = json.loads(spec)
        values |= {"prices": values["prices"] and Prices(**values["prices"]), "inputs": tuple(values.get("inputs", ()))}
        whole = RunSpec(**values)
    except codec.DAMAGE:
        whole = RunSpec(task="(damaged)", strategy="", model="", planned=done, task_size=done)
    try:
        values = json.loads(spent)
        bill, usage = codec.load_bill(values.pop("bill", ())), Usage(**values)
    except codec.DAMAGE:
        bill, usage = Bill(), Usage(estimated=True)
    return StoredRun(
        **codec.plain(whole),
        id=run_id,
        created=created,
        updated=updated,
        status=status,
        seconds=seconds,
        peak_memory=peak_memory,
        spent=usage,
        bill=bill,
        done=done,
        failed=int(failed),
        graded=graded,
        correct=int(correct),
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
