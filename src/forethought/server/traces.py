"""The latest requests and their branches: in memory, or with a store in a file beside it."""

import json
import logging
import secrets
import sqlite3
import time
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from forethought.errors import InputError
from forethought.store import Result
from forethought.store.codec import dump_result, load_result

logger = logging.getLogger("forethought")

APPLICATION_ID, VERSION = 0x46545452, 2
PAGE = 4096  # bytes
SHOWN = 200  # characters of a question or an answer in a list

_TOO_LARGE = "This trace was too large to keep whole. Raise --trace-limit."

# The long columns come last, so that a list does not have to read them. `work` is the result and the calls, as two
# lines of JSON that are compressed together, since most of their text repeats. Version 1 had `result` instead.
_TABLE = """CREATE TABLE IF NOT EXISTS traces (
    id TEXT UNIQUE, time REAL, status INTEGER, tokens INTEGER, money REAL, confidence REAL, summary TEXT,
    conversation TEXT, result TEXT, work BLOB
)"""
_CONDITIONS = {
    "id": "id = ?",
    "since": "time >= ?",
    "until": "time < ?",
    "min_tokens": "tokens >= ?",
    "min_cost": "money >= ?",
    "min_confidence": "confidence >= ?",
    "max_confidence": "confidence <= ?",
    "failed": "(status != 200) = ?",
}


@dataclass(slots=True)
class Trace:
    """What is known of a request besides its `Result`. It is filled in as the request goes on."""

    id: str = field(default_factory=lambda: secrets.token_hex(16))
    time: float = field(default_factory=time.time)
    status: int = 200
    error: str | None = None
    step: str = ""  # of a workflow or a cascade, that last asked a model
    model: str = ""  # as the client named it
    strategy: str = ""
    question: str = ""
    confidence: float | None = None
    money: float | None = None
    notes: list[str] = field(default_factory=list)
    calls: list[dict[str, Any]] = field(default_factory=list)
    conversation: list[dict[str, Any]] | None = None  # for a later request's previous_response_id


