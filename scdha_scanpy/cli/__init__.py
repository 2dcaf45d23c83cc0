"""`scdha`: files in, files out, through `tl` and `pl`. Nothing heavy loads before it must."""

import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from .options import parse

_ENDING_SIGNALS = ("SIGTERM", "SIGHUP")  # from `kill` or a job scheduler, and a closed terminal


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    try:
        with _signals_interrupt(), warnings.catch_warnings(action="ignore"):
            from .run import run

            run(options)
    except KeyboardInterrupt as stop:
        print("scdha: interrupted; nothing was written.", file=sys.stderr)
        return 128 + (stop.args[0] if stop.args else signal.SIGINT)
    except Exception as error:
        text = error.args[0] if isinstance(error, KeyError) else str(error) or type(error).__name__
        print("scdha: error:", *_as_options(str(text)).split(), file=sys.stderr)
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


def _as_options(message: str) -> str:
    """A function's remedy, in the words of the command."""
    start = "--reference-" if re.search(r"\breference\.(X|raw|layers)", message) else "--"
    message = re.sub(r"\btransform='(\w+)'", rf"`{start}transform \1`", message)
    return message.replace("`layer`", f"`{start}layer`").replace("`batch_key`", "`--batch-key`")
