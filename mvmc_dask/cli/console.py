"""Messages on standard error: live stages on a terminal, plain or JSON lines elsewhere."""

import json
import logging
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from mvmc_dask.jobs.secrets import without_secrets
from mvmc_dask.progress import log

_JSON_FIELDS = ("stage", "event", "seconds", "exit_code")


class PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return level + without_secrets(super().format(record))


class TimedFormatter(PlainFormatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {super().format(record)}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": without_secrets(super().format(record)),
        }
        return json.dumps(line | {k: v for k, v in vars(record).items() if k in _JSON_FIELDS})


class TerminalHandler(logging.Handler):
    """Keeps the running stage and its seconds on the last line; everything else scrolls above."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(PlainFormatter())
        self._running: list[tuple[str, float]] = []
        self._ended = threading.Event()
        threading.Thread(target=self._tick, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        event, name = getattr(record, "event", None), getattr(record, "stage", "")
        if event == "start":
            self._running.append((name, time.monotonic()))
            self._draw()
            return
        if event in ("end", "exit"):
            self._running = [run for run in self._running if event == "end" and run[0] != name]
        self._draw(above=self.format(record) + "\n")

    def close(self) -> None:
        self._ended.set()
        super().close()

    def _tick(self) -> None:
        while not self._ended.wait(1):
            self.acquire()
            if self._running:
                self._draw()
            self.release()

    def _draw(self, above: str = "") -> None:
        status = " > ".join(f"{name} {time.monotonic() - at:.0f} s" for name, at in self._running)
        width = shutil.get_terminal_size().columns - 1
        sys.stderr.write(f"\r\x1b[K{above}{status[:width]}")
        sys.stderr.flush()


def _concerns_the_user(record: logging.LogRecord) -> bool:
    """Dask logs each connection, and warns of a worker that is merely slow to close."""
    if record.name.startswith(log.name):
        return True
    slow_close = str(record.msg).startswith("Worker process still alive")
    return record.levelno >= logging.WARNING and not slow_close


@contextmanager
def logging_to_stderr(*, as_json: bool, quiet: bool, debug: bool) -> Iterator[None]:
    """Show our log, and the warnings of Python and of other libraries, in one format."""
    handler: logging.Handler
    if sys.stderr.isatty() and not as_json:
        handler = TerminalHandler()
    else:
        handler = logging.StreamHandler(sys.stderr)
        handler.setFormatter(JsonFormatter() if as_json else TimedFormatter())
    if not debug:
        handler.addFilter(_concerns_the_user)
    root, level = logging.getLogger(), log.level
    root.addHandler(handler)
    log.setLevel(logging.DEBUG if debug else logging.WARNING if quiet else logging.INFO)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        log.setLevel(level)
        root.removeHandler(handler)
        handler.close()
