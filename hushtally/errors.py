"""Errors that a user can act on. The command line prints them without a traceback."""


class HushtallyError(Exception):
    """The base class of these errors. `exit_code` is what the command exits with."""

    exit_code = 1


class UsageError(HushtallyError):
    """An argument, or a file that it names, is invalid."""

    exit_code = 2


class ConfigError(UsageError):
    """The configuration is invalid, or conflicts with what the ledger has recorded."""


class InputError(HushtallyError):
    """Input is missing, damaged or not known to be complete."""


class EmptyWindowError(InputError):
    """A due window has no valid report, and nothing confirms that the input is complete."""


class NoHistoryError(EmptyWindowError):
    """All of the due windows that nothing confirms are empty."""


class RelayError(InputError):
    """A relay cannot be reached or refuses a request, or its deliveries cannot be used."""


class OutputError(HushtallyError):
    """A file could not be written or removed."""


class LedgerError(HushtallyError):
    """The ledger is missing or damaged, or it refused a release."""


class LedgerUnavailableError(LedgerError):
    """The ledger is locked or unreachable. Trying again later may succeed."""


def require(condition: bool, key: str, cure: str) -> None:
    """Raises a ConfigError that names the key, unless the condition holds."""
    if not condition:
        raise ConfigError(f"{key}: {cure}")
