"""Real voices with their transcripts, and sounds that are not speech, from Debian's packages.

It needs apt and ffmpeg, but not root. The recordings stay in the benchmarks' cache.

  asterisk-core-sounds-*  Telephone prompts, in wideband. Allison Smith (English, Spanish) and June
                          Wallack (French), CC BY-SA 3.0; Carlo Flora (Italian) and Maxim (Russian),
                          CC BY 3.0
  pocketsphinx-testdata   A LibriVox reading and the names of cards. Carnegie Mellon University, BSD
  asterisk-moh-opsound    Music by Macroform, Manolo Camp and Reno Project, CC BY-SA 3.0
  scratch                 Laughter, animals, noises and music. MIT, CC BY-SA 3.0
  libreoffice-common      Applause and noises. LibreOffice's contributors, MPL 2.0
"""

import gzip
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .peer_source import CACHE

RATE = 16_000
LANGUAGES = ["en", "es", "fr", "it", "ru"]
FOLDER = CACHE / "speech-data"
TEST_DATA = Path(__file__).parents[1] / "tests" / "data"

_G722_BYTES_PER_SECOND = 8000
# Notes in brackets, symbols and initials are not what is said, and some Italian accents are a "?".
_NOT_VERBATIM = re.compile(r"[][()<>*#/@=+_]|\?\s*[a-z]|\w\.\w|\d\d|\b[A-Z]{2}|\b[A-Z] [A-Z]\b")

Samples = NDArray[np.float32]


@dataclass(frozen=True)
class Utterance:
    name: str
    path: Path
    text: str


def decode(path: Path) -> Samples:
    """One channel at `RATE`. inferna's own decoders are kept out of the reference data."""
    command = ["ffmpeg", "-nostdin", "-v", "error", *(["-f", "g722"] * (path.suffix == ".g722"))]
    command += ["-i", str(path), "-ac", "1", "-ar", str(RATE), "-f", "f32le", "-"]
    return np.frombuffer(subprocess.check_output(command), np.float32)


def _usr(package: str) -> Path:
    """The package's /usr, which is fetched the first time."""
    root = FOLDER / "debian" / package
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as work:
            subprocess.run(["apt-get", "-qq", "download", package], cwd=work, check=True)
            subprocess.run(["dpkg-deb", "-x", *Path(work).glob("*.deb"), f"{work}/x"], check=True)
            Path(work, "x").rename(root)
    return root / "usr"


def prompts(language: str) -> list[Utterance]:
    """Those of up to 25 seconds whose text is written as it is said."""
    package = f"asterisk-core-sounds-{language}"
    script = _usr(package) / f"share/doc/{package}/core-sounds-{language}.txt.gz"
    [voice] = (_usr(f"{package}-g722") / "share/asterisk/sounds").iterdir()
    found = {}
    for line in gzip.decompress(script.read_bytes()).decode("utf-8-sig").splitlines():
        name, _, text = line.partition(":")
        path, text = voice / f"{name}.g722", " ".join(text.replace("...", " ").split())
        if not re.fullmatch(r"[\w/-]+", name) or not path.exists() or _NOT_VERBATIM.search(text):
            continue
        seconds = path.stat().st_size / _G722_BYTES_PER_SECOND
        # A text that is far too short or long for its sound is of some other take.
        if text and seconds <= 25 and 8 * (seconds - 1) < len(text) < 22 * seconds:
            found[text.lower()] = Utterance(name, path, text)
    return list(found.values())


def readings() -> list[Utterance]:
    """English in other voices than the prompts'."""
    data = _usr("pocketsphinx-testdata") / "share/pocketsphinx/test/data"
    found = [
        Utterance(name, script.with_name(f"{name}.wav"), text)
        for script in (data / "librivox/transcription", data / "cards/cards.transcription")
        for text, name in re.findall(r"<s> (.*?) +</s> \((.*)\)", script.read_text())
    ]
    return [*found, kennedy()]


def kennedy() -> Utterance:
    text = "And so my fellow Americans, ask not what your country can do for you, "
    return Utterance("jfk", TEST_DATA / "jfk.mp3", text + "ask what you can do for your country.")


def music() -> list[Path]:
    return sorted((_usr("asterisk-moh-opsound-g722") / "share/asterisk/moh").glob("*.g722"))


def sounds() -> dict[str, list[Path]]:
    """Short sounds without words, by kind."""
    scratch = _usr("scratch") / "share/scratch/Media/Sounds"
    gallery = _usr("libreoffice-common") / "lib/libreoffice/share/gallery/sounds"
    return {
        "laughter": sorted(scratch.glob("Human/Laugh*")),
        "applause": [gallery / "applause.wav", scratch / "Percussion/HandClap.wav"],
        "people": [
            path
            for name in ("BabyCry", "Cough", "Scream", "Sneeze")
            for path in sorted(scratch.glob(f"Human/{name}*"))
        ],
        "animals": sorted(scratch.glob("Animal/*"))[::2],
        "noises": [*sorted(scratch.glob("Effects/*"))[::2], gallery / "train.wav"],
        "loops": sorted(scratch.glob("Music Loops/*"))[::4],
    }
