"""Piper's other phonemizers, on the English voice's network with edited settings."""

import io
import json
import sys
import tarfile

import inferna
import pytest
from inferna import _piper
from support import output, python
from support.hub import serving

pytestmark = pytest.mark.download

REPOSITORY, ARCHIVE = _piper._G2PW
# Empty modules take the place of Chinese's packages, which nothing uses before the download.
LOAD_CHINESE = """
    import importlib.util, sys, inferna
    for name in ["g2pw", "sentence_stream", "transformers", "unicode_rbnf"]:
        spec = importlib.util.spec_from_loader(name, None)
        sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        inferna.Voice(sys.argv[1])
    except inferna.DownloadError as error:
        print(error)
"""
UNPACK = "from inferna import _piper; print(_piper._g2pw_folder())"


@pytest.fixture(scope="module")
def english():
    return _piper._files(inferna.tts.DEFAULT_VOICE)


@pytest.fixture
def edited(english, tmp_path):
    def write(**settings):
        (tmp_path / "voice.onnx").symlink_to(english[0])
        settings = json.loads(english[1].read_text(encoding="utf-8")) | settings
        (tmp_path / "voice.onnx.json").write_text(json.dumps(settings))
        return tmp_path / "voice.onnx"

    return write


@pytest.fixture
def here(tmp_path):
    """A working folder that must stay empty."""
    (tmp_path / "here").mkdir()
    yield tmp_path / "here"
    assert not list((tmp_path / "here").iterdir())


@pytest.fixture
def data_sets(hub, monkeypatch):
    """The stand-in for the hub, at the addresses of data sets."""

    hub.add("google-bert/bert-base-chinese", {"vocab.txt": b"[PAD]"})

    class Handler(hub.handler()):
        def do_GET(self):
            self.path = self.path.removeprefix("/datasets").replace("/bert-", "/google-bert/bert-")
            super().do_GET()

        do_HEAD = do_GET

    with serving(Handler) as port:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        yield hub


def packed(files):
    with io.BytesIO() as data:
        with tarfile.open(fileobj=data, mode="w:gz") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return data.getvalue()


@pytest.mark.parametrize(
    ("kind", "package", "extra"),
    [("pinyin", "g2pw", "zh"), ("japanese", "pyopenjtalk", "ja"), ("thai", "tltk", "th")],
)
def test_loading_names_the_extra_that_is_missing(edited, monkeypatch, kind, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(inferna.MissingExtraError, match=rf'pip install "\.\[tts-{extra}\]"'):
        inferna.Voice(edited(phoneme_type=kind))


@pytest.mark.full
@pytest.mark.parametrize(
    ("settings", "text"),
    [({"phoneme_type": "hebrew"}, "שלום עולם"), ({"espeak": {"voice": "ar"}}, "مرحبا بالعالم")],
    ids=["hebrew", "arabic"],
)
def test_the_diacritizers_need_no_extra(edited, settings, text):
    assert inferna.speak(text, edited(**settings)).duration > 0.4


def test_a_language_that_espeak_lacks_is_refused_at_loading(edited):
    with pytest.raises(inferna.InvalidModelError, match="phonemizer"):
        inferna.Voice(edited(espeak={"voice": "nowhere"}))


def test_offline_a_chinese_voice_fetches_nothing(edited, data_sets, here, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    said = output(python(LOAD_CHINESE, edited(phoneme_type="pinyin"), cwd=here))
    assert "g2pW" in said and "HF_HUB_OFFLINE" in said and not data_sets.requests


def test_g2pw_is_unpacked_into_the_cache_once(data_sets, empty_cache, here):
    data_sets.add(REPOSITORY, {ARCHIVE: packed({"./g2pw.onnx": b"net", "../../config.py": b"1"})})
    folder = output(python(UNPACK, cwd=here))
    files = {path.name: path for path in empty_cache.glob("hub/*/inferna/*/g2pW/*")}
    assert sorted(files) == ["config.py", "g2pw.onnx"]
    assert list(empty_cache.glob("hub/models--bert-base-chinese/snapshots/*/vocab.txt"))
    assert str(files["g2pw.onnx"].parents[1]) == folder
    data_sets.requests.clear()
    assert output(python(UNPACK, cwd=here)) == folder and not data_sets.requests


@pytest.mark.full
@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (None, "cannot fetch rhasspy"),
        (packed({"g2pw.onnx": bytes(range(256)) * 99})[:-99], "damaged"),
    ],
    ids=["missing", "cut short"],
)
def test_a_failed_download_leaves_no_model(data_sets, empty_cache, here, archive, cause):
    if archive:
        data_sets.add(REPOSITORY, {ARCHIVE: archive})
    last = python(UNPACK, cwd=here).stderr.partition("inferna.errors.DownloadError")[2]
    assert cause in last and not list(empty_cache.rglob("g2pw.onnx"))