class Filter(BaseModel):
    """Which traces are wanted. A time with no zone is in UTC."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    id: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    min_tokens: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    min_cost: float | None = None
    min_confidence: Annotated[float, Field(ge=0, le=1)] | None = None
    max_confidence: Annotated[float, Field(ge=0, le=1)] | None = None
    failed: bool | None = None

    @property
    def where(self) -> tuple[str, list[object]]:
        given = {name: value for name in _CONDITIONS if (value := getattr(self, name)) is not None}
        values = [
            v.replace(tzinfo=v.tzinfo or UTC).timestamp() if isinstance(v, datetime) else v for v in given.values()
        ]
        return " AND ".join(["1", *(_CONDITIONS[name] for name in given)]), values


class Traces:
    """The oldest are dropped to keep within `limit` bytes."""

    def __init__(self, store: Path | None, limit: int) -> None:
        self.path = store and store.with_name(f"{store.name}.traces")
        self._limit = limit
        try:
            if self.path and not self.path.exists():
                self.path.touch(0o600)  # SQLite gives its side files the same mode
            self._db = sqlite3.connect(self.path or ":memory:", 1, isolation_level=None, check_same_thread=False)
            self._prepare()
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot keep traces in {self.path}: {error}. Move it, or choose another --store."
            ) from None

    def _prepare(self) -> None:
        [mark] = self._db.execute("SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version")
        if any(mark) and (mark[0] != APPLICATION_ID or mark[1] > VERSION):
            self._db.close()
            raise sqlite3.DatabaseError("it belongs to another program, or to a later Forethought")
        if mark[1] == 1:
            self._db.executescript("BEGIN; ALTER TABLE traces ADD work BLOB; PRAGMA user_version = 2; COMMIT")
        settings = f"page_size = {PAGE}", "auto_vacuum = FULL", "secure_delete = ON", "temp_store = MEMORY"
        settings_on_disk = "journal_mode = WAL", "synchronous = NORMAL", "wal_autocheckpoint = 256"
        for pragma in (*settings, f"application_id = {APPLICATION_ID}", f"user_version = {VERSION}", *settings_on_disk):
            self._db.execute(f"PRAGMA {pragma}")
        self._db.execute(_TABLE)
        self._trim()

    def add(self, trace: Trace, result: Result) -> None:
        """A disk that is full costs the trace, and not the reply."""
        answer, tokens = result.answer, result.usage.prompt_tokens + result.usage.generated_tokens
        summary = {
            "id": trace.id,
            "time": datetime.fromtimestamp(trace.time, UTC).isoformat(timespec="milliseconds"),
            "status": trace.status,
            "error": trace.error,
            "failed_step": trace.error and (trace.step or None),
            "model": trace.model[:SHOWN],
            "strategy": trace.strategy,
            "question": trace.question[:SHOWN],
            "answer": answer and answer.value and answer.value[:SHOWN],
            "reply": answer and answer.reasoning[:SHOWN],
            "confidence": trace.confidence,
            "num_branches": answer.num_branches if answer else 0,
            "tokens": tokens,
            "cost": trace.money,
            "seconds": result.seconds,
            "notes": trace.notes,
        }
        texts = json.dumps(summary), trace.conversation and json.dumps(trace.conversation), _work(result, trace.calls)
        if sum(len(text or "") for text in texts) > self._limit // 2:  # it would push out all the rest
            bare = Result(id=trace.id, question=trace.question[:SHOWN], error=_TOO_LARGE, usage=result.usage)
            texts = texts[0], None, _work(bare, [])
        try:
            row = trace.id, trace.time, trace.status, tokens, trace.money, trace.confidence, *texts
            self._db.execute("INSERT INTO traces VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)", row)
            self._trim()
        except sqlite3.Error as error:
            logger.warning("The trace %s could not be kept: %s.", trace.id, error)

    def _trim(self) -> None:
        while self._db.execute("PRAGMA page_count").fetchone()[0] * PAGE > self._limit:
            if not self._db.execute("DELETE FROM traces WHERE rowid = (SELECT min(rowid) FROM traces)").rowcount:
                return

    def get(self, trace_id: str) -> tuple[dict[str, Any], Result, list[dict[str, Any]]] | None:
        """Its summary, its result and its calls."""
        row = self._db.execute("SELECT summary, result, work FROM traces WHERE id = ?", [trace_id]).fetchone()
        if row is None:
            return None
        result, calls = zlib.decompress(row[2]).splitlines() if row[2] else (row[1], "[]")
        return json.loads(row[0]), load_result(result), json.loads(calls)

    def conversation(self, response_id: str) -> list[dict[str, Any]] | None:
        trace_id = response_id.removeprefix("resp_")
        row = self._db.execute("SELECT conversation FROM traces WHERE id = ?", [trace_id]).fetchone()
        return json.loads(row[0]) if row and row[0] else None

    def find(self, wanted: Filter, limit: int, offset: int = 0) -> list[dict[str, Any]]:
        """Their summaries, the latest first."""
        where, values = wanted.where
        query = f"SELECT summary FROM traces WHERE {where} ORDER BY rowid DESC LIMIT ? OFFSET ?"
        return [json.loads(summary) for (summary,) in self._db.execute(query, [*values, limit, offset])]

    def count(self, wanted: Filter) -> int:
        where, values = wanted.where
        return int(self._db.execute(f"SELECT count(*) FROM traces WHERE {where}", values).fetchone()[0])

    def delete(self, wanted: Filter) -> int:
        where, values = wanted.where
        deleted = self._db.execute(f"DELETE FROM traces WHERE {where}", values).rowcount
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the log would still hold their text
        return deleted

    def close(self) -> None:
        self._db.close()


def _work(result: Result, calls: list[dict[str, Any]]) -> bytes:
    return zlib.compress(f"{dump_result(result)}\n{json.dumps(calls)}".encode(), 1)
