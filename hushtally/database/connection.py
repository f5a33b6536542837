"""Connections to the ledger's database, and the wording of their failures."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, NullPool, create_engine, exc, make_url

from hushtally.base.extras import needs_extra
from hushtally.base.paths import is_url
from hushtally.config.model import Config
from hushtally.config.secrets import resolve_secret
from hushtally.errors import ConfigError, LedgerError, LedgerUnavailableError

LOCK_TIMEOUT_SECONDS = 60
CLOCK_TOLERANCE_SECONDS = 300  # how far apart two machines' clocks may be
_DAMAGE = (
    exc.DBAPIError,
    exc.NoResultFound,
    exc.MultipleResultsFound,
    zlib.error,
    json.JSONDecodeError,
)


class Database:
    """A SQLite file or a PostgreSQL database. Its failures are raised as LedgerError.

    With `read_only`, the database itself refuses every write.
    """

    def __init__(self, config: Config, *, read_only: bool = False) -> None:
        self.location = config.ledger
        self._read_only = read_only
        self.is_file = not is_url(config.ledger)
        if self.is_file:
            self._engine = create_engine("sqlite://", creator=self._open_file, poolclass=NullPool)
        else:
            self._engine = _postgresql(config)
            if read_only:
                self._engine.update_execution_options(postgresql_readonly=True)

    def _open_file(self) -> sqlite3.Connection:
        path = Path(self.location)
        if not path.exists():
            raise self.missing()
        # Neither mode creates the file. Transactions are begun by hand, to choose the lock.
        uri = f"{path.absolute().as_uri()}?mode={'ro' if self._read_only else 'rw'}"
        connection = sqlite3.connect(uri, LOCK_TIMEOUT_SECONDS, isolation_level=None, uri=True)
        connection.execute("PRAGMA synchronous = EXTRA")  # a charge must survive a power cut
        return connection

    def missing(self) -> LedgerError:
        return LedgerError(
            f"there is no ledger at {self.location}. For a new deployment run `hushtally init`; "
            "otherwise find the old ledger, since a new one would spend the budget again"
        )

    def exists(self) -> bool:
        return not self.is_file or Path(self.location).exists()

    def create_file(self) -> None:
        """Creates an empty SQLite file if there is none."""
        if self.exists():
            return
        try:
            Path(self.location).parent.mkdir(parents=True, exist_ok=True)
            Path(self.location).touch()
        except OSError as error:
            raise LedgerError(f"cannot create {self.location}: {error.strerror}") from None

    def keep_copy(self, suffix: str) -> str | None:
        """Copies a SQLite ledger to a file beside it. Call it before the first write."""
        if not self.is_file:
            return None
        copy, partial = self.location + suffix, Path(f"{self.location}{suffix}.partial")
        try:
            partial.unlink(missing_ok=True)
            partial.touch(Path(self.location).stat().st_mode & 0o777)
            with closing(self._open_file()) as source, closing(sqlite3.connect(partial)) as target:
                source.backup(target)
            partial.replace(copy)
        except (OSError, sqlite3.Error) as error:
            raise LedgerError(f"cannot keep a copy of the ledger as {copy}: {error}") from None
        return copy

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Commits at the end, or rolls back. `privacy/ledger/lock.py` begins the transaction."""
        try:
            with self._engine.begin() as connection:
                yield connection
        except (exc.OperationalError, exc.InterfaceError, exc.InternalError) as error:
            raise LedgerUnavailableError(
                f"cannot use the ledger at {self.location}: {_one_line(error.orig)}. "
                "Fix that and run the command again; nothing is charged twice"
            ) from None
        except exc.ProgrammingError as error:
            raise LedgerError(
                f"the ledger at {self.location} refused a request: {_one_line(error.orig)}"
            ) from None
        except _DAMAGE as error:
            raise LedgerError(
                f"the ledger at {self.location} is damaged: {getattr(error, 'orig', error)}. "
                "Read docs/operations.md before you restore a copy"
            ) from None

    def close(self) -> None:
        self._engine.dispose()


def server_time(connection: Connection) -> int | None:
    if connection.dialect.name == "sqlite":
        return None
    return int(
        connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one()
    )


def _postgresql(config: Config) -> Engine:
    needs_extra("psycopg", "postgres")
    try:
        url = make_url(config.ledger).set(drivername="postgresql+psycopg")
    except (exc.ArgumentError, ValueError):
        raise ConfigError("ledger: write it as postgresql://USER@HOST:PORT/DATABASE") from None
    settings = {
        # Without one, libpq looks at PGPASSWORD and ~/.pgpass.
        "password": (place := config.ledger_password) and resolve_secret("ledger_password", place),
        "connect_timeout": 10,
        "keepalives_idle": 30,
        "prepare_threshold": None,  # a statement with several commands cannot be prepared
    }
    return create_engine(url, connect_args=settings, pool_size=1, pool_pre_ping=True)


def _one_line(error: object) -> str:
    return " ".join(str(error).split())
