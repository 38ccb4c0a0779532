"""The server, as OpenAI's and Anthropic's own clients and LangChain use it."""

import base64
import io
import json
import wave

import anthropic
import inferna
import numpy as np
import openai
import pydantic
import pytest
from inferna.rag import Embedder
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from PIL import Image, ImageDraw
from support import ANSWER, QUESTION, sound, tiny, user
from support.servers import EMBEDDER, RERANKER, THINKER, serve
from websockets.sync.client import connect

# The SDK still has the older routes, and marks them.
pytestmark = pytest.mark.filterwarnings("ignore:^deprecated$")

CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "The forecast for a city", "parameters": CITY}
TOOLS = [{"type": "function", "function": WEATHER}]
RAIN = "What is the weather in Oslo?"
REPORT = "Heavy snow in Oslo"


class Capital(pydantic.BaseModel):
    country: str
    city: str


@pytest.fixture(scope="module")
def http(model_file, sdxs, tmp_path_factory):
    thinker = tiny.scripted_model(tmp_path_factory.mktemp("thinker") / "m.gguf")
    models = [
        {"model": model_file, "name": "chat"},
        {"model": thinker, "name": "thinker", "template": THINKER},
        {"model": "HuggingFaceTB/SmolVLM-256M-Instruct", "name": "eyes"},
        {"model": sdxs, "name": "painter", "width": 64, "height": 64},
    ]
    others = [EMBEDDER, RERANKER, sound.TINY, inferna.tts.DEFAULT_VOICE]
    with serve(*models, *others, api_key="secret", temperature=0, max_tokens=60) as client:
        client.headers["Authorization"] = "Bearer secret"
        yield client


