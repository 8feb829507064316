"""Errors that a user can cure. Each message names the cause and the cure."""

import errno

_CURES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some space"),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Make that folder writable"),
}


class ReinforgeError(Exception):
    """Shown to the user as its message alone, without a traceback."""


class SettingsError(ReinforgeError):
    """The config is wrong."""


class DataError(ReinforgeError):
    """The candles or features cannot be trained on."""


class DivergedError(ReinforgeError):
    """Training produced numbers that are not finite."""

    @classmethod
    def after(cls, steps: int) -> "DivergedError":
        return cls(
            f"Training diverged after {steps} steps: the loss or the weights are no longer finite. "
            "Lower model_training_parameters.learning_rate or the reward's scale."
        )


class DamagedFileError(ReinforgeError):
    """A stored file is truncated, or is not ours."""


def describe_os_error(error: OSError) -> str | None:
    """Return a message for a full disk or a folder that may not be written, and else None."""
    if error.errno not in _CURES:
        return None
    where = error.filename or "A file"
    cure = f"{_CURES[error.errno]}, and run again. Finished work is kept."
    return f"{where} cannot be used: {error.strerror}. {cure}"
