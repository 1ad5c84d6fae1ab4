"""Starting a worker, and making sure that it ends."""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from contextlib import suppress
from typing import Any, Protocol

from pyruntime._binding.errors import PluginCrashedError
from pyruntime.isolation import _peer
from pyruntime.isolation._channel import Damaged, Hangup, Overdue
from pyruntime.isolation._references import RemoteFunction

_SECONDS_TO_EXIT = 2.0  # for a worker that has been hung up on, before it is killed
_SECONDS_TO_TEAR_DOWN = 10.0  # unless the plugin has a timeout

# Its arguments are three descriptors, and then the host's `sys.path`.
_PROGRAM = (
    "import sys; descriptors = sys.argv[1:4]; sys.path[:] = sys.argv[4:]; del sys.argv[1:]; "
    "from pyruntime.isolation._worker import main; main(*map(int, descriptors))"
)

_workers: set[Worker] = set()
# A fork must not copy a lifeline that is not yet in `_workers`, since the child could not close it.
_starting = threading.RLock()


class Client(Protocol):
    """The plugin that a worker runs for."""

    name: str

    @property
    def timeout(self) -> float | None: ...
    def look_up(self, name: str) -> object: ...


def _kill_on_hangup(lifeline: int, group: int) -> None:
    """Have the system kill a process group once the pipe's other end is closed everywhere.

    This needs no code of the worker's to run. PR_SET_PDEATHSIG would fire when the thread that has
    started the worker ends.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -group)
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _fill_standard_streams() -> None:
    """Or a socket might get the number of a closed one, and the plugin would print into it."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _status_text(status: int) -> str:
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        return "ended, and its status is lost since the host ignores SIGCHLD"
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
    except ValueError:
        return f"was killed by signal {-status}"


