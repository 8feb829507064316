"""SB3 callbacks that let rollouts run compiled."""

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback

from reinforge.parallel.stopping import Stop


class RolloutCallback(BaseCallback):
    """A callback whose `_on_step` may be called only once in each rollout."""

    def _on_step(self) -> bool:
        return True


class StopCallback(RolloutCallback):
    def __init__(self, stop: Stop) -> None:
        super().__init__()
        self._stop = stop

    def _on_step(self) -> bool:
        self._stop.check()
        return True


def needs_every_step(callback: BaseCallback) -> bool:
    if isinstance(callback, CallbackList):
        return any(needs_every_step(member) for member in callback.callbacks)
    if isinstance(callback, ConvertCallback):  # what SB3 makes of no callback at all
        return callback.callback is not None
    return not isinstance(callback, RolloutCallback)
