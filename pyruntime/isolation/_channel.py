"""Messages over one of a pair of sockets. The two ends take turns to send."""

from __future__ import annotations

import array
import os
import select
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

LARGEST_MESSAGE = 1 << 31  # bytes, not counting the elements of tensors

# A mark, the kind, the flags, the target and the size of what follows.
_HEADER = struct.Struct("=4sBBQI")
_MARK = b"anyr"
_FIRST_READ = 4096
_LATER_READ = 1 << 20
_ROOM_FOR_DESCRIPTOR = socket.CMSG_SPACE(4)
_SENDING = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
_RECEIVING = int(socket.MSG_CMSG_CLOEXEC)
_TRUNCATED = int(socket.MSG_CTRUNC)
# The other process may end while a child of its own keeps its sockets open.
_SECONDS_BETWEEN_CHECKS = 0.2


class Broken(Exception):
    """The two processes cannot go on talking."""


class Hangup(Broken):
    """The other process has ended, or has closed its socket."""


class Overdue(Broken):
    """The deadline has passed."""


class Damaged(Broken):
    """A message is malformed."""


class Message(NamedTuple):
    kind: int
    flags: int
    target: int
    body: memoryview
    descriptor: int | None  # the receiver must close it


def send_with(end: socket.socket, data: bytes | memoryview, descriptor: int, flags: int = 0) -> int:
    rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [descriptor])
    return end.sendmsg([data], [rights], flags | socket.MSG_NOSIGNAL)


def receive_with(end: socket.socket, size: int) -> tuple[bytes, int | None]:
    """Up to `size` bytes, and the descriptor that came with them."""
    try:
        data, controls, flags, _ = end.recvmsg(size, _ROOM_FOR_DESCRIPTOR, _RECEIVING)
    except OSError:
        raise Hangup from None
    if not data:
        raise Hangup
    if not controls:
        if flags & _TRUNCATED:  # or the previous segment would stand in for the new one
            raise Damaged("its descriptor was lost, as when too many files are open")
        return data, None
    descriptors = [number for _, _, rights in controls for number in array.array("i", rights)]
    for extra in descriptors[1:]:
        os.close(extra)
    return data, descriptors[0] if descriptors else None


def hang_up(end: socket.socket) -> None:
    """Wake every thread that waits on the socket, in both processes."""
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Channel:
    """One thread uses it at a time. A deadline is a time of `time.monotonic`, or None."""

    def __init__(self, end: socket.socket, is_alive: Callable[[], bool]) -> None:
        end.setblocking(True)  # whatever the process's default timeout is
        self.socket, self._is_alive = end, is_alive
        self._readable, self._writable = select.poll(), select.poll()
        self._readable.register(end, select.POLLIN)
        self._writable.register(end, select.POLLOUT)

    def _wait(self, poller: select.poll, deadline: float | None) -> None:
        while True:
            seconds = _SECONDS_BETWEEN_CHECKS
            if deadline is not None:
                seconds = max(0, min(seconds, deadline - time.monotonic()))
            if poller.poll(seconds * 1000):
                return
            if not self._is_alive():
                raise Hangup
            if not seconds:
                raise Overdue

    def wait_idly(self) -> None:
        """Sleep until there is something to read, or the socket has been hung up."""
        self._readable.poll()

    def send(
        self,
        kind: int,
        flags: int,
        target: int,
        body: bytes | bytearray,
        descriptor: int | None,
        deadline: float | None,
    ) -> None:
        data: bytes | memoryview = _HEADER.pack(_MARK, kind, flags, target, len(body)) + body
        while True:
            try:
                if descriptor is None:
                    sent = self.socket.send(data, _SENDING)
                else:
                    sent = send_with(self.socket, data, descriptor, _SENDING)
            except BlockingIOError:
                self._wait(self._writable, deadline)
                continue
            except OSError as error:
                if error.errno is None:  # a signal's handler has raised it
                    raise
                raise Hangup from None
            if sent == len(data):
                return
            data, descriptor = memoryview(data)[sent:], None

    def _read_on(self, start: bytes | bytearray, size: int, deadline: float | None) -> bytearray:
        """Memory grows only as bytes arrive, so a damaged size costs none."""
        data = bytearray(start)
        while len(data) < size:
            self._wait(self._readable, deadline)
            more, stray = receive_with(self.socket, min(size - len(data), _LATER_READ))
            if stray is not None:
                os.close(stray)
            data += more
        return data

    def receive(self, deadline: float | None) -> Message:
        self._wait(self._readable, deadline)
        data: bytes | bytearray
        data, descriptor = receive_with(self.socket, _FIRST_READ)
        try:
            if data[: len(_MARK)] != _MARK[: len(data)]:
                raise Damaged(f"expected a header, got {bytes(data[:16])!r}")
            if len(data) < _HEADER.size:
                data = self._read_on(data, _HEADER.size, deadline)
            _, kind, flags, target, size = _HEADER.unpack_from(data)
            end = _HEADER.size + size
            if size > LARGEST_MESSAGE or len(data) > end:
                raise Damaged(f"its header gives the wrong size, {size}")
            if len(data) < end:
                data = self._read_on(data, end, deadline)
        except BaseException:
            if descriptor is not None:
                os.close(descriptor)
            raise
        return Message(kind, flags, target, memoryview(data)[_HEADER.size :], descriptor)
