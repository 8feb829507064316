"""Showing our errors as freqtrade shows its own: one message, and the exit status 2."""

from collections.abc import Iterator
from contextlib import contextmanager

from freqtrade.exceptions import OperationalException

from reinforge.errors import ReinforgeError, SettingsError, describe_os_error


class PairError(SettingsError):
    """The config does not fit one pair, which may be the exchange's doing, and may pass."""


@contextmanager
def as_freqtrade_errors() -> Iterator[None]:
    # Not ConfigurationError: after that one, freqtrade exits with status 0.
    try:
        yield
    except ReinforgeError as error:
        raise OperationalException(str(error)) from error
    except OSError as error:
        if (message := describe_os_error(error)) is None:
            raise
        raise OperationalException(message) from error
