"""The program's entry point, which sees to it that no failure exits 0 or 1.

A release job reads 0 as yes and 1 as no, and Python exits 1 on any exception that is not caught.
This file imports the rest of heldout only inside its handler, since an import can fail too.
"""

import gc
import os
import sys
import threading
from contextlib import suppress

_EXIT_FAILED, _EXIT_INTERRUPTED = 4, 130
_INTERNAL_ERROR_ADVICE = (
    "This is a fault in heldout or in its installation, and not an answer. `heldout log` shows "
    "whether a write was recorded. Set HELDOUT_TRACEBACK=1 for the details."
)


def main() -> None:
    # Looking for cycles among what is imported, on the way in and out, is a tenth of a start.
    gc.disable()
    failures: list[BaseException] = []

    def note_failure(thread: threading.ExceptHookArgs) -> None:
        # SystemExit is an ordinary way for a thread to end.
        if thread.exc_value and not isinstance(thread.exc_value, SystemExit):
            failures.append(thread.exc_value)

    threading.excepthook = note_failure
    code = None
    try:
        import heldout.cli.main

        code = heldout.cli.main.main()
    except KeyboardInterrupt:
        code = _EXIT_INTERRUPTED
    except BaseException as error:
        failures.insert(0, error)
    if failures:
        with suppress(BaseException):
            # A command that came to its end has printed its one JSON value.
            _report_crash(failures[0], as_json=code is None and "--json" in sys.argv)
    is_flushed = _flush_stdout_and_stderr()
    gc.freeze()
    sys.exit(code if code == _EXIT_INTERRUPTED or (is_flushed and not failures) else _EXIT_FAILED)


def _report_crash(error: BaseException, as_json: bool) -> None:
    """Print an error's type and source line, but not its text, which could quote a secret."""
    import json
    import traceback

    from heldout.escaping import escape_control_characters

    place = traceback.extract_tb(error.__traceback__)[-1]
    reason = "internal_error"
    message = f"heldout failed with {type(error).__name__} in {place.filename}:{place.lineno}."
    if isinstance(error, MemoryError):
        reason, message = "out_of_memory", "There is not enough memory."
    elif isinstance(error, ImportError):
        message = f"heldout cannot load a module that it needs: {error}."
    if sys.stderr:
        with suppress(OSError):
            if os.environ.get("HELDOUT_TRACEBACK"):
                traceback.print_exception(error)
            print(f"{escape_control_characters(message)} [{reason}]\n{_INTERNAL_ERROR_ADVICE}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": {"reason": reason, "message": message, "advice": _INTERNAL_ERROR_ADVICE}}))


def _flush_stdout_and_stderr() -> bool:
    """Flush stdout and stderr, and return whether both succeeded."""
    is_flushed = True
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except BaseException:
            is_flushed = False
            # Otherwise Python would try again as it exits, print a complaint, and exit 120.
            with suppress(BaseException):
                stream.close()
    return is_flushed


if __name__ == "__main__":
    main()
