"""The SQLite file: its schema, its versions, and what to say when it cannot be used."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from forethought.errors import ForethoughtError, InputError

APPLICATION_ID = 0x46544854  # "FTHT"
PATIENCE = 60  # seconds to wait for another process to finish writing
_FORBIDDEN, _FULL = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN), (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)

_SERVED = """CREATE {} served (
    identity TEXT NOT NULL, model TEXT NOT NULL, fingerprint TEXT NOT NULL, name TEXT NOT NULL, heard REAL NOT NULL,
    UNIQUE (identity, model, fingerprint)
)"""
_SCORES = (
    "CREATE {} scores (key TEXT PRIMARY KEY, chance REAL NOT NULL, seconds REAL NOT NULL, tokens INTEGER NOT NULL)"
)

# Step N takes a store from version N to N + 1. A released step is never edited: add another.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        "CREATE TABLE samples (key TEXT PRIMARY KEY, record TEXT NOT NULL, confidence BLOB NOT NULL)",
        "CREATE TABLE prefills (key TEXT PRIMARY KEY, record TEXT NOT NULL)",
        """CREATE TABLE runs (
            id TEXT PRIMARY KEY,
            key TEXT NOT NULL,
            planned INTEGER NOT NULL,
            spec TEXT NOT NULL,
            created TEXT NOT NULL,
            updated TEXT NOT NULL,
            status TEXT NOT NULL,
            seconds REAL NOT NULL,
            peak_memory INTEGER NOT NULL,
            spent TEXT NOT NULL
        )""",
        """CREATE TABLE results (
            run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
            position INTEGER NOT NULL,
            correct INTEGER,
            failed INTEGER NOT NULL,
            keys TEXT NOT NULL,
            record TEXT NOT NULL,
            PRIMARY KEY (run, position)
        )""",
        "CREATE INDEX outcomes ON results (run, correct, failed)",
    ),
    (
        "CREATE TABLE claims (key TEXT PRIMARY KEY, owner TEXT NOT NULL, since REAL NOT NULL) WITHOUT ROWID",
        _SERVED.format("TABLE"),
        # Version 1 priced every model as the main one. What a run on several models cost is not known.
        """UPDATE runs SET spec = json_set(spec, '$.prices', NULL),
            spent = json_set(spent, '$.bill', json_array(json_array(json_array('', NULL), json(spent))))
        WHERE json_valid(spec) AND json_valid(spent) AND json_type(spec, '$.prices') = 'object' AND EXISTS (
            SELECT 1 FROM results WHERE run = runs.id AND json_valid(record) AND (
                json_type(record, '$.answer.trace.route') NOT NULL OR EXISTS (
                    SELECT 1 FROM json_each(record, '$.answer.trace.steps')
                    WHERE json_extract(value, '$.model') != json_extract(spec, '$.model'))))""",
    ),
    (_SCORES.format("TABLE"),),
]


class StoreError(ForethoughtError):
    """The store could not be read or written. What it already holds is intact."""


def default_path() -> Path:
    return Path(os.environ.get("FORETHOUGHT_STORE") or _data_folder() / "store.sqlite").expanduser()


def _data_folder() -> Path:
    return user_data_path("forethought", False)


def _keep_private(store: Path) -> None:
    """Take away what others may do with a store, since it holds its owner's questions."""
    own = [Path(f"{store.resolve()}{ending}") for ending in ("", "-wal", "-shm", "-locks")]
    for path in [*own, store.parent] if store.parent == _data_folder() else own:
        with suppress(OSError):  # it is not there, or not ours to change
            path.chmod(path.stat().st_mode & 0o700)


