"""`scdha`: files in, files out, through `tl` and `pl`. Nothing heavy loads before it must."""

import atexit
import gc
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from .options import as_options, parse

_ENDING_SIGNALS = ("SIGTERM", "SIGHUP")  # from `kill` or a job scheduler, and a closed terminal
_OBJECTS_PER_COLLECTION = 200_000


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    if arguments is None:  # the process is ours
        # Imports make a million lasting objects, which the collector would search again and again.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    try:
        with _signals_interrupt(), warnings.catch_warnings(action="ignore"):
            from .run import run

            run(options)
    except KeyboardInterrupt as stop:
        print("scdha: interrupted; nothing was written.", file=sys.stderr)
        return 128 + (stop.args[0] if stop.args else signal.SIGINT)
    except Exception as error:
        text = error.args[0] if isinstance(error, KeyError) else str(error) or type(error).__name__
        print("scdha: error:", *as_options(str(text)).split(), file=sys.stderr)
        return 1
    return 0


@contextmanager
def _signals_interrupt() -> Iterator[None]:
    """Unwind on a request to end, as on Ctrl-C, so that drafts are removed."""

    def interrupt(number: int, frame: object) -> None:
        raise KeyboardInterrupt(number)

    allowed = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name)]
    # One that is ignored, as under nohup, stays so.
    ours = [number for number in numbers if allowed and signal.getsignal(number) == signal.SIG_DFL]
    for number in ours:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)
