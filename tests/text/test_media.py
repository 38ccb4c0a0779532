"""Pictures and sounds in messages."""

import asyncio
import base64
import http.server
import io
import wave

import inferna
import numpy as np
import pytest
from inferna import InvalidArgumentError, _media
from inferna.models import convert_model, resolve_model
from PIL import Image, ImageDraw
from support import cli, companions, output, tiny, user
from support.hub import serving

SEEING_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "What color is the circle?"
OPTIONS = {"temperature": 0, "max_tokens": 6, "logprobs": True}


def circle(colour, size=(256, 256)):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).ellipse([side * k // 8 for k in (1, 7) for side in size], fill=colour)
    return image


def encoded(image, kind="PNG", **settings):
    file = io.BytesIO()
    image.save(file, kind, **settings)
    return file.getvalue()


def ask(image, text=QUESTION, kind="image"):
    return user([{"type": kind, kind: image}, {"type": "text", "text": text}])


def scores(reply, bound=0.02):
    return pytest.approx([token.logprob for token in reply.logprobs], abs=bound)


@pytest.mark.download
def test_smolvlm_names_the_colour_and_encodes_the_picture_once():
    with inferna.LLM(SEEING_MODEL, temperature=0, max_tokens=20) as llm:
        turns = [ask(circle("red"))]
        reply = llm.chat(turns)
        assert "red" in reply.lower() and not reply.startswith(" ")
        encodings = llm.status().media_encoded
        llm("An unrelated question comes between.")
        again = llm.chat([*turns, reply.message, user("What shape is it?")])
        assert "circle" in again.lower() and llm.status().media_encoded == encodings
        assert again.stats.cached_tokens >= reply.stats.prompt_tokens
        choices = ["Red.", "Green.", "Blue."]
        assert llm.chat([ask(circle("blue"))], choices=choices) == "Blue."
    assert not [m for m in inferna.list_cached_models() if "mmproj" in m["name"]]


@pytest.mark.full
def test_a_converted_file_finds_its_projector_on_the_command_line(tmp_path):
    resolve_model(SEEING_MODEL)
    convert_model(SEEING_MODEL, tmp_path / "eyes.gguf")
    circle("green").save(tmp_path / "circle.jpg")
    command = ["chat", "-m", tmp_path / "eyes.gguf", "-p", QUESTION, "--temp", "0", "-n", "20"]
    assert "green" in output(cli(*command, "--image", tmp_path / "circle.jpg")).lower()


def pair(folder, arch="qwen2vl", kind="qwen2vl_merger"):
    companions.projector(folder / "mmproj-F16.gguf", kind)
    return tiny.random_model(folder / "model.gguf", arch)


@pytest.fixture
def seer(tmp_path):
    with inferna.LLM(pair(tmp_path), **OPTIONS) as llm:
        yield llm


def test_every_form_of_a_picture_is_the_same_picture(seer, tmp_path):
    image = circle("red", (64, 32))
    data, path = encoded(image), tmp_path / "图.png"
    path.write_bytes(data)
    url = "data:image/png;base64," + base64.b64encode(data).decode()
    turned = image.transpose(Image.Transpose.ROTATE_90)
    (exif := Image.Exif())[0x112] = 6
    sideways = encoded(turned, exif=exif)
    sources = [path, str(path), url, io.BytesIO(data), image, image.convert("RGBA")]
    sources += [encoded(image, "WEBP", lossless=True), encoded(image, "BMP")]
    sources += [encoded(image, "TIFF"), np.asarray(image), inferna.sd.SDImage(image)]
    sources += [sideways, Image.open(io.BytesIO(sideways))]

    class Handler(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, _):
            return str(path)

        def log_message(self, *_):
            pass

    expected = scores(seer([ask(data)]))
    with serving(Handler) as port:
        urls = [url, f"http://127.0.0.1:{port}/a.png", path.as_uri()]
        messages = [*map(ask, sources), *(ask({"url": u}, kind="image_url") for u in urls)]
        replies = [*seer.batch([m] for m in messages), asyncio.run(seer.achat(messages[:1]))]
    for reply in replies:
        assert [token.logprob for token in reply.logprobs] == expected
    assert [token.logprob for token in seer([ask(circle("blue", (64, 32)))]).logprobs] != expected


# Over 1,100 tokens, ggml's flash attention rounds more than ours, since it sums in half floats.
@pytest.mark.parametrize(("kernels", "bound"), [(True, 0.02), (False, 0.1)])
@pytest.mark.parametrize(
    ("arch", "kind"), [("qwen2vl", "qwen2vl_merger"), ("gemma3", "gemma3"), ("jamba", "gemma3")]
)
def test_the_cache_changes_no_reply_about_pictures(request, tmp_path, arch, kind, kernels, bound):
    if kernels:
        request.getfixturevalue("needs_avx2")
    model, options = pair(tmp_path, arch, kind), OPTIONS | {"kernels": kernels}
    first = [ask(circle("red", (64, 48)))]
    later = [*first, {"role": "assistant", "content": "red"}, ask(circle("blue", (40, 40)), "And?")]
    prompts = [first, later, [ask(circle("red", (64, 48)), "Why?")], [user("x" * 1100)], later]
    with inferna.LLM(model, prefix_cache=False, **options) as cold:
        expected = [scores(cold(prompt), bound) for prompt in prompts]
        # The bound is tight enough to show the wrong image's cells.
        other = cold([ask(circle("blue", (64, 48)))])
        assert [token.logprob for token in other.logprobs] != expected[0]
    with inferna.LLM(model, **options) as llm:
        replies = [*map(llm, prompts), *llm.batch(prompts)]
        assert [[token.logprob for token in reply.logprobs] for reply in replies] == expected * 2
        assert replies[4].stats.cached_tokens > replies[0].stats.prompt_tokens
        llm.save_state(tmp_path / "state", later)
    with inferna.LLM(model, **options) as llm:
        llm.load_state(tmp_path / "state")
        assert [token.logprob for token in llm(later).logprobs] == expected[1]
        assert llm.status().media_encoded == 0


def test_the_size_of_a_picture_can_be_limited(tmp_path):
    def tokens(**options):
        with inferna.LLM(pair(tmp_path), **options) as llm:
            return llm([ask(circle("red", (64, 64)))], max_tokens=1).stats.prompt_tokens

    usual = tokens()
    assert (tokens(image_max_tokens=16), tokens(image_min_tokens=256)) == (usual - 48, usual + 192)


@pytest.mark.parametrize("n_batch", [None, 32, 300])
def test_a_picture_that_goes_in_one_step_is_fitted_to_the_batch(tmp_path, n_batch):
    with inferna.LLM(pair(tmp_path, "gemma3", "gemma4uv"), n_batch=n_batch, max_tokens=1) as llm:
        text = llm([user(QUESTION)]).stats.prompt_tokens
        sizes = [(1280, 1024), (4000, 8), (3, 900), (1, 1)]
        photo, *others = (llm([ask(circle("red", s))]).stats.prompt_tokens - text for s in sizes)
    marks, batch = len("<|image><image|>") + 2, n_batch or 512
    assert 0.8 * batch < photo <= batch + marks and max(others) <= batch + marks


def test_a_larger_batch_shows_more_of_a_picture(tmp_path):
    model, photo = pair(tmp_path, "gemma3", "gemma4uv"), [ask(circle("red", (1280, 1024)))]
    with inferna.LLM(model, n_batch=2048, max_tokens=1) as llm:
        assert llm(photo).stats.prompt_tokens > 1024
        llm.save_state(tmp_path / "state", photo)
    with inferna.LLM(model, image_max_tokens=1000, max_tokens=1) as llm:
        llm.load_state(tmp_path / "state")
        assert llm(photo).stats.prompt_tokens < 600 and llm.status().media_encoded == 1
    with pytest.raises(InvalidArgumentError, match=r"^image_min_tokens: .*n_batch=512"):
        inferna.LLM(model, image_min_tokens=600)


def test_a_picture_is_never_cut(tmp_path):
    with inferna.LLM(pair(tmp_path), n_ctx=256, truncate=True, max_tokens=1) as llm:
        big = ask(circle("red", (160, 160)))
        with pytest.raises(inferna.ContextOverflowError):
            llm([big])
        assert (
            llm([big, {"role": "assistant", "content": "a"}, user("b")]).stats.truncated_tokens
            > 400
        )
    with (
        inferna.LLM(pair(tmp_path, "gemma3", "gemma3"), n_batch=8) as llm,
        pytest.raises(InvalidArgumentError, match="n_batch"),
    ):
        llm([big])


def tone(hertz, rate=22050, seconds=1):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes(
            (9000 * np.sin(np.arange(rate * seconds) * hertz / rate * 6.28)).astype("<i2")
        )
    return file.getvalue()


def test_a_model_that_hears(tmp_path):
    with inferna.LLM(pair(tmp_path, "llama", "qwen2a"), **OPTIONS) as llm:
        low = llm([ask(tone(200), kind="audio")])
        wire = {"data": base64.b64encode(tone(200)).decode(), "format": "wav"}
        same = llm([ask(wire, kind="input_audio")])
        assert same.stats.cached_tokens == low.stats.prompt_tokens - 1 > 700
        assert llm([ask(tone(3000), kind="audio")]).logprobs != low.logprobs
        for kind, data in [
            ("image", circle("red")),
            ("audio", b"text"),
            ("audio", tone(1, seconds=0)),
        ]:
            with pytest.raises(InvalidArgumentError, match=kind):
                llm([ask(data, kind=kind)])


@pytest.mark.parametrize(
    ("image", "says"),
    [
        (b"", "is not a PNG"),
        (b"%PDF-1.7", "PDF cannot be read"),
        ("data:;base64,JVBERi0xLjc=", "is not a PNG.*but PDF"),
        (encoded(circle("red"))[:200], "cannot be read"),
        (encoded(Image.new("1", (9000, 9000))), "64 megapixels"),
        ("missing.png", "No such file"),
        ("data:image/png;base64,???", "base64"),
        (42, "not int"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_picture_is_named(seer, image, says):
    with pytest.raises(inferna.InfernaError, match=says):
        seer([ask(image)])


def test_a_pdf_is_seen_page_by_page(tmp_path):
    pages = [circle(colour, (64, 32)) for colour in ("red", "green", "blue")]
    pages[0].save(path := tmp_path / "a.pdf", save_all=True, append_images=pages[1:])

    def centres(**more):
        [message] = _media.inline([user([{"type": "image", "image": path, **more}])])
        files = (base64.b64decode(part["image"].partition(",")[2]) for part in message["content"])
        return [inferna.sd.SDImage(file).to_numpy()[384, 768].argmax() for file in files]

    assert centres() == [0, 1, 2] and centres(pages=[3, 1]) == [2, 0]
    with pytest.raises(InvalidArgumentError, match=r"pages: .* 1 to 3"):
        centres(pages=4)


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (900, 1)])
def test_odd_shapes(seer, size):
    assert seer([ask(circle("red", size))]).finish_reason == "length"


def test_a_projector_that_is_missing_or_wrong(llm, model_file, tiny_file, tmp_path):
    with pytest.raises(InvalidArgumentError, match="no projector"):
        llm([ask(circle("red"))])
    for projector in (tiny_file, companions.projector(tmp_path / "p.gguf", "gemma3")):
        with pytest.raises(inferna.InvalidModelError, match="as a projector"):
            inferna.LLM(model_file, mmproj=projector)


def test_a_repositorys_projector_comes_with_its_model(hub, tmp_path):
    model = pair(tmp_path).read_bytes()
    hub.add(
        "a/b",
        {"b-Q4_K_M.gguf": model, "mmproj-x-F16.gguf": (tmp_path / "mmproj-F16.gguf").read_bytes()},
    )
    with inferna.LLM("a/b") as llm:
        llm([ask(circle("red", (32, 32)))], max_tokens=1)
        assert llm.status().media_encoded == 1
