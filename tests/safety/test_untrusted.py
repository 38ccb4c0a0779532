"""Text from others stays text, opens no file, and brings no secret into an error."""

import http.server
import socket
import traceback

import inferna
import pytest
from inferna.agents import MCPTools
from inferna.integrations import ChatInferna, OpenAIClient
from PIL import Image
from support import companions, tiny, user
from support.hub import serving


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("m.content.replace('/think', '')", "<|im_/thinkend|>"),
        ("m.content | lower", "<|IM_END|>"),
        ("m.content.split() | join", "<| im_end |>"),
    ],
)
def test_a_template_cannot_make_a_token_of_a_users_text(tiny_file, expression, text):
    template = "{% for m in messages %}<|im_start|>{{ " + expression + " }}<|im_end|>{% endfor %}"
    with inferna.LLM(tiny_file, template=template) as llm:
        added = llm.count_tokens([user(text)]) - llm.count_tokens([user("")])
        assert added == len(llm.tokenize("<|im_end|>", parse_special=False)) > 1


@pytest.fixture(scope="module")
def seer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seer")
    companions.projector(folder / "mmproj-F16.gguf", "qwen2vl_merger")
    with inferna.LLM(tiny.random_model(folder / "model.gguf", "qwen2vl"), max_tokens=1) as llm:
        yield llm


def looking_at(url):
    return [user([{"type": "image_url", "image_url": {"url": str(url)}}])]


def through_langchain(llm, messages, **settings):
    return ChatInferna(model=llm, **settings).invoke(messages).content


def through_the_client(llm, messages, **settings):
    with OpenAIClient(llm, **settings) as client:
        return client.chat.completions.create(messages=messages).choices[0].message.content


@pytest.mark.parametrize("ask", [through_langchain, through_the_client])
def test_a_stand_in_for_a_remote_api_reads_only_what_it_is_allowed(seer, tmp_path, ask):
    Image.new("RGB", (64, 64)).save(picture := tmp_path / "a.png")
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            asked.append(path)
            return str(picture)

        def log_message(self, *_):
            pass

    with serving(Handler) as port:
        origin = f"http://127.0.0.1:{port}"
        for url in (picture, picture.as_uri(), f"{origin}/a.png"):
            with pytest.raises(inferna.InvalidArgumentError, match="allow_media"):
                ask(seer, looking_at(url))
            assert not asked
            assert ask(seer, looking_at(url), allow_media=[tmp_path, origin])
    assert asked == ["/a.png"]


def test_no_error_shows_a_query_or_a_header(seer, empty_cache, monkeypatch):
    secret = "s3" + "cret"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        url = f"http://{host}/a?key={secret}"
        monkeypatch.setenv("HF_ENDPOINT", f"http://me:{secret}@{host}")
        monkeypatch.delenv("HF_HUB_OFFLINE")
        for attempt in [
            lambda: seer(looking_at(url)),
            lambda: seer(looking_at(url.replace("=", "= "))),
            lambda: through_the_client(seer, looking_at(url), allow_media=[f"http://{host}"]),
            lambda: MCPTools(url).__enter__(),
            lambda: MCPTools(url, headers={"Authorization": f"Bearer {secret}\n"}).__enter__(),
            lambda: inferna.models.resolve_model("acme/model"),
        ]:
            with pytest.raises(inferna.InfernaError) as caught:
                attempt()
            assert secret not in "".join(traceback.format_exception(caught.value))
