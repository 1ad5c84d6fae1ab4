"""What must happen when the process forks or exits. Importing this arranges it, once."""

import atexit
import importlib
import os
import threading

from pyruntime._binding import native


def _finish_importing() -> None:
    """A child would wait for ever for an import that another thread had begun before the fork."""
    for name in ("_signatures", "_pickling", "_recover", "_build"):
        importlib.import_module(f"pyruntime.{name}")


def _in_child() -> None:
    native.adopt_main_thread(threading.get_ident())
    native.resume_visitors()


native.adopt_main_thread(threading.main_thread().ident)
os.register_at_fork(
    before=native.pause_visitors, after_in_parent=native.resume_visitors, after_in_child=_in_child
)
os.register_at_fork(before=_finish_importing)  # the later one runs first
atexit.register(native.close)
