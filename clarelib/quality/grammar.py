"""Grammar errors, counted by LanguageTool on a local server that starts once and always stops."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch

from clarelib.errors import ClareError, one_line

if TYPE_CHECKING:
    from language_tool_python import LanguageTool

VERSION = "6.8"
SMALL_HEAP = "-XX:+UseSerialGC -Xms64m"  # it grows only when it must, which saves 0.5 GB
START_SECONDS = 300  # on a busy machine
# Where `make languagetool` puts the server, for a machine that cannot reach its download.
OWN_FOLDER = Path(sys.prefix) / "languagetool"


class Grammar(ExitStack):
    """Use it in a `with` block. If the server cannot start, `failure` says why."""

    def __init__(self) -> None:
        super().__init__()
        self.failure: str | None = None
        self._tool: LanguageTool | None = None

    def _start(self) -> "LanguageTool":
        from language_tool_python import LanguageTool

        class Patient(LanguageTool):
            """After 15 s the library starts another server, and leaves the first one running."""

            def _wait_for_server_ready(self, timeout: int = START_SECONDS) -> None:
                try:
                    super()._wait_for_server_ready(timeout)
                except BaseException as error:
                    if not self._server_is_alive():
                        raise  # its port was taken, and the library tries another
                    self._terminate_server()
                    if isinstance(error, KeyboardInterrupt):
                        raise
                    raise ClareError(f"LanguageTool did not start within {timeout} s") from error

        if not shutil.which("java"):
            raise ClareError("Java is not installed; LanguageTool needs version 17 or later")
        if (OWN_FOLDER / f"LanguageTool-{VERSION}").is_dir():
            os.environ.setdefault("LTP_PATH", str(OWN_FOLDER))
        with patch.dict(os.environ, {"JAVA_TOOL_OPTIONS": SMALL_HEAP} | dict(os.environ)):
            return self.enter_context(Patient("en-US", language_tool_download_version=VERSION))

    def errors(self, texts: Sequence[str]) -> list[int] | None:
        """How many each text has, or None if they cannot be counted."""
        if self.failure:
            return None
        try:
            self._tool = self._tool or self._start()
            return [len(self._tool.check(text)) for text in texts]
        except Exception as error:
            self.failure = str(error) if isinstance(error, ClareError) else one_line(error)
            self.close()
            return None
