"""The worker's main program. It loads one plugin, with its requirements, and serves the host."""

from __future__ import annotations

import gc
import os
import socket
import sys
import threading
from typing import Any

from pyruntime._binding import bridge, lib, native, new_object, pointer_to
from pyruntime._binding.descriptions import describe
from pyruntime._declared.pickling import restore_object
from pyruntime._function import Function
from pyruntime._module import Module, load_bytes, module_pointer, unload
from pyruntime.isolation import _peer
from pyruntime.isolation._channel import Damaged
from pyruntime.isolation._codec import describe_function
from pyruntime.isolation._errors import ORIGIN
from pyruntime.isolation._functions import class_types_of, describe_signature
from pyruntime.isolation._references import RemoteFunction


class _Host(_peer.Peer):
    """The host, as the worker sees it."""

    in_host = False

    def __init__(self, control: socket.socket) -> None:
        super().__init__(control)
        self._modules: list[Module] = []
        self._exports: list[Function] = []
        self._named: dict[str, Function] = {}

    def is_alive(self) -> bool:
        return True  # the system kills a worker whose host has ended

    def send_releases(self) -> None:
        """They go with the next message."""

    def give_up(self, cause: BaseException, name: str) -> BaseException:
        if isinstance(cause, Damaged):  # the host will see no more than an exit
            print(f"anyrt: a worker cannot read its host's message: {cause}", file=sys.stderr)
        self.ending = "the host has hung up"
        self.disconnect()
        return RuntimeError(f"{name}: {self.ending}")

    def before_reporting(self, error: BaseException) -> None:
        if isinstance(error, SystemExit) and ORIGIN not in vars(error):
            os._exit(error.code & 0xFF if isinstance(error.code, int) else error.code is not None)

    def call_lent(self, function: RemoteFunction, args: Any, keywords: Any) -> Any:
        request = function, args, tuple(keywords.items())
        return self.call(function._label, _peer.CALL_LENT, 0, request, None)

    def look_up(self, name: str) -> Any:
        return self.call(name, _peer.LOOK_UP, 0, name, None)

    def perform(self, kind: int, target: int, value: Any) -> Any:
        if kind == _peer.CALL_EXPORT:
            return self._exports[target]._call_in_order(*value)
        if kind == _peer.CALL_NAMED:
            name, args, keywords = value
            return _peer.call_natively(self._named[name], args, keywords)
        if kind == _peer.RESTORE:
            name, state = value
            return restore_object(self._modules[-1]._find(name), state)
        return self._start(value) if kind == _peer.START else self._stop()

    def _start(self, files: Any) -> list[Any]:
        """Load the files, and describe the functions that the last registers only as it runs."""
        for path, origin, content in files:
            self._modules.append(load_bytes(path, content, origin))
        plugin = self._modules[-1]
        pointer = module_pointer(plugin)
        exports = (
            () if plugin._description.is_python else describe(bridge.describe_exports, pointer)
        )
        self.class_types = class_types_of(plugin)
        self._exports = [
            new_object("AnyrtFunction", bridge.isolated_export, pointer, export.index)
            for export in exports
        ]
        registered_kinds = lib.EXPORT_PLUGIN, lib.EXPORT_MEMBER
        declared = {export.spec.name for export in exports if export.kind in registered_kinds}
        names = [name for name in plugin._names.registered if name not in declared]
        self._named = {name: native.get_function(name) for name in names}
        return [
            (name, describe_function(function), describe_signature(function))
            for name, function in self._named.items()
        ]

    def _stop(self) -> None:
        """Let go of the plugins, so that their tear-down runs."""
        self._exports, self._named = [], {}
        while self._modules:
            unload(self._modules.pop())
            gc.collect()  # a class holds its plugin


def main(control: int, first: int, lifeline: int) -> None:
    """The arguments are inherited descriptors; see `_process`."""
    for descriptor in control, first, lifeline:
        os.set_inheritable(descriptor, False)
    host = _Host(socket.socket(fileno=control))
    bridge.copy_prefer_memory()
    fallback = native.callback(host.look_up)
    bridge.set_registry_fallback(pointer_to(fallback, "AnyrtFunction"))
    threading.Thread(target=host.accept_lines, daemon=True).start()
    host.serve(host.add_line(socket.socket(fileno=first)))
