"""The OpenAI-style client, and LangChain's own tests of our classes."""

import asyncio
import json

import inferna
import pytest
from inferna.integrations import ChatInferna, InfernaEmbeddings, InfernaLLM, OpenAIClient
from langchain_core.callbacks import BaseCallbackHandler
from langchain_tests import integration_tests, unit_tests
from support import ANSWER, QUESTION, user, wait_until_idle
from support.servers import EMBEDDER


def test_the_client_answers_as_the_server_does(llm):
    with OpenAIClient(llm, embedding_model=EMBEDDER) as client:
        ask = {"messages": [user(QUESTION)], "temperature": 0}
        whole = client.chat.completions.create(**ask, model="any")
        assert (
            whole.choices[0].message.content,
            whole.choices[0].message.tool_calls,
            whole.usage.completion_tokens,
        ) == (ANSWER, None, 7)
        assert (
            "".join(
                chunk.choices[0].delta.content or ""
                for chunk in client.chat.completions.create(**ask, stream=True)
            )
            == ANSWER
        )
        assert client.responses.create(input=QUESTION, temperature=0).output_text == ANSWER
        assert len(client.embeddings.create(input="a cat").data[0].embedding) == 384
        tools = [{"type": "function", "function": {"name": "now"}}]
        message = (
            client.chat.completions.create(**ask, tools=tools, tool_choice="now").choices[0].message
        )
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "noon"}
        assert (
            client.chat.completions.create(messages=[user("Time?"), message, result], max_tokens=1)
            .choices[0]
            .finish_reason
            == "length"
        )
        assert json.dumps(whole.model_dump())
    with pytest.raises(inferna.ClosedError):
        client.chat.completions.create(**ask)
    assert llm(QUESTION, temperature=0) == ANSWER


def test_the_client_raises_our_errors_and_a_closed_stream_stops(tiny_file):
    with OpenAIClient(tiny_file, n_ctx=60_000) as client:
        with pytest.raises(inferna.InvalidArgumentError, match="top_p"):
            client.chat.completions.create(messages=[user("Hi")], top_p=2, stream=True)
        with pytest.raises(inferna.ContextOverflowError) as caught:
            client.completions.create(prompt="x" * 70_000)
        assert caught.value.n_ctx == 60_000 < caught.value.prompt_tokens
        with client.chat.completions.create(messages=[user("Hi")], stream=True) as stream:
            next(stream)
        wait_until_idle(client.llm)
        assert client.llm.status().steps < 10_000


def test_the_text_model_batches_streams_and_refuses_a_misspelt_option(llm):
    class Tokens(BaseCallbackHandler):
        def on_llm_new_token(self, token, **_):
            seen.append(token)

    seen, model = [], InfernaLLM(model_path=llm, temperature=0, top_k=1)
    assert model.batch([QUESTION] * 2) == [ANSWER] * 2 and "".join(model.stream(QUESTION)) == ANSWER
    assert asyncio.run(model.ainvoke(QUESTION, stop=[" is"])) == "The capital of France"
    InfernaLLM(model_path=llm, temperature=0, streaming=True, callbacks=[Tokens()]).invoke(QUESTION)
    assert len(seen) == model.get_num_tokens(ANSWER) == 7
    with pytest.raises(ValueError, match="did you mean temperature"):
        ChatInferna(model_path=llm, temprature=0)


@pytest.mark.parametrize("kind", [ChatInferna, InfernaLLM])
def test_a_timeout_stops_the_reply(llm, kind):
    model = kind(model_path=llm, timeout=0.2, max_tokens=5000, ignore_eos=True)
    for call in (
        model.invoke,
        lambda p: list(model.stream(p)),
        lambda p: asyncio.run(model.ainvoke(p)),
    ):
        with pytest.raises(TimeoutError):
            call("Hi")
    wait_until_idle(llm)


@pytest.fixture
def benchmark():
    """LangChain's timed tests run once, untimed."""
    return lambda work: work()


@pytest.fixture
def snapshot():
    """Only a serialisable model needs one."""


@pytest.fixture
def vcr():
    """There is no network traffic to record."""


@pytest.fixture(scope="module")
def default_llm():
    with inferna.LLM() as model:
        yield model


class Chat:
    chat_model_class = ChatInferna
    supports_json_mode = True
    supports_anthropic_inputs = False
    # One instance is one model.
    supports_model_override = False

    @pytest.fixture
    def model(self, request, default_llm):
        return ChatInferna(
            model_path=default_llm,
            # Where it may, this small model makes each call twice and repeats its jokes.
            parallel_tool_calls=False,
            repeat_penalty=1.1 if "structured" in request.node.name else 1.0,
            **{"temperature": 0, "max_tokens": 200} | getattr(request, "param", {}),
        )


@pytest.mark.download
class TestChatUnits(unit_tests.ChatModelUnitTests):
    chat_model_class = ChatInferna
    chat_model_params = property(lambda _: {"model": "smollm2:135m"})


@pytest.mark.full
class TestChat(Chat, integration_tests.ChatModelIntegrationTests):
    pass


class Embeddings:
    embeddings_class = InfernaEmbeddings


@pytest.mark.download
class TestEmbeddingUnits(Embeddings, unit_tests.EmbeddingsUnitTests):
    pass


@pytest.mark.download
class TestEmbeddings(Embeddings, integration_tests.EmbeddingsIntegrationTests):
    pass
