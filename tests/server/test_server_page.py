"""The chat page, in a real browser."""

import json
import random
import shutil

import inferna
import pytest
from playwright.sync_api import expect, sync_playwright
from support import ANSWER, QUESTION, tiny, wait_until
from support.servers import CHAT, THINKER, serve

HTML = """<img src=x onerror="window.ran=1"> <script>window.ran=1</script> <b>bold</b>

[click](javascript:window.ran=1) ![leak](http://127.0.0.1:9/a.png)"""
MARKDOWN = """# Title

Some **bold**, *leaning* and `<code>` in a_snake_case line.

1. First
   - inner
2. Second

```python
if a < b:
    print("**")
```

| A | B |
|---|--:|
| 1 | 2 |

> Quoted"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def client(llm, tiny_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    any_text = tiny.random_model(folder / "any.gguf", suppress=False)
    models = [
        {"model": llm, "name": "small"},
        {"model": tiny_file, "name": "endless"},
        {"model": any_text, "name": "html", "choices": [HTML]},
        {"model": any_text, "name": "markdown", "choices": [MARKDOWN]},
        {"model": tiny.scripted_model(folder / "m.gguf"), "name": "thinker", "template": THINKER},
        {"model": "HuggingFaceTB/SmolVLM-256M-Instruct", "name": "eyes", "max_tokens": 12},
    ]
    with serve(*models, serve_webui=True, temperature=0) as running:
        yield running


@pytest.fixture
def page(browser, client):
    """Fails if the page throws, or asks another host for anything."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page, faults = context.new_page(), []
        page.sent = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request",
            lambda r: r.url.startswith(("http://127.0.0.1", "data:")) or faults.append(r.url),
        )
        page.on(
            "request", lambda r: r.url.endswith(CHAT) and page.sent.append(json.loads(r.post_data))
        )
        expect.set_options(timeout=60_000)
        page.goto(client.url)
        expect(page.get_by_label("Model")).to_have_value("small")
        yield page
    assert faults == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def say(page, text, model=None):
    if model:
        page.get_by_label("Model").select_option(model)
    page.get_by_label("Message", exact=True).fill(text)
    button(page, "Send").click()
    return page.locator(".assistant").last


def finished(page):
    expect(page.locator(".assistant").last.get_by_label("Regenerate")).to_be_visible()
    expect(button(page, "Send")).to_be_visible()


def attach(page, name, kind, content):
    with page.expect_file_chooser() as chooser:
        button(page, "Add a file").click()
    chooser.value.set_files({"name": name, "mimeType": kind, "buffer": content})


def configure(page, **fields):
    button(page, "Settings").click()
    for name, value in fields.items():
        page.locator(f"[name={name}]").fill(value)
    button(page, "Done").click()


def test_a_conversation_by_keyboard_is_saved_and_can_be_deleted(page):
    configure(page, temperature="0")
    # No speed is shown for a reply that arrives all at once, as it may on a busy machine.
    page.evaluate("() => { let now = 0; performance.now = () => (now += 50) }")
    page.keyboard.press("Control+Shift+O")
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    page.keyboard.type(QUESTION + "\n")
    finished(page)
    expect(page.locator(".stats")).to_contain_text("7 tokens")
    expect(page.locator(".stats")).to_contain_text("tokens/s")
    page.reload()
    expect(page.locator(".turn .text")).to_have_text([QUESTION, ANSWER])
    button(page, "New chat").click()
    expect(page.locator(".turn")).to_have_count(0)
    page.get_by_role("link", name=QUESTION).press("Enter")
    expect(page.locator(".turn")).to_have_count(2)
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, f"Delete {QUESTION}").click()
    expect(page.locator("#chats li, .turn")).to_have_count(0)


def test_settings_edits_and_regenerating_reach_the_request(page):
    configure(page, system="Be terse.", max_tokens="3", top_k="5")
    say(page, "One", "endless")
    finished(page)
    expect(page.locator(".stats")).to_contain_text("cut off")
    say(page, "Two")
    finished(page)
    button(page, "Regenerate").last.click()
    finished(page)
    button(page, "Edit").first.click()
    page.get_by_label("Edit message").fill("Three")
    page.keyboard.press("Enter")
    expect(page.locator(".user .text")).to_have_text(["Three"])
    finished(page)
    assert [
        [m["content"] for m in ask["messages"] if m["role"] != "assistant"] for ask in page.sent
    ] == [["Be terse.", *texts] for texts in (["One"], ["One", "Two"], ["One", "Two"], ["Three"])]
    assert (page.sent[0]["max_tokens"], page.sent[0]["top_k"], "seed" in page.sent[0]) == (
        3,
        5,
        False,
    )


def test_stopping_keeps_the_text_and_ends_the_work(page, client):
    reply = say(page, "Go on", "endless")
    expect(reply.locator(".text")).not_to_be_empty()
    page.keyboard.press("Escape")
    expect(reply.locator(".stats")).to_contain_text("stopped")
    expect(reply.locator(".text")).not_to_be_empty()
    wait_until(lambda: 'model="endless",state="running"} 0' in client.get("/metrics").text)