class Worker(_peer.Peer):
    """A worker, as the host sees it. It does not keep its client alive."""

    in_host = True

    def __init__(self, client: Client) -> None:
        self._client, self._subject = weakref.ref(client), f"the worker of {client.name!r}"
        self._timeout = client.timeout
        self._ending_lock = threading.RLock()
        self.is_reported = False  # whether a caller has been told of its end
        with _starting:
            self._spawn()
            _workers.add(self)
        try:
            threading.Thread(target=self.accept_lines, name="anyrt", daemon=True).start()
        except BaseException:
            self._end("could not be served")
            self._control.close()
            raise

    def _spawn(self) -> None:
        """Each object here closes its descriptor when it goes, should a step fail."""
        _fill_standard_streams()
        control, their_control = socket.socketpair()
        first, their_first = socket.socketpair()
        reading, writing = os.pipe()
        self._lifeline = open(writing, "wb", buffering=0)  # noqa: PTH123, SIM115
        with their_control, their_first, open(reading, "rb", buffering=0):  # noqa: PTH123
            inherited = their_control.fileno(), their_first.fileno(), reading
            folders = [folder for folder in sys.path if isinstance(folder, str)]
            # Such as -I and -X gil=1. multiprocessing passes them on with the same function.
            options = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
            self._process = subprocess.Popen(
                [sys.executable, "-u", *options, "-c", _PROGRAM, *map(str, inherited), *folders],
                stdin=subprocess.DEVNULL,
                pass_fds=inherited,
                start_new_session=True,  # so that the terminal's Ctrl-C reaches only the host
            )
            _kill_on_hangup(reading, self._process.pid)
        super().__init__(control)
        self.put_back(self.add_line(first))

    @property
    def timeout(self) -> float | None:
        client = self._client()
        if client is not None:
            self._timeout = client.timeout
        return self._timeout

    def keeper(self) -> object:
        return self._client()

    def is_alive(self) -> bool:
        """An ended process is left unreaped, so that its number still names its group."""
        if self._process.returncode is not None:
            return False
        try:
            return not os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False

    def _wait_for_exit(self) -> bool:
        deadline, pause = time.monotonic() + _SECONDS_TO_EXIT, 0.0001
        while self.is_alive() and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(2 * pause, 0.01)
        return not self.is_alive()

    def _kill(self) -> int:
        """End the worker and the processes that it has started, and return its status."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait()

    def _end(self, fate: str | None, waits: bool = False) -> bool:
        """Returns whether this call was the one to end it. With no `fate`, it has hung up."""
        with self._ending_lock:
            if self.ending is not None:
                return False
            if fate is None:
                has_exited = self._wait_for_exit()
                status = self._kill()
                fate = _status_text(status) if has_exited else "closed its connection to the host"
            self.ending = f"{self._subject} {fate}"
        try:
            if waits:
                self.disconnect()
                self._wait_for_exit()
        finally:
            self._kill()
            self._lifeline.close()
            self.disconnect()
            _workers.discard(self)
        return True

    def give_up(self, cause: BaseException, name: str) -> BaseException:
        fate = None
        if isinstance(cause, Overdue):
            fate = f"was stopped, since {name} did not finish in time"
        elif isinstance(cause, Damaged):
            fate = f"was stopped, since it sent a damaged message ({cause})"
        elif not isinstance(cause, Hangup):
            fate = f"was stopped by {type(cause).__name__}" + (f" during {name}" if name else "")
        is_first = self._end(fate)
        self.is_reported |= bool(name)
        if is_first and isinstance(cause, Overdue):
            limit = f"the timeout of {self.timeout} seconds" if self.timeout else "its time"
            return TimeoutError(f"{name} ran past {limit}, so {self._subject} was stopped")
        return PluginCrashedError(f"{name}: {self.ending}")

    def perform(self, kind: int, target: int, value: Any) -> Any:
        if kind != _peer.LOOK_UP or not isinstance(value, str):
            raise Damaged(f"it has the unknown kind {kind}")
        client = self._client()
        return None if client is None else client.look_up(value)

    def call_lent(self, function: RemoteFunction, args: Any, keywords: Any) -> Any:
        request = function, args, tuple(keywords.items())
        return self.call(function._label, _peer.CALL_LENT, 0, request, self.timeout)

    def send_releases(self) -> None:
        """At once, so that a destructor runs when it would in this process."""
        turn = self.turn()
        if (turn is not None and turn.is_replying) or sys.is_finalizing():
            return
        was_reported = self.is_reported
        try:
            self.call("a destructor", _peer.NOTHING, 0, None, self.timeout)
        except BaseException as error:
            self.is_reported = was_reported  # a finalizer cannot raise, so the next call does
            if not isinstance(error, PluginCrashedError | TimeoutError):
                raise

    def stop(self) -> None:
        """Let the plugin's tear-down run, and the worker exit."""
        try:
            if self.ending is None:
                self.call("tear-down", _peer.STOP, 0, None, self.timeout or _SECONDS_TO_TEAR_DOWN)
        except (PluginCrashedError, TimeoutError):
            pass  # it has ended, which is what was asked for
        finally:
            self._end("was stopped, since its plugin was unloaded", waits=True)

    def disown(self) -> None:
        self.ending = f"{self._subject} belongs to the process that this one was forked from"
        self.is_reported = True
        self._ending_lock = threading.RLock()
        self._process.returncode = 0  # so that nothing here signals it or waits for it
        self._lifeline.close()
        super().disown()


def stop_workers() -> None:
    """Let each worker exit in good order, which flushes its files. No tear-down runs."""
    for worker in _workers.copy():
        worker._end("was stopped, since the host is exiting", waits=True)


def _after_fork_in_child() -> None:
    global _starting
    _starting = threading.RLock()
    while _workers:
        _workers.pop().disown()


os.register_at_fork(
    before=lambda: _starting.acquire(),
    after_in_parent=lambda: _starting.release(),
    after_in_child=_after_fork_in_child,
)
