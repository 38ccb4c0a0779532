"""Runs a script in an environment of its own, and exchanges lines of JSON with it."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

from .peer import environment


class Worker:
    """It starts at the first request, so that a run from the cache needs no peer."""

    def __init__(self, name: str, packages: list[str], script: str, *arguments: str) -> None:
        self._name, self._packages = name, packages
        self._command = ["-P", str(Path(__file__).with_name(script)), *arguments]
        self._process: subprocess.Popen[str] | None = None
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (see `__exit__`)

    def ask(self, **request: object) -> Any:
        if self._process is None:
            command = [str(environment(self._name, self._packages)), *self._command]
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=self._log, text=True
            )
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            self._log.seek(0)
            raise RuntimeError(f"{' '.join(self._command[1:])} failed:\n{self._log.read()[-2000:]}")
        return json.loads(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._log.close()


def tools() -> Worker:
    """The aligner, the synthesizer and the normaliser of speech_tools.py."""
    packages = ["pocketsphinx", "piper-tts[alignment]", "whisper-normalizer", "num2words"]
    return Worker("speech-tools", packages, "speech_tools.py")