@pytest.fixture(scope="module")
def gpt(http):
    with openai.OpenAI(base_url=f"{http.url}/v1", api_key="secret", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def claude(http):
    with anthropic.Anthropic(base_url=http.url, api_key="secret", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def circle():
    image, file = Image.new("RGB", (256, 256), "white"), io.BytesIO()
    ImageDraw.Draw(image).ellipse([32, 32, 224, 224], fill="red")
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def strictly(answer):
    """The SDKs build their objects without checking them against the vendors' types."""
    return type(answer).model_validate(answer.to_dict())


def test_the_models_and_their_kinds(gpt, claude):
    kinds = ["text"] * 3 + ["image", "embedding", "reranking", "transcription", "voice"]
    assert [strictly(model).kind for model in gpt.models.list()] == kinds
    assert [model.id for model in claude.models.list() if model.vision] == ["eyes"]
    assert gpt.models.retrieve(EMBEDDER).id == EMBEDDER
    with pytest.raises(
        openai.NotFoundError, match="are chat, thinker, eyes, and none is named gpt"
    ):
        gpt.chat.completions.create(model="gpt-4o", messages=[user("Hi")])


def test_chat_whole_and_streamed_with_cached_tokens(gpt):
    ask = {"model": "chat", "messages": [user(QUESTION)], "user": "someone", "store": False}
    whole = strictly(gpt.chat.completions.create(**ask))
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (ANSWER, "stop")
    chunks = list(
        map(
            strictly,
            gpt.chat.completions.create(**ask, stream=True, stream_options={"include_usage": True}),
        )
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]) == ANSWER
    usage = chunks[-1].usage
    assert usage.completion_tokens == whole.usage.completion_tokens == 7
    assert usage.prompt_tokens_details.cached_tokens == usage.prompt_tokens - 1


def test_n_logprobs_and_logit_bias(gpt, llm):
    ask = {"model": "chat", "messages": [user(QUESTION)], "max_completion_tokens": 6}
    many = gpt.chat.completions.create(
        **ask, n=3, temperature=2, seed=1, logprobs=True, top_logprobs=2
    )
    assert len({choice.message.content for choice in strictly(many).choices}) > 1
    assert many.usage.prompt_tokens == llm.count_tokens(QUESTION)
    steps = many.choices[0].logprobs.content
    assert b"".join(bytes(step.bytes) for step in steps).decode() == many.choices[0].message.content
    assert steps[0].top_logprobs[0].token == "The" and len(steps[0].top_logprobs) == 2
    with gpt.chat.completions.stream(
        **ask | {"max_completion_tokens": 20}, n=2, logprobs=True
    ) as stream:
        assert [
            (c.message.content, len(c.logprobs.content))
            for c in stream.get_final_completion().choices
        ] == [(ANSWER, 7)] * 2
    banned = gpt.chat.completions.create(**ask, logit_bias={llm.tokenize("The")[0]: -100})
    assert not banned.choices[0].message.content.startswith("The")


def test_parse_in_each_api(gpt, claude):
    question = "The capital of Italy is Rome. Give the country and the city."
    parsed = [
        gpt.chat.completions.parse(model="chat", messages=[user(question)], response_format=Capital)
        .choices[0]
        .message.parsed,
        gpt.responses.parse(model="chat", input=question, text_format=Capital).output_parsed,
        claude.messages.parse(
            model="chat", max_tokens=60, messages=[user(question)], output_format=Capital
        ).parsed_output,
    ]
    assert parsed == [Capital(country="Italy", city="Rome")] * 3


def test_a_tool_loop_in_chat(gpt):
    messages = [user(RAIN)]
    choice = strictly(
        gpt.chat.completions.create(
            model="chat",
            messages=messages,
            tools=TOOLS,
            tool_choice="required",
            parallel_tool_calls=False,
        )
    ).choices[0]
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, json.loads(call.function.arguments)) == (
        "tool_calls",
        {"city": "Oslo"},
    )
    messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": REPORT}]
    answer = gpt.chat.completions.create(
        model="chat", messages=messages, tools=TOOLS, tool_choice="none"
    )
    assert "snow" in answer.choices[0].message.content


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_in_responses(gpt, stream):
    def respond(**ask):
        ask |= {"model": "chat", "tools": [{"type": "function", **WEATHER, "strict": False}]}
        if not stream:
            return strictly(gpt.responses.create(**ask))
        events = list(map(strictly, gpt.responses.create(**ask, stream=True)))
        assert [event.sequence_number for event in events] == list(range(len(events)))
        with gpt.responses.stream(**ask) as helper:
            return helper.get_final_response()

    items = [user(RAIN)]
    [call] = respond(input=items, tool_choice={"type": "function", "name": "weather"}).output
    assert (call.type, json.loads(call.arguments)) == ("function_call", {"city": "Oslo"})
    items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": REPORT}]
    assert "snow" in respond(input=items, tool_choice="none", max_output_tokens=200).output_text


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_in_messages(claude, stream):
    def respond(**ask):
        ask |= {
            "model": "chat",
            "max_tokens": 60,
            "tools": [{"name": "weather", "input_schema": CITY}],
        }
        if not stream:
            return strictly(claude.messages.create(**ask))
        with claude.messages.stream(**ask) as helper:
            return helper.get_final_message()

    messages = [user(RAIN)]
    first = respond(messages=messages, tool_choice={"type": "tool", "name": "weather"})
    [call] = first.content
    assert (first.stop_reason, call.input) == ("tool_use", {"city": "Oslo"})
    result = {
        "type": "tool_result",
        "tool_use_id": call.id,
        "content": [{"type": "text", "text": REPORT}],
    }
    messages += [{"role": "assistant", "content": first.content}, user([result])]
    assert "snow" in respond(messages=messages, tool_choice={"type": "none"}).content[0].text


def test_messages_count_their_tokens_and_say_why_they_stopped(claude):
    ask = {"model": "chat", "system": "Answer briefly.", "messages": [user(QUESTION)]}
    stopped = claude.messages.create(**ask, max_tokens=30, stop_sequences=["Paris"])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "Paris")
    usage = stopped.usage
    assert (
        claude.messages.count_tokens(**ask).input_tokens
        == usage.input_tokens + usage.cache_read_input_tokens
    )
    assert [claude.messages.create(**ask, max_tokens=n).stop_reason for n in (1, 30)] == [
        "max_tokens",
        "end_turn",
    ]


def test_reasoning_comes_apart_in_each_api(gpt, claude):
    ask = {"model": "thinker", "messages": [user("Hi")]}
    chat = gpt.chat.completions.create(**ask)
    assert (chat.choices[0].message.reasoning_content, chat.choices[0].message.content) == (
        "rs",
        "k",
    )
    assert chat.usage.completion_tokens_details.reasoning_tokens > 0
    off = gpt.chat.completions.create(**ask, reasoning_effort="none", max_tokens=3)
    assert "reasoning_content" not in off.choices[0].message.to_dict()
    *_, last = map(
        strictly,
        gpt.responses.create(model="thinker", input="Hi", reasoning={"effort": "low"}, stream=True),
    )
    assert [item.content[0].text for item in last.response.output] == ["rs", "k"]
    with claude.messages.stream(
        **ask, max_tokens=2000, thinking={"type": "enabled", "budget_tokens": 1024}
    ) as stream:
        thought, text = stream.get_final_message().content
    assert (thought.thinking, text.text) == ("rs", "k")
    budget = {"type": "enabled", "budget_tokens": 1}
    thought, text = claude.messages.create(**ask, max_tokens=20, thinking=budget).content
    assert (thought.thinking, text.text) == ("r", "k")


