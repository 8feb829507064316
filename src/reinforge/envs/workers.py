"""SB3's SubprocVecEnv, made to report a worker's own error and never to wait for a dead one."""

import pickle
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv

from reinforge.errors import DivergedError, ReinforgeError
from reinforge.io.pickling import pack

EnvMaker = Callable[[], gymnasium.Env]


class WorkerError(Exception):
    """Carries the traceback of an error in a worker process."""


class EnvWorkers:
    """Keeps a training's processes for the next one, until `close`. Starting them takes seconds."""

    def __init__(self) -> None:
        self._kept: WorkerVecEnv | None = None

    @contextmanager
    def hosting(self, makers: Sequence[EnvMaker]) -> Iterator[VecEnv]:
        """Yield a VecEnv with a new environment from each maker, each in its own process."""
        with tempfile.TemporaryDirectory(prefix="reinforge-") as reports:
            try:
                if self._kept and self._kept.num_envs == len(makers) and self._kept.is_idle():
                    self._kept.replace_envs(makers, Path(reports))
                else:
                    self.close()
                    self._kept = WorkerVecEnv(makers, Path(reports))
                yield self._kept
            finally:
                if self._kept and not self._kept.is_idle():
                    self.close()

    def close(self) -> None:
        if self._kept:
            self._kept.close()
            self._kept = None


class WorkerVecEnv(SubprocVecEnv):
    def __init__(self, makers: Sequence[EnvMaker], reports: Path) -> None:
        """A worker that fails leaves its error in the folder `reports`."""
        self._reports, self._interrupted = reports, False
        self.processes = []
        watched: list[EnvMaker] = [
            partial(_Watched, pack(make), reports / f"{env}.error")
            for env, make in enumerate(makers)
        ]
        try:
            with self._reporting():
                # Forking a process with threads, as a bot is, can copy a held lock.
                super().__init__(watched, start_method="spawn")
        except BaseException:
            self.close()
            raise

    def is_idle(self) -> bool:
        """Whether every worker lives, and none has an answer under way."""
        alive = all(process.is_alive() for process in self.processes)
        return alive and not (self.waiting or self._interrupted)

    def replace_envs(self, makers: Sequence[EnvMaker], reports: Path) -> None:
        self._reports = reports
        with self._reporting():
            # `env_method` would wait for each worker in turn.
            for env, make in enumerate(makers):
                arguments = pack(make), reports / f"{env}.error"
                self.remotes[env].send(("env_method", ("replace_env", arguments, {})))
            spaces = [remote.recv() for remote in self.remotes]
            VecEnv.__init__(self, len(makers), *spaces[0])

    def reset(self) -> Any:
        with self._reporting():
            return super().reset()

    def step_async(self, actions: Any) -> None:
        with self._reporting():
            super().step_async(actions)

    def step_wait(self) -> Any:
        with self._reporting():
            return super().step_wait()

    def env_method(self, *args: Any, **kwargs: Any) -> list[Any]:
        with self._reporting():
            return super().env_method(*args, **kwargs)

    def close(self) -> None:
        # A worker leaves by itself when its pipe closes. One that is busy is not waited for.
        for remote in getattr(self, "remotes", ()):
            remote.close()
        for process in self.processes:
            process.join(timeout=0.2)
            process.kill()
        while self.processes:
            process = self.processes.pop()
            process.join()
            process.close()
        self.closed = True

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        self._interrupted = True
        try:
            yield
            self._interrupted = False
        except (EOFError, ConnectionError):
            reports = [path.read_text() for path in self._reports.glob("*.error")]
            if not reports:
                raise ReinforgeError(
                    "An environment's worker process died without an error. If the system killed "
                    "it for its memory, lower freqai.rl_config.n_envs."
                ) from None
            kind, _, text = max(reports, key=len).partition("\n")
            raise (DivergedError if kind == "DivergedError" else WorkerError)(text) from None


class _Watched(gymnasium.Wrapper):
    """Leaves its error in a file, since the pipe that would carry it dies with the worker."""

    def __init__(self, packed_maker: bytes, report: Path) -> None:
        self._report = report
        super().__init__(self._watch(lambda: pickle.loads(packed_maker)()))

    def replace_env(self, packed_maker: bytes, report: Path) -> tuple[gymnasium.Space, ...]:
        self._report = report
        self._watch(self.env.close)
        super().__init__(self._watch(lambda: pickle.loads(packed_maker)()))
        return self.observation_space, self.action_space

    def reset(self, **kwargs: Any) -> Any:
        return self._watch(self.env.reset, **kwargs)

    def step(self, action: Any) -> Any:
        return self._watch(self.env.step, action)

    def action_masks(self) -> Any:
        return self._watch(self.env.get_wrapper_attr("action_masks"))

    def _watch(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        except Exception as error:
            text = f"{error}\nIn a worker process:\n{traceback.format_exc()}"
            self._report.write_text(f"{type(error).__name__}\n{text}")
            raise SystemExit(1) from error