def test_a_reply_that_was_cut_off_is_continued_and_exported(page):
    configure(page, max_tokens="4")
    expect(say(page, QUESTION).locator(".stats")).to_contain_text("cut off")
    button(page, "Continue").click()
    expect(page.locator(".assistant .text")).to_have_text(ANSWER)
    finished(page)
    expect(button(page, "Continue")).to_be_hidden()
    with page.expect_download() as download:
        button(page, "Export").click()
    assert (
        download.value.path().read_text() == f"## You\n\n{QUESTION}\n\n## Assistant\n\n{ANSWER}\n"
    )


def test_a_text_document_goes_before_the_message(page):
    configure(page, max_tokens="1")
    attach(page, "a.zip", "application/zip", b"PK\3\4\0")
    expect(page.locator("#notice")).to_contain_text("a.zip is not plain text")
    attach(page, "notes.md", "", "\ufeff<b>é</b>\n```\n".encode())
    expect(button(page, "Remove notes.md")).to_be_visible()
    say(page, "Sum up.")
    finished(page)
    assert (
        page.sent[0]["messages"][0]["content"] == "notes.md\n````\n<b>é</b>\n```\n````\n\nSum up."
    )
    page.reload()
    expect(page.locator(".user .document")).to_have_text("notes.md")


def test_html_in_a_reply_stays_text(page):
    reply = say(page, HTML, "html")
    finished(page)
    expect(reply).to_contain_text(HTML.split("\n")[0])
    expect(page.locator(".user .text")).to_have_text(HTML)
    assert page.locator("#turns :is(img, script, b), #chats :is(img, script, b)").count() == 0
    assert [link.get_attribute("href") for link in reply.locator("a").all()] == [
        "http://127.0.0.1:9/a.png"
    ]
    assert page.evaluate("window.ran") is None


def test_markdown_is_shown_and_code_is_copied(page):
    reply = say(page, "Show me", "markdown")
    finished(page)
    shown = {
        "h1": "Title",
        "strong": "bold",
        "em": "leaning",
        "p code": "<code>",
        "ol ul li": "inner",
        "td + td": "2",
        "blockquote": "Quoted",
        ".keyword": "if",
        ".string": '"**"',
    }
    assert {selector: reply.locator(selector).inner_text() for selector in shown} == shown
    button(page, "Copy code").click()
    assert page.evaluate("navigator.clipboard.readText()") == 'if a < b:\n    print("**")'


def test_any_text_renders_safely_and_loses_no_word(page):
    pieces = [
        "*",
        "**",
        "_",
        "`",
        "```",
        "~~",
        "\n",
        "\n\n",
        "  ",
        "- ",
        "1. ",
        "> ",
        "# ",
        "|",
        "|-|",
        "[",
        "]",
        "(",
        ")",
        "\\",
        "<a>",
        "](javascript:x)",
        " word ",
    ]
    seeded = random.Random(1)
    texts = ["".join(seeded.choices(pieces, k=seeded.randrange(60))) for _ in range(2000)]
    texts += [piece * 20_000 + " word " for piece in ("> ", "- ", "**a ", "[", "`a")]
    render = """async (texts) => {
        const { markdown } = await import("./ui/markdown.js");
        return texts.map((text) => {
            const box = document.createElement("div");
            box.append(...markdown(text));
            return [box.textContent.split("word").length - 1, box.querySelectorAll("a").length];
        });
    }"""
    for text, found in zip(texts, page.evaluate(render, texts), strict=True):
        assert found == [text.count("word"), 0], text


def test_reasoning_is_folded(page):
    reply = say(page, "Hi", "thinker")
    expect(reply.locator(".text")).to_have_text("k")
    expect(reply.get_by_text("rs", exact=True)).to_be_hidden()
    reply.get_by_text("Reasoning").click()
    expect(reply.get_by_text("rs", exact=True)).to_be_visible()


@pytest.mark.full
def test_a_picture_goes_only_to_a_model_that_sees(page):
    red = inferna.sd.SDImage([[[255, 0, 0]] * 256] * 256).to_bytes()
    attach(page, "red.png", "image/png", red)
    expect(page.locator("#notice")).to_have_text("This model does not see pictures.")
    page.get_by_label("Model").select_option("eyes")
    attach(page, "red.png", "image/png", red)
    expect(button(page, "Remove this picture")).to_be_visible()
    expect(say(page, "What color is this picture?").locator(".text")).to_contain_text(
        "red", ignore_case=True
    )


def test_it_fits_a_phone_in_light_and_dark(page):
    page.set_viewport_size({"width": 360, "height": 640})
    say(page, "w" * 200, "markdown")
    finished(page)
    assert page.evaluate("[document.documentElement.scrollWidth, scroller.scrollWidth]") == [
        360,
        360,
    ]
    expect(button(page, "New chat")).to_be_hidden()
    button(page, "Conversations").click()
    expect(button(page, "New chat")).to_be_focused()
    for scheme, colour in [("light", "rgb(253, 252, 250)"), ("dark", "rgb(27, 26, 25)")]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


def test_it_asks_for_the_key_and_shows_a_refusal(page, tiny_file):
    with serve(tiny_file, serve_webui=True, api_key="secret", n_ctx=64) as guarded:
        page.goto(guarded.url)
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("secret\n")
        expect(page.get_by_label("Model")).to_have_text("llama.gguf")
        expect(say(page, "x" * 100).get_by_role("alert")).to_contain_text("prompt is too long")
