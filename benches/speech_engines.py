"""inferna and its peers behind one call, with the peers' transcripts kept on disk."""

import functools
import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import inferna
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from inferna.models import resolve_model

from .peer import environment
from .speech_corpus import FOLDER
from .speech_sets import Recording, Word
from .speech_worker import Worker

OURS, FASTER, CPP = "inferna", "faster-whisper", "pywhispercpp"
FULL_WINDOW, BATCHED, VAD = f"{OURS}, full window", f"{FASTER}, batched", f"{FASTER}, VAD"

_OPTIONS = {FASTER: {}, BATCHED: {"batched": True}, VAD: {"vad_filter": True}, CPP: {}}
_CONVERT = """
import sys
from ctranslate2.converters import TransformersConverter
files = ["tokenizer.json", "preprocessor_config.json"]
TransformersConverter(sys.argv[1], copy_files=files).convert(sys.argv[2], quantization="int8")
"""


@dataclass(frozen=True)
class Heard:
    text: str
    words: list[Word]


def _ctranslate2(model: str) -> Path:
    """faster-whisper's own copy of a model, or else one that CTranslate2 converts."""
    folder = FOLDER / "ctranslate2" / model.replace("/", "--")
    if folder.exists():
        return folder
    if model.startswith("openai/whisper-"):
        try:
            return Path(snapshot_download(model.replace("openai/", "Systran/faster-")))
        except (HfHubHTTPError, LocalEntryNotFoundError):
            pass
    print(f"Converting {model} into {folder}", file=sys.stderr)
    # PyTorch takes gigabytes, so this shares the copy that the embedding benchmarks have.
    python = environment("embeddings", ["sentence-transformers"])
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        install = ["install", "--quiet", "--no-deps", "--target", work, "ctranslate2"]
        subprocess.run([python, "-m", "pip", *install], check=True)
        source = Path(model).absolute() if Path(model).is_dir() else model
        subprocess.run([python, "-c", _CONVERT, source, "converted"], cwd=work, check=True)
        Path(work, "converted").rename(folder)
    return folder


class Engines(ExitStack):
    """Each is greedy, has the same threads, and loads when it is first asked."""

    def __init__(self, model: str, threads: int, without: list[str]) -> None:
        super().__init__()
        self.model, self.threads, self._without = model, threads, without
        self._peer: Callable[[str], Worker] = functools.cache(self._start)

    @functools.cached_property
    def transcriber(self) -> inferna.Transcriber:
        return self.enter_context(inferna.Transcriber(self.model, n_threads=self.threads))

    def _start(self, peer: str) -> Worker:
        model = resolve_model(f"{self.model}:F16") if peer == CPP else _ctranslate2(self.model)
        command = ["speech_peer.py", peer, str(model), str(self.threads)]
        return self.enter_context(Worker("speech", [FASTER, CPP], *command))

    def chosen(self, *names: str) -> list[str]:
        """Those of these that are to run."""
        return [name for name in names if name.split(",")[0] not in self._without]

    def run(self, name: str, recording: Recording, timed: bool = False) -> Heard:
        """Transcribes, with the times of the words if `timed`."""
        if name not in _OPTIONS:
            result = self.transcriber.transcribe(
                recording.path,
                language=recording.language,
                word_timestamps=timed,
                full_window=name == FULL_WINDOW,
            )
            found = [word for segment in result.segments for word in segment.words or []]
            return Heard(result.text, [Word(it.text, it.start, it.end) for it in found])
        options = _OPTIONS[name] | ({"word_timestamps": True} if timed else {})
        peer = self._peer(name.partition(",")[0])
        texts, words = peer.ask(path=recording.path, language=recording.language, **options)
        return Heard(" ".join(" ".join(texts).split()), [Word(*word) for word in words])

    def recall(self, name: str, recording: Recording, timed: bool = False) -> Heard:
        """As `run`, but a peer hears each sound only once."""
        if name not in _OPTIONS:
            return self.run(name, recording, timed)
        request = repr((name, _OPTIONS[name], recording.language, timed)).encode()
        key = hashlib.sha256(request + recording.path.read_bytes()).hexdigest()
        file = FOLDER / "transcripts" / self.model.replace("/", "--") / f"{key}.json"
        if not file.exists():
            heard = self.run(name, recording, timed)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.with_suffix(".part").write_text(json.dumps([heard.text, heard.words]))
            file.with_suffix(".part").replace(file)
        text, words = json.loads(file.read_text())
        return Heard(text, [Word(*word) for word in words])
