"""Tab, in the real shells."""

import os
import shutil
import sys
from pathlib import Path

import pexpect
import pytest
from inferna.cli._completion import _kind
from inferna.models import resolve_model

# How to start each without the user's settings, and what makes it complete.
SHELLS = {
    "bash": ("--norc", 'eval "$(inferna completion bash)"'),
    "zsh": ("-f", 'autoload compinit; compinit -D -u; eval "$(inferna completion zsh)"'),
    "fish": ("--no-config", "inferna completion fish | source"),
}
# What is typed, and the last word after Tab.
CASES = {
    "transc": "transcribe",
    "help sd inp": "inpaint",
    "gen --wrong --temper": "--temperature",
    "serve --idle": "--idle-timeout",
    "gen --cache-type q8": "q8_0",
    "transcribe --format v": "vtt",
    "gen hi -f my": "my notes.txt",
    "chat smollm2:13": "smollm2:135m",
    "chat -m tin": "tiny.gguf",
    "chat acme/": "acme/talker:Q8_0",
    "embed -m qwen": "qwen3-embedding:0.6b",
    "rag --rerank bge": "bge-reranker:v2-m3",
    "transcribe -m whisper:ti": "whisper:tiny",
    "transcribe -m acme/": "acme/",
    "rm a": "acme/talker:Q8_0",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SHELLS)
def test_tab_completes(name, tmp_path, empty_cache, tiny_file):
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    repository = empty_cache / "hub" / "models--acme--talker"
    for folder in ("refs", f"snapshots/{'a' * 40}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs" / "main").write_text("a" * 40)
    shutil.copy(tiny_file, repository / "snapshots" / ("a" * 40) / "talker-Q8_0.gguf")
    for file in ("my notes.txt", "tiny.gguf", "tiny.txt"):
        (tmp_path / file).touch()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "HOME": str(tmp_path), "TERM": "dumb"}
    flag, setup = SHELLS[name]
    found = {}
    with pexpect.spawn(name, [flag], env=env, cwd=tmp_path, encoding="utf-8", timeout=60) as shell:
        shell.sendline(f"{setup}; printf '<%s>' ready")
        shell.expect("<ready>")
        for typed in CASES:
            # Ctrl-A goes to the start, so that the line prints its words.
            shell.sendline(f"inferna {typed}\t\x01printf '<%s>' \x05 end")
            shell.expect("<([^<>]*)><end>")
            found[typed] = shell.match[1]
    assert found == CASES


@pytest.mark.download
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("smollm2:135m", "text"),
        ("all-minilm", "embedding"),
        ("ms-marco-minilm", "reranking"),
        ("whisper:tiny", "transcription"),
    ],
)
def test_the_kind_of_a_downloaded_model(name, kind):
    assert _kind({"name": "model", "path": resolve_model(name)}) == kind
