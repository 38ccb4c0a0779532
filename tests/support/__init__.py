"""What several test modules share."""

import random
import signal
import string
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# With "Be brief", no token of the answer is near a tie.
QUESTION = "What is the capital of France? Be brief."
ANSWER = "The capital of France is Paris."
# Without flash attention and an F16 KV cache, output does not depend on how tokens were batched.
EXACT = {"cache_type": "f32", "flash_attn": False, "temperature": 0, "logprobs": True}
# For a child that gets Ctrl-C. A job in a shell's background starts with the signal ignored.
INTERRUPTIBLE = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}


def user(text):
    return {"role": "user", "content": text}


def letters(count, seed=0):
    """Random text, of which the tiny models make about one token a letter."""
    return "".join(random.Random(seed).choices(string.ascii_lowercase, k=count))


def python(code, *args, prefix=(), **settings):
    """Runs code in a new interpreter."""
    command = [*prefix, sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **settings)


def output(result):
    """The output of a process that must have ended well."""
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def cli_command(*args):
    return [str(Path(sys.executable).with_name("inferna")), *map(str, args)]


def cli(*args, stdin=""):
    return subprocess.run(
        cli_command(*args), input=stdin, capture_output=True, text=True, timeout=300
    )


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


def partial_sizes(cache):
    """Of the files that are being written. A small one may be renamed as soon as it is listed."""
    for file in cache.rglob("*.incomplete"):
        with suppress(FileNotFoundError):
            yield file.stat().st_size


def wait_until_idle(llm):
    wait_until(lambda: (status := llm.status()).running + status.waiting == 0)
