"""Dictation and reading aloud on the chat page, in a browser whose microphone is a recording."""

import itertools
import json
import random
import re
import shutil
import wave
from urllib.parse import parse_qsl, urlsplit

import inferna
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from support import sound, tiny
from support.servers import THINKER, serve

pytestmark = pytest.mark.download

KEY = "a+b&c"
LIVE = re.compile("/v1/audio/transcriptions/live")
SPEECH = "**/v1/audio/speech"
REPLY = """# The ferry

It leaves **before** the [sun](https://example.org/a) comes `up`.

```python
print("unspoken")
```

- Bring a coat
- Bring a *ticket*"""
PROSE = "The ferry\n\nIt leaves before the sun comes up.\n\nBring a coat\n\nBring a ticket"
# Notes what the page opens, plays and asks for, and changes none of it.
WATCH = """
const watched = (window.watched = { tracks: [], played: [], signals: [] });
const after = (owner, name, note) => {
    const original = owner[name];
    owner[name] = function (...args) {
        const result = original.apply(this, args);
        note.call(this, args, result);
        return result;
    };
};
if (isSecureContext) after(MediaDevices.prototype, "getUserMedia", (_, stream) =>
    stream.then((stream) => watched.tracks.push(...stream.getTracks()), () => {}));
after(AudioBufferSourceNode.prototype, "start", function ([at]) {
    watched.played.push({ at, buffer: this.buffer, context: this.context });
});
after(window, "fetch", ([path, { signal }]) => /speech/.test(path) && watched.signals.push(signal));
"""
PLAYED = "watched.played.flatMap(({ buffer }) => [...buffer.getChannelData(0)])"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    path = tmp_path_factory.mktemp("microphone") / "speech.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, sound.RATE, 0, "NONE", ""))
        file.writeframes((inferna.whisper.load_audio(sound.JFK) * 32767).astype("<i2").tobytes())
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={path}%noloop",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    any_text = tiny.random_model(folder / "any.gguf", suppress=False)
    models = [
        {"model": any_text, "name": "ferry", "choices": [REPLY]},
        {"model": tiny.scripted_model(folder / "m.gguf"), "name": "thinker", "template": THINKER},
        sound.TINY,
        inferna.tts.DEFAULT_VOICE,
    ]
    with serve(*models, serve_webui=True, temperature=0, api_key=KEY) as running:
        yield running


@pytest.fixture
def blank(browser):
    """A page that has the key and is not yet loaded. Fails if it throws."""
    with browser.new_context(permissions=["microphone"]) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.add_init_script(WATCH)
        page.add_init_script(f"localStorage['inferna.settings.1'] = '{json.dumps({'key': KEY})}'")
        expect.set_options(timeout=60_000)
        yield page
    assert faults == []


def load(page, url):
    page.goto(url)
    expect(page.get_by_label("Model")).not_to_be_empty()
    page.box, page.notice = page.get_by_label("Message", exact=True), page.locator("#notice")
    page.provisional = page.get_by_label("Provisional text")
    return page


@pytest.fixture
def page(blank, client):
    return load(blank, client.url)


@pytest.fixture
def staged(blank, client):
    """A page whose `sockets` the test answers. Each has the `messages` that it got."""

    def accept(socket):
        socket.messages = []
        socket.on_message(lambda message: socket.messages.append(message))
        blank.sockets.append(socket)

    blank.sockets = []
    blank.route_web_socket(LIVE, accept)
    return load(blank, client.url)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def until(page, condition):
    """Playwright delivers events only during its own calls."""
    for _ in range(3000):
        if condition():
            return
        page.wait_for_timeout(20)
    pytest.fail("the condition never held")


def dictate(page):
    """Returns the socket, once samples have come."""
    page.sockets.clear()
    button(page, "Dictate").press("Space")
    until(page, lambda: page.sockets and page.sockets[0].messages)
    return page.sockets[0]


def tell(socket, kind, text):
    socket.send(json.dumps({"type": kind, "text": text}))


def microphones(page):
    return page.evaluate("watched.tracks.map((track) => track.readyState)")


def ask(page, model="ferry"):
    page.get_by_label("Model").select_option(model)
    page.box.fill("When?")
    page.box.press("Enter")
    expect(page.locator("#status")).to_have_text("The reply has ended")
    page.evaluate("document.getElementById('status').textContent = ''")


def test_neither_is_offered_without_its_model(blank, tmp_path):
    any_text = tiny.random_model(tmp_path / "any.gguf", suppress=False)
    with serve({"model": any_text, "name": "ferry", "choices": ["Soon"]}, serve_webui=True) as only:
        ask(load(blank, only.url))
        expect(button(blank, "Copy reply")).to_be_visible()
        assert [button(blank, name).count() for name in ("Dictate", "Read aloud")] == [0, 0]