@pytest.mark.full
def test_a_picture_in_each_api(gpt, claude, circle):
    url, question = f"data:image/png;base64,{circle}", "What color is the circle?"
    text = {"type": "text", "text": question}
    source = {"type": "base64", "media_type": "image/png", "data": circle}
    answers = [
        gpt.chat.completions.create(
            model="eyes",
            messages=[
                user([{"type": "image_url", "image_url": {"url": url, "detail": "auto"}}, text])
            ],
        )
        .choices[0]
        .message.content,
        gpt.responses.create(
            model="eyes",
            input=[
                user(
                    [
                        {"type": "input_image", "image_url": url},
                        {"type": "input_text", "text": question},
                    ]
                )
            ],
        ).output_text,
        claude.messages.create(
            model="eyes",
            max_tokens=20,
            messages=[user([{"type": "image", "source": source}, text])],
        )
        .content[0]
        .text,
    ]
    assert all("red" in answer.lower() for answer in answers)


def test_completions_continue_the_text(gpt):
    ask = {"model": "chat", "prompt": ["1, 2, 3,", "a b c"], "max_tokens": 2}
    plain = strictly(gpt.completions.create(**ask, logprobs=1))
    assert [choice.text for choice in plain.choices] == [" 4", " d e"]
    assert plain.choices[1].logprobs.tokens == [" d", " e"]
    chunks = [chunk.choices[0] for chunk in gpt.completions.create(**ask, echo=True, stream=True)]
    assert "".join(choice.text for choice in chunks if choice.index == 1) == "a b c d e"


def test_embeddings_as_floats_and_as_base64(gpt):
    with Embedder(EMBEDDER) as embedder:
        expected = embedder.embed_batch(["a cat", "a dog"])
    ask = {"model": "text-embedding-3-small", "input": ["a cat", "a dog"], "dimensions": 384}
    floats = strictly(gpt.embeddings.create(**ask, encoding_format="float"))
    packed = [
        np.frombuffer(base64.b64decode(item.embedding), "<f4")
        for item in gpt.embeddings.create(**ask, encoding_format="base64").data
    ]
    assert np.allclose(
        [item.embedding for item in floats.data], expected, atol=1e-4
    ) and np.allclose(packed, expected, atol=1e-4)
    assert floats.usage.prompt_tokens == 8
    with pytest.raises(openai.BadRequestError, match="dimensions: must be from 1 to 384"):
        gpt.embeddings.create(**ask | {"dimensions": 385})


def test_langchain(http):
    where = {"base_url": f"{http.url}/v1", "api_key": "secret", "max_retries": 0}
    chat = ChatOpenAI(model="chat", **where)
    assert "".join(chunk.content for chunk in chat.stream(QUESTION)) == ANSWER
    assert (
        chat.with_structured_output(Capital).invoke("The capital of Italy is Rome.").city == "Rome"
    )
    asked = chat.bind_tools(TOOLS, tool_choice="weather").invoke(RAIN)
    turns = [HumanMessage(RAIN), asked, ToolMessage(REPORT, tool_call_id=asked.tool_calls[0]["id"])]
    assert "snow" in chat.bind_tools(TOOLS, tool_choice="none").invoke(turns).content
    assert ChatOpenAI(model="chat", use_responses_api=True, **where).invoke(QUESTION).text == ANSWER
    assert (
        len(OpenAIEmbeddings(check_embedding_ctx_length=False, **where).embed_query("a cat")) == 384
    )
    # By default it sends OpenAI's token ids, from a vocabulary that it would have to download.
    refused = http.post("/v1/embeddings", json={"input": [[64, 8415]], "encoding_format": "base64"})
    assert refused.status_code == 400 and "check_embedding_ctx_length=False" in refused.text


