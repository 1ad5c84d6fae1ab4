# A frozen application runs this before its own code; rthooks.dat says so.
#
# An isolated plugin's worker is started with `sys.executable`, which here is the application.
# Without this file, each worker would run the application again.


def _become_worker_if_asked() -> None:
    import sys

    if sys.argv[1:2] != ["-u"] or "-c" not in sys.argv:
        return
    from pyruntime.isolation._process import _PROGRAM

    if _PROGRAM not in sys.argv:
        return
    del sys.argv[1 : sys.argv.index(_PROGRAM) + 1]
    for stream in sys.stdout, sys.stderr:  # as -u would have it
        if stream is not None and hasattr(stream, "reconfigure"):
            stream.reconfigure(line_buffering=True)
    exec(_PROGRAM, {})
    sys.exit()


_become_worker_if_asked()
del _become_worker_if_asked  # it shares the globals of the application's script
