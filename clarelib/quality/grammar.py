"""Grammar errors, counted by LanguageTool on a local server that is started once and always stopped."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from clarelib.errors import ClareError, one_line

if TYPE_CHECKING:
    from language_tool_python import LanguageTool

START_SECONDS = 120


def jar_folder() -> Path:
    """Where `make languagetool` puts the server."""
    return Path(os.environ.get("CLARE_LANGUAGETOOL") or Path(sys.prefix) / "languagetool")


@contextmanager
def _server(jars: Path) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["java", "-Xmx1500m", "-cp", str(jars / "*"), "org.languagetool.server.HTTPServer", "--port", str(port)]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while True:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise ClareError(f"the LanguageTool server did not start: {log.read()[-200:]}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


class Grammar(ExitStack):
    """Use it in a `with` block. The server starts at the first text; if it cannot, `failure` says why."""

    def __init__(self) -> None:
        super().__init__()
        self.failure: str | None = None
        self._tool: LanguageTool | None = None

    def _start(self) -> "LanguageTool":
        import language_tool_python

        if not shutil.which("java"):
            raise ClareError("Java is not installed; LanguageTool needs version 17 or later")
        if any(jar_folder().glob("languagetool-server*.jar")):
            address = self.enter_context(_server(jar_folder()))
            return language_tool_python.LanguageTool("en-US", remote_server=address)
        return self.enter_context(language_tool_python.LanguageTool("en-US"))

    def errors(self, texts: Sequence[str]) -> list[int] | None:
        if self.failure:
            return None
        try:
            self._tool = self._tool or self._start()
            return [len(self._tool.check(text)) for text in texts]
        except Exception as error:
            self.failure = str(error) if isinstance(error, ClareError) else one_line(error)
            self.close()
            return None