def test_rerank_batch_and_tokens(http, llm):
    documents = ["Cats purr.", {"text": "Paris is the capital of France."}, "Rome is old."]
    results = http.post(
        "/v1/rerank",
        json={"query": QUESTION, "documents": documents, "top_n": 2, "return_documents": True},
    ).json()["results"]
    assert len(results) == 2 and results[0]["document"] == documents[1]
    assert results[0]["relevance_score"] > 0.9 > 0.1 > results[1]["relevance_score"]
    batch = http.post("/v1/batch", json={"prompts": [QUESTION, [user(QUESTION)]]}).json()
    assert [reply["text"] for reply in batch["responses"]] == [ANSWER] * 2
    tokens = http.post("/tokenize", json={"content": "Hello 世界"}).json()
    assert tokens == {"tokens": llm.tokenize("Hello 世界")}
    assert http.post("/detokenize", json=tokens).json()["content"] == "Hello 世界"


def test_transcription_in_each_format(gpt):
    ask, expected = {"model": "whisper-1", "file": sound.JFK}, sound.words(sound.JFK_TEXT)
    assert (
        sound.words(gpt.audio.transcriptions.create(**ask, language="en", temperature=0).text)
        == expected
    )
    assert " --> " in gpt.audio.transcriptions.create(**ask, response_format="srt")
    verbose = gpt.audio.transcriptions.create(
        **ask, response_format="verbose_json", timestamp_granularities=["word", "segment"]
    )
    assert (
        sound.words(" ".join(word.word for word in verbose.words)) == expected
        and verbose.segments[0].id == 0
    )
    *deltas, done = map(strictly, gpt.audio.transcriptions.create(**ask, stream=True))
    assert (
        "".join(event.delta for event in deltas) == done.text and sound.words(done.text) == expected
    )
    assert "country" in gpt.audio.translations.create(**ask, response_format="text")
    for stream in (False, True):
        with pytest.raises(openai.BadRequestError, match="audio"):
            gpt.audio.transcriptions.create(model="x", file=b"not a recording", stream=stream)


def test_live_transcription(http):
    pcm = (inferna.whisper.load_audio(sound.JFK) * 32767).astype("<i2").tobytes()
    url = (
        http.url.replace("http", "ws") + "/v1/audio/transcriptions/live?language=en&api_key=secret"
    )
    with connect(url, proxy=None) as socket:
        for start in range(0, len(pcm), 9999):
            socket.send(pcm[start : start + 9999])
        socket.send(bytes(64_000))
        assert json.loads(socket.recv(60))["type"] == "segment"
        socket.send('{"type": "end"}')
        *_, done = map(json.loads, socket)
    assert done["type"] == "done" and sound.error_rate(sound.JFK_TEXT, done["text"]) < 0.2


def test_speech(gpt):
    # The voice varies by chance, so a short text would now and then be misheard.
    ask = {"model": "tts-1", "voice": "alloy", "input": " ".join(sound.SENTENCES[:4])}
    file = gpt.audio.speech.create(**ask).content
    assert (
        sound.error_rate(ask["input"], gpt.audio.transcriptions.create(model="x", file=file).text)
        < 0.3
    )
    with wave.open(io.BytesIO(file)) as recording:
        seconds = recording.getnframes() / recording.getframerate()
    fast = gpt.audio.speech.create(**ask, response_format="pcm", speed=2).content
    assert 0.3 < len(fast) / 48_000 / seconds < 0.8
    with pytest.raises(openai.BadRequestError, match=r"response_format: .*aac.*mp3"):
        gpt.audio.speech.create(**ask, response_format="aac")


@pytest.mark.full
def test_pictures_are_drawn_and_edited(gpt):
    def opened(item):
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(item.b64_json))))

    drawn = gpt.images.generate(prompt="a cat", n=2, size="128x64", extra_body={"seed": 5}).data
    assert [(opened(item).shape, item.seed) for item in drawn] == [
        ((64, 128, 3), 5),
        ((64, 128, 3), 6),
    ]
    mask, file = np.full((64, 128, 4), 255, np.uint8), io.BytesIO()
    mask[:, 64:, 3] = 0
    Image.fromarray(mask).save(file, "PNG")
    [edited] = gpt.images.edit(
        image=base64.b64decode(drawn[0].b64_json), mask=file.getvalue(), prompt="7", size="128x64"
    ).data
    same = opened(edited) == opened(drawn[0])
    assert same[:, :64].all() and not same[:, 64:].all()
    for status, message, more in [
        (413, "--max-pixels", {"size": "4096x4096"}),
        (400, "lora", {"extra_body": {"lora": {"a.safetensors": 1}}}),
    ]:
        with pytest.raises(openai.APIStatusError, match=f"{status}.*{message}"):
            gpt.images.generate(prompt="a cat", **more)