class Database:
    """One connection, which threads take turns at. A file that cannot be written is opened for reading."""

    def __init__(self, path: Path, *, create: bool) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._unwritable: ForethoughtError | None = None
        try:
            if path.is_dir():
                raise InputError(f"The store {path} is a folder. Name a file, such as {path / 'store.sqlite'}.")
            if path.exists() and path.stat().st_size == 1:  # SQLite would take it for empty, and write over it
                raise self._foreign()
            if create and not path.exists():
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                path.touch(0o600)  # SQLite gives its side files the same mode
            target = path.absolute() if create or path.exists() else ":memory:"
            self._connection = sqlite3.connect(target, PATIENCE, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"Cannot open the store {path}: {error}. Choose another path with --store.") from None
        try:
            self._prepare_or_read()
        except BaseException:
            self._connection.close()
            raise

    def execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """Run one statement. Outside a transaction, it is committed when this returns."""
        with self._lock:
            try:
                return self._connection.execute(statement, values).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from error

    def write(self, statement: str, values: Sequence[object] = ()) -> int:
        """Run a statement that changes something. Returns the number of rows that it changed."""
        if self._unwritable:
            raise type(self._unwritable)(str(self._unwritable))
        with self._lock:
            before = self._connection.total_changes
            self.execute(statement, values)
            return self._connection.total_changes - before

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            if self._connection.in_transaction:  # this thread's own, since it holds the lock
                yield
                return
            try:
                self.write("BEGIN IMMEDIATE")
                yield
                self.execute("COMMIT")
            finally:
                self._connection.rollback()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _prepare_or_read(self) -> None:
        if self._path.exists() and not os.access(self._path, os.W_OK):
            return self._read_only(self._forbidden())  # at once, or SQLite would leave side files that nobody can write
        try:
            return self._prepare()
        except ForethoughtError as error:
            if _code(error.__cause__) not in (*_FORBIDDEN, *_FULL) or not self._path.stat().st_size:
                raise
            return self._read_only(error)

    def _read_only(self, why: ForethoughtError) -> None:
        """Read without making a side file. The latest commits may be in a log that is there already."""
        log = Path(f"{self._path.resolve()}-wal")
        how = "mode=ro&vfs=unix-none" if os.name == "posix" and log.exists() and log.stat().st_size else "immutable=1"
        self._connection.close()
        self._connection = sqlite3.connect(f"{self._path.resolve().as_uri()}?{how}", uri=True, check_same_thread=False)
        self._unwritable = why
        self.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the log's index in memory, and locks nothing here
        self.execute("PRAGMA temp_store = MEMORY")
        if not (version := self._version()):
            raise why
        if version == 1:
            self.execute(_SERVED.format("TEMP TABLE"))
        if version < 3:
            self.execute(_SCORES.format("TEMP TABLE"))

    def _prepare(self) -> None:
        # Nothing is written until the file is known to be ours.
        version = self._version()
        if not version or self._path == default_path():
            _keep_private(self._path)
        if version < len(MIGRATIONS):
            with self.transaction():
                # Read again: another process may have migrated it meanwhile.
                for step in MIGRATIONS[self._version() :]:
                    for statement in step:
                        self.execute(statement)
                self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        self._use_write_ahead_log()
        # A commit reaches the operating system at once, so it survives the process, but does not wait for the disk.
        self.execute("PRAGMA synchronous = NORMAL")
        self.execute("PRAGMA foreign_keys = ON")

    def _version(self) -> int:
        [(application, version, tables)] = self.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if application != APPLICATION_ID and (application or version or tables):
            raise self._foreign()
        if version > len(MIGRATIONS):
            raise InputError(
                f"The store {self._path} has version {version}, and this Forethought reads up to {len(MIGRATIONS)}. "
                "Upgrade Forethought, or choose another store with --store."
            )
        return int(version)

    def _use_write_ahead_log(self) -> None:
        """SQLite does not wait for other processes at this one statement, so it is repeated."""
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.DatabaseError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise self._explain(error) from error
                time.sleep(0.01)

    def _foreign(self) -> InputError:
        return InputError(
            f"{self._path} is not a Forethought store, and is left as it is. Choose another with --store."
        )

    def _forbidden(self) -> InputError:
        return InputError(f"Cannot write to the store {self._path}. Allow it, or choose another with --store.")

    def _explain(self, error: sqlite3.DatabaseError) -> ForethoughtError:
        if (code := _code(error)) == sqlite3.SQLITE_NOTADB:
            return self._foreign()
        if code in _FORBIDDEN:
            return self._forbidden()
        if code in _FULL:
            advice = "The disk may be full. What was stored is safe: free some space and run the command again."
        elif code == sqlite3.SQLITE_BUSY:
            advice = f"Another process has held it for {PATIENCE} seconds. Run the command again when that is done."
        else:
            advice = "It may be damaged. Restore a copy, or choose another with --store."
        return StoreError(f"Cannot use the store {self._path}: {error}. {advice}")


def _code(error: BaseException | None) -> int:
    """SQLite's primary result code. Errors that Python's module raises by itself have none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