def test_speech_reaches_the_box_after_what_was_typed(page):
    page.box.fill("He said:")
    button(page, "Dictate").click()
    expect(page.box).to_have_value(re.compile("^He said: .*my fellow", re.I))
    page.keyboard.press("Escape")
    expect(button(page, "Dictate")).to_be_visible()
    expect(page.notice).to_be_hidden()
    assert (microphones(page), page.locator(".turn").count()) == (["ended"], 0)


@pytest.mark.full
def test_a_whole_recording_is_shown_as_provisional_and_then_settled(page):
    button(page, "Dictate").click()
    expect(page.provisional).not_to_be_empty()
    expect(page.box).to_have_value(re.compile("what you can do", re.I))
    button(page, "Stop dictating").click()
    expect(button(page, "Dictate")).to_be_visible()
    assert sound.error_rate(sound.JFK_TEXT, page.box.input_value()) < 0.3


def test_provisional_text_is_replaced_and_typing_is_left_alone(staged):
    socket = dictate(staged)
    query = dict(parse_qsl(urlsplit(socket.url).query))
    rate = staged.evaluate("new AudioContext().sampleRate")
    assert query == {"sample_rate": str(rate), "provisional": "true", "api_key": KEY}
    for text in ("Won", "", "One <b>"):
        tell(socket, "provisional", text)
        expect(staged.provisional).to_have_text(text)
    expect(staged.box).to_have_value("")
    staged.box.press_sequentially("ac")
    staged.box.press("ArrowLeft")
    tell(socket, "segment", "One.")
    expect(staged.provisional).to_be_empty()
    staged.keyboard.type("b")
    staged.keyboard.press("End")
    tell(socket, "segment", "你好。")
    tell(socket, "segment", "再见。")
    expect(staged.box).to_have_value("abc One. 你好。再见。")
    staged.keyboard.type("!")
    expect(staged.box).to_have_value("abc One. 你好。再见。!")


def test_sending_waits_for_the_last_words(staged):
    socket = dictate(staged)
    tell(socket, "segment", "One")
    expect(staged.box).to_have_value("One")
    staged.box.press("Enter")
    until(staged, lambda: socket.messages[-1] == '{"type":"end"}')
    assert (microphones(staged), staged.locator(".turn").count()) == (["ended"], 0)
    tell(socket, "segment", "two")
    tell(socket, "done", "One two")
    expect(staged.locator(".user .text")).to_have_text(["One two"])


def test_however_dictation_ends_no_text_is_lost_or_sent(staged):
    error = json.dumps({"type": "error", "error": {"message": "out of memory"}})
    unplug = "watched.tracks.at(-1).dispatchEvent(new Event('ended'))"
    endings = [
        (lambda socket: socket.send(error), "Dictation has stopped: out of memory"),
        (lambda socket: socket.close(code=1001, reason="gone"), "the connection was lost"),
        (lambda socket: (staged.box.press("Enter"), socket.send(error)), "out of memory"),
        (lambda _: (staged.box.press("Enter"), staged.box.press("Escape")), re.compile("^$")),
    ]
    settled = [
        (lambda _: None, "The server has ended the dictation."),
        (lambda _: staged.evaluate(unplug), "The microphone was disconnected."),
    ]
    for ending in endings + settled:
        staged.box.fill("One")
        socket = dictate(staged)
        tell(socket, "provisional", "two")
        expect(staged.provisional).to_have_text("two")
        ending[0](socket)
        if ending in settled:
            tell(socket, "segment", "two")
            tell(socket, "done", "two")
        expect(button(staged, "Dictate")).to_be_visible()
        expect(staged.notice).to_contain_text(ending[1])
        expect(staged.box).to_have_value("One two")
    assert (microphones(staged), staged.locator(".turn").count()) == (["ended"] * 6, 0)


def test_a_refused_key_or_microphone_is_explained(page):
    page.evaluate("async () => void ((await import('./ui/settings.js')).settings.key = 'wrong')")
    button(page, "Dictate").click()
    expect(page.notice).to_contain_text("the API key is missing or wrong")
    assert microphones(page) == ["ended"]
    page.context.clear_permissions()
    page.context.grant_permissions([])
    button(page, "Dictate").click()
    expect(page.notice).to_contain_text("This page may not use the microphone")


def test_an_insecure_page_says_why_it_has_no_microphone(blank, client):
    def relay(route):
        path = urlsplit(route.request.url).path
        answer = client.get(client.url + path, headers={"x-api-key": KEY})
        route.fulfill(body=answer.content, content_type=answer.headers["content-type"])

    blank.route("**/*", relay)
    button(load(blank, "http://chat.test/"), "Dictate").click()
    expect(blank.notice).to_contain_text("only to pages on localhost or HTTPS")


def test_a_reply_is_spoken_without_its_marks_code_or_reasoning(page):
    ask(page, "thinker")
    ask(page)
    page.route(SPEECH, lambda route: route.fulfill(body=bytes(48_000 * 60)))
    for index, wanted in enumerate(["k", PROSE]):
        with page.expect_response(SPEECH) as answer:
            page.locator(".read").nth(index).press("Enter")
        assert answer.value.request.post_data_json == {"input": wanted, "response_format": "pcm"}
        until(page, lambda: page.evaluate("watched.played.at(-1)?.context.state") == "running")
        expect(button(page, "Stop reading")).to_be_focused()
    assert page.evaluate("watched.played[0].context.state") == "closed"


@pytest.mark.full
def test_what_is_played_to_the_end_is_understood(page):
    ask(page)
    button(page, "Read aloud").click()
    expect(button(page, "Read aloud")).to_be_visible()
    expect(page.notice).to_be_hidden()
    samples = np.array(page.evaluate(PLAYED), np.float32)
    heard = inferna.transcribe(samples, model=sound.TINY, sample_rate=24_000)
    assert sound.error_rate(PROSE, heard.text) < 0.4, heard.text


def test_samples_are_played_as_they_arrive_however_they_are_cut(page):
    ask(page)
    page.evaluate("""() => {
        const body = new ReadableStream({ start: (feed) => void (window.feed = feed) });
        window.fetch = async () => new Response(body);
    }""")
    samples = np.random.default_rng(1).integers(-32768, 32768, 600).astype("<i2")
    data = list(samples.tobytes())
    cuts = [0, 1, 2, *sorted(random.Random(1).sample(range(3, len(data)), 20)), len(data)]
    button(page, "Read aloud").click()
    feed = "(parts) => parts.forEach((part) => feed.enqueue(new Uint8Array(part)))"
    page.evaluate(feed, [data[a:b] for a, b in itertools.pairwise(cuts)])
    assert page.evaluate(PLAYED) == (samples / 32768).tolist()
    spans = page.evaluate("watched.played.map(({ at, buffer }) => [at, at + buffer.duration])")
    starts, ends = np.round(np.array(spans).T * 24_000)
    assert (starts[1:] >= ends[:-1]).all()
    page.evaluate("feed.error(new TypeError())")
    expect(page.notice).to_have_text("This reply cannot be read aloud: The connection was lost.")


def test_each_way_of_stopping_aborts_the_request(staged):
    ask(staged)
    ask(staged)
    held = []
    staged.route(SPEECH, lambda route: held.append(route))
    buttons = staged.locator(".read")
    for stop in (
        button(staged, "Stop reading").click,
        lambda: staged.keyboard.press("Escape"),
        lambda: (buttons.last.click(), buttons.last.click()),
        button(staged, "Dictate").click,
        button(staged, "New chat").click,
    ):
        buttons.first.click()
        assert staged.evaluate("watched.signals.at(-1).aborted") is False
        stop()
        expect(button(staged, "Stop reading")).to_have_count(0)
        assert staged.evaluate("watched.signals.every((signal) => signal.aborted)")
    until(staged, lambda: "live" not in microphones(staged))
    expect(staged.notice).to_be_hidden()
    for route in held:
        route.abort()


def test_a_long_reply_is_asked_for_in_pieces(page):
    text, asked = "A sentence that is said. " * 400, []

    def answer(route):
        asked.append(route.request.post_data_json["input"])
        route.fulfill(body=bytes(480))

    page.route(SPEECH, answer)
    add = """async (text) =>
        document.body.append((await import("./ui/reading.js")).readButton(text))"""
    page.evaluate(add, text)
    button(page, "Read aloud").click()
    expect(button(page, "Read aloud")).to_be_visible()
    assert ("".join(asked), [len(piece) for piece in asked]) == (text, [4075, 4075, 1850])


def test_any_reply_is_spoken_in_pieces_that_fit_and_keep_every_word(page):
    marks = [
        "*",
        "**",
        "_",
        "~~",
        "\n",
        "\n\n",
        "- ",
        "> ",
        "# ",
        "|",
        "|-|",
        "` ",
        ". ",
        "。",
        "😀",
    ]
    seeded = random.Random(1)
    parts = [*marks, " word ", "𠀀", "𠀀" * 30]
    texts = ["".join(seeded.choices(parts, k=seeded.randrange(60))) for _ in range(500)]
    texts = [text for text in texts if "~~~" not in text]
    examples = {
        "| A | B |\n|-|-|\n| 1 | 2 |": ["A, B\n\n1, 2"],
        "See https://example.org/a?b, **or": ["See example.org, or"],
        "```\ncode\n```\n\n---": [],
    }
    speak = """async (texts) => {
        const { markdown } = await import("./ui/markdown.js");
        const { pieces, prose } = await import("./ui/prose.js");
        return JSON.stringify(texts.map((text) => pieces(prose(markdown(text)), 40)));
    }"""
    assert json.loads(page.evaluate(speak, list(examples))) == list(examples.values())
    for text, pieces in zip(texts, json.loads(page.evaluate(speak, texts)), strict=True):
        assert "".join(filter(str.isalnum, "".join(pieces))) == "".join(filter(str.isalnum, text))
        for piece in pieces:
            assert len(piece.encode().decode()) <= 40, text
            assert any(map(str.isalnum, piece)), text
