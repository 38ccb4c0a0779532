"""What LangChain does around a model: configuration, timeouts, caches, profiles and errors."""

import asyncio
import copy
import gc
import os
import pickle
import re
import threading
import weakref

import inferna
import pytest
from inferna.integrations import ChatInferna, InfernaLLM
from langchain_core import exceptions
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import (
    ConfigurableField,
    ConfigurableFieldMultiOption,
    ConfigurableFieldSingleOption,
)
from PIL import Image
from pydantic import BaseModel, ValidationError, create_model
from support import companions, letters, output, python, tiny, wait_until, wait_until_idle

both = pytest.mark.parametrize("kind", [ChatInferna, InfernaLLM])


def text(reply):
    return getattr(reply, "content", reply)


async def drain(chunks):
    return [chunk async for chunk in chunks]


WAYS = {
    "invoke": lambda model, prompt: [model.invoke(prompt)],
    "stream": lambda model, prompt: list(model.stream(prompt)),
    "batch": lambda model, prompt: model.batch(["a", prompt])[1:],
    "ainvoke": lambda model, prompt: [asyncio.run(model.ainvoke(prompt))],
    "astream": lambda model, prompt: asyncio.run(drain(model.astream(prompt))),
    "abatch": lambda model, prompt: asyncio.run(model.abatch(["a", prompt]))[1:],
}


@pytest.fixture
def open_file(tmp_path):
    """A model that may write any character."""
    return tiny.random_model(tmp_path / "open.gguf", suppress=False)


@pytest.fixture
def loads(monkeypatch):
    """A weak reference to each `LLM` that is made."""
    made, load = [], inferna.LLM.__init__

    def counted(self, *args, **options):
        load(self, *args, **options)
        made.append(weakref.ref(self))

    monkeypatch.setattr(inferna.LLM, "__init__", counted)
    return made


def configurable(model, *names):
    return model.configurable_fields(**{name: ConfigurableField(id=name) for name in names})


@both
def test_configuring_a_field_keeps_the_options_and_the_model(kind, tiny_file, loads):
    model = kind(model=tiny_file, n_ctx=256, n_threads=1, max_tokens=2, grammar='root ::= "x"')
    model = model.model_copy(update={"regex": "k{9}"})
    fields = configurable(model, "max_tokens")
    chosen = model.configurable_alternatives(ConfigurableField(id="which"), other=fields)
    for variant in (
        fields.with_config(configurable={"max_tokens": 5}),
        fields.bind(seed=1).with_config(configurable={"max_tokens": 5}),
        chosen.with_config(configurable={"which": "other", "max_tokens": 5}),
        model.bind(max_tokens=5),
        model.model_copy(update={"n_predict": 5}),
        model.model_copy(update={"max_tokens": 5}, deep=True),
        copy.deepcopy(model).bind(max_tokens=5),
    ):
        for way in WAYS.values():
            assert "".join(map(text, way(variant, "a"))) == "kkkkk"
    assert text(fields.invoke("a")) == "kk" and len(loads) == 1


def test_a_configured_chat_model_still_streams(tiny_llm):
    model = configurable(ChatInferna(model=tiny_llm), "max_tokens")
    chunks = model.stream("a", {"configurable": {"max_tokens": 3}})
    assert [len(chunk.content) for chunk in chunks] == [1, 1, 1, 0]


@both
def test_any_option_is_configurable(kind, tiny_llm):
    model = kind(model=tiny_llm, regex="abcd", repetition_penalty=1.5).configurable_fields(
        grammar=ConfigurableField(id="rule"),
        stop=ConfigurableFieldMultiOption(id="stop", options={"1": "c", "2": "y"}, default=[]),
        repeat_penalty=ConfigurableFieldSingleOption(id="p", options={"off": 1}, default="off"),
    )
    assert {spec.id for spec in model.config_specs} == {"rule", "stop", "p"}
    assert text(model.invoke("a")) == "abcd"
    assert text(model.invoke("a", {"configurable": {"stop": ["1", "2"]}})) == "ab"
    assert text(model.invoke("a", {"configurable": {"rule": 'root ::= "xyz"'}})) == "xyz"
    assert text(model.invoke("a", grammar='root ::= "pq"')) == "pq"


@both
def test_a_wrong_setting_is_refused_by_name(kind, tiny_llm):
    model = kind(model=tiny_llm)
    with pytest.raises(inferna.InvalidArgumentError, match="did you mean top_k"):
        configurable(model, "topk")
    for name, value in {"top_p": 2, "n_ctx": 64, "topk": 1}.items():
        with pytest.raises(inferna.InvalidArgumentError, match=name):
            model.model_copy(update={name: value})
    with pytest.raises(ValidationError, match="timeout"):
        configurable(model, "timeout").invoke("a", {"configurable": {"timeout": -1}})


@both
def test_another_model_or_load_option_loads_once(kind, tiny_file, open_file, loads):
    model = kind(model=tiny_file, n_ctx=256, regex="ab")
    fields = configurable(model, "model", "n_ctx")
    small = fields.with_config(configurable={"n_ctx": 64})
    assert list(map(text, [small.invoke("a"), *small.batch(["a", "b"])])) == ["ab"] * 3
    with pytest.raises(inferna.ContextOverflowError, match="64"):
        small.invoke(letters(100))
    assert text(fields.invoke(letters(100), {"configurable": {"n_ctx": 256}})) == "ab"
    assert len(loads) == 2
    other, _ = fields.prepare({"configurable": {"model": open_file}})
    assert (other.model_name, other.llm.n_ctx) == (str(open_file), 256)
    gc.collect()
    assert [llm() is not None for llm in loads] == [True, False, True]


def test_assigning_a_load_option_is_honoured_or_refused(tiny_file, loads):
    model = ChatInferna(model=tiny_file, n_ctx=128)
    model.n_ctx = 64
    with pytest.raises(inferna.InvalidArgumentError, match="n_ctx"):
        model.n_ctx = 1
    assert (model.n_ctx, model.llm.n_ctx, model.profile["max_input_tokens"]) == (64, 64, 64)
    assert len(loads) == 2


def test_tools_and_schemas_stay_configurable(open_file):
    class Flag(BaseModel):
        on: bool

    model = configurable(ChatInferna(model=open_file, max_tokens=1, seed=0), "max_tokens")
    longer = {"configurable": {"max_tokens": 400}}
    assert isinstance(model.with_structured_output(Flag).invoke("a", longer), Flag)
    bound = model.bind_tools([Flag], tool_choice="Flag")
    assert bound.invoke("a", longer).tool_calls[0]["name"] == "Flag"


@pytest.fixture
def expire(monkeypatch):
    """Makes the latest timeout pass, and no other does."""
    timers = []
    monkeypatch.setattr(threading.Timer, "start", lambda timer: timers.append(timer))
    return lambda: timers[-1].function()


@both
@pytest.mark.parametrize("finished", [True, False])
async def test_a_timeout_is_an_error_for_a_slow_reader(kind, finished, tiny_llm, expire):
    model = kind(model=tiny_llm, timeout=1, max_tokens=5 if finished else 60_000)

    def dawdle(chunk):
        assert text(chunk), "the chunk that ends a whole reply came"
        if finished:
            wait_until_idle(tiny_llm)
        expire()

    with pytest.raises(TimeoutError):
        for chunk in model.stream("a"):
            dawdle(chunk)
    with pytest.raises(TimeoutError):
        async for chunk in model.astream("a"):
            dawdle(chunk)
    wait_until_idle(tiny_llm)


@both
def test_a_reply_that_was_read_whole_does_not_time_out(kind, tiny_llm, expire):
    read = ""
    for chunk in kind(model=tiny_llm, timeout=1, regex="abc").stream("a"):
        read += text(chunk)
        if not text(chunk):
            expire()
    assert read == "abc"


@both
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("settings", [{}, {"timeout": float("inf"), "streaming": True}])
def test_a_full_context_is_the_error_of_both_libraries(kind, way, settings, tiny_file):
    model = kind(model=tiny_file, n_ctx=64, max_tokens=1, **settings)
    with pytest.raises(exceptions.ContextOverflowError) as caught:
        WAYS[way](model, letters(100))
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, inferna.ContextOverflowError)
    assert error.n_ctx == 64 < error.prompt_tokens


async def test_a_failed_batch_stops_its_other_replies(tiny_llm):
    others = asyncio.all_tasks()
    with pytest.raises(exceptions.ContextOverflowError):
        await InfernaLLM(model=tiny_llm).abatch(["a", letters(70_000)])
    await asyncio.gather(*asyncio.all_tasks() - others, return_exceptions=True)
    await asyncio.to_thread(wait_until, lambda: not tiny_llm.status().running)
    assert tiny_llm.status().steps < 60_000


@pytest.fixture
def is_new():
    """Asks twice, and says whether the reply had to be generated. The second never has to."""

    class Counting(InMemoryCache):
        stored = 0

        def update(self, *args):
            self.stored += 1
            super().update(*args)

    def ask(model, prompt="a", **options):
        before = cache.stored
        model.invoke(prompt, **options)
        after = cache.stored
        asyncio.run(model.ainvoke(prompt, {"tags": ["again"]}, **options))
        assert cache.stored == after
        return after > before

    cache = Counting()
    set_llm_cache(cache)
    yield ask
    set_llm_cache(None)


@both
def test_the_cache_tells_the_options_of_calls_apart(kind, open_file, is_new):
    def tool(doc):
        def look(): ...

        look.__doc__ = doc
        return look

    model = kind(model=open_file, max_tokens=2)
    for options in (
        {},
        {"max_tokens": 3},
        {"seed": 1},
        {"stop": ["b"]},
        {"regex": "a"},
        {"logit_bias": {9: float("-inf")}},
        {"response_format": create_model("Same", x=(int, ...), y=(int, ...))},
        {"response_format": create_model("Same", y=(int, ...), x=(int, ...))},
        {"tools": [tool("Up.")]},
        {"tools": [tool("Down.")]},
    ):
        assert is_new(model, **options), options
        assert not is_new(model.bind(**options)), options
    assert not is_new(model, tools=[tool("Up.")])


@both
def test_the_cache_tells_how_models_were_loaded_apart(kind, tiny_file, is_new):
    def model(**options):
        return kind(model=inferna.LLM(tiny_file, **options), max_tokens=1)

    template = "{{ messages[0].content }}"
    for options in ({}, {"regex": "a"}, {"seed": 2}, {"rope_scale": 2}, {"template": template}):
        assert is_new(model(**options)), options
    assert not is_new(model(n_threads=1, max_queue=3))
    assert is_new(kind(model=tiny_file, max_tokens=1, cache_type="f32"))


@both
def test_the_cache_tells_files_of_one_name_apart(kind, tmp_path, monkeypatch, is_new):
    for folder, settings in (("a", {}), ("b", {}), ("b", {"suppress": False})):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        tiny.random_model(tmp_path / "next.gguf", **settings).replace("m.gguf")
        assert is_new(kind(model="m.gguf", max_tokens=1))
        assert not is_new(kind(model="m.gguf", max_tokens=1))


@both
def test_the_cache_knows_the_file_that_was_loaded(kind, tmp_path, monkeypatch, is_new):
    llms = []
    for folder in ("a", "b", "c"):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        llms.append(inferna.LLM(tiny.random_model("m.gguf"), max_tokens=1))
    tiny.random_model(tmp_path / "next.gguf", suppress=False).replace("m.gguf")
    llms.append(inferna.LLM("m.gguf", max_tokens=1))
    assert [is_new(kind(model=llm)) for llm in llms] == [True] * 4


@both
def test_the_cache_follows_adapters(kind, tiny_file, tmp_path, is_new):
    file = companions.adapter(tmp_path / "tone.gguf", 1)
    model = kind(model=tiny_file, max_tokens=1)
    assert is_new(model)
    model.llm.load_adapter(file)
    assert is_new(model) and is_new(model, adapters={"tone": 2})
    model.llm.set_adapter_scale("tone", 0.5)
    assert is_new(model)
    model.llm.unload_adapter("tone")
    assert not is_new(model)
    model.llm.load_adapter(companions.adapter(tmp_path / "other.gguf", 3), "tone")
    assert is_new(model)

    assert is_new(kind(model=tiny_file, max_tokens=1, lora=[file]))
    assert not is_new(kind(model=tiny_file, max_tokens=1, lora=[file]))
    before = file.stat()
    os.utime(companions.adapter(file, 2), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert is_new(kind(model=tiny_file, max_tokens=1, lora=[file]))
    other = kind(model=tiny_file, max_tokens=1)
    other.llm.load_adapter(file)
    assert is_new(other)
    same = kind(model=tiny_file, max_tokens=1)
    same.llm.load_adapter(file)
    assert not is_new(same)


def picture(url):
    return [{"type": "image_url", "image_url": {"url": str(url)}}]


def test_the_cache_follows_a_picture_that_is_named(tmp_path, is_new):
    file, photo = tiny.random_model(tmp_path / "m.gguf"), tmp_path / "photo.png"
    companions.projector(tmp_path / "mmproj-m.gguf", "gemma3")
    model = ChatInferna(model=file, max_tokens=1, allow_media=[tmp_path])
    for colour in ("red", "blue"):
        Image.new("RGB", (8, 8), colour).save(photo)
        assert is_new(model, [HumanMessage(picture(photo))])
    with pytest.raises(inferna.InvalidArgumentError, match="allow"):
        model.model_copy(update={"allow_media": []}).invoke([HumanMessage(picture(photo))])


@pytest.mark.full
def test_a_stored_cache_serves_another_process(open_file, tmp_path):
    code = """
        import shelve, sys, inferna, pydantic
        from inferna.integrations import ChatInferna, InfernaLLM
        from langchain_core.caches import InMemoryCache

        class Stored(InMemoryCache):
            def lookup(self, *key):
                return shelf.get(repr(key))

            def update(self, prompt, model, replies):
                shelf[repr((prompt, model))] = replies

        class Point(pydantic.BaseModel):
            x: int

        def look(where: str): ...

        with shelve.open(sys.argv[2]) as shelf:
            for kind in (ChatInferna, InfernaLLM):
                for default in sys.argv[3]:
                    llm = inferna.LLM(sys.argv[1], stop=default, max_tokens=2, tools=[look])
                    before = len(shelf)
                    kind(model=llm, cache=Stored()).invoke("a", response_format=Point)
                    print(len(shelf) - before, end="")
    """
    runs = [output(python(code, open_file, tmp_path / "db", stops)) for stops in ("a", "ab")]
    assert runs == ["11", "0101"]


def true_keys(model, pattern):
    return {key for key, value in model.profile.items() if value and re.search(pattern, key)}


def test_the_profile_follows_the_model(tiny_file, tmp_path):
    model = ChatInferna(model=tiny_file, n_ctx=128, template="chatml")
    assert model.profile["max_input_tokens"] == 128
    assert true_keys(model, "_(in|out)puts?$") == {
        "text_inputs",
        "text_outputs",
        "structured_output",
    }
    assert model.profile["tool_calling"] and model.profile["tool_choice"]
    assert model.model_copy(update={"n_ctx": 64}).profile["max_input_tokens"] == 64
    thinks = tiny.TEMPLATE.replace("<reply>", "<think>")
    assert model.model_copy(update={"template": thinks}).profile["reasoning_output"]
    bare = tiny.random_model(tmp_path / "bare.gguf", template=None)
    assert not ChatInferna(model=bare).profile["tool_calling"]
    own = ChatInferna(model=tiny_file, profile={"max_input_tokens": 9})
    assert own.model_copy(update={"n_ctx": 64}).profile == {"max_input_tokens": 9}


def test_reading_the_profile_leaves_running_replies_alone(tiny_llm):
    with tiny_llm("a", stream=True) as running:
        assert ChatInferna(model=tiny_llm).profile["text_inputs"]
        assert all(next(running) for _ in range(tiny_llm.status().steps + 2))


def test_the_profile_knows_what_the_projector_takes(tmp_path):
    files = {name: tiny.random_model(tmp_path / f"{name}.gguf") for name in ("eye", "ear", "none")}
    companions.projector(tmp_path / "mmproj-eye.gguf", "gemma3")
    ear = companions.projector(tmp_path / "mmproj-ear.gguf", "qwen2a")

    def senses(name, **options):
        return true_keys(ChatInferna(model=files[name], **options), "^(image|audio)")

    assert senses("none") == set()
    assert senses("ear") == senses("none", mmproj=ear) == {"audio_inputs"}
    assert senses("eye") == {"image_inputs", "image_tool_message"}
    assert "image_url_inputs" in senses("eye", allow_media=["http://127.0.0.1:1"])

    model = ChatInferna(model=files["eye"], max_tokens=1, allow_media=[tmp_path])
    Image.new("RGB", (8, 8)).save(tmp_path / "shot.png")
    call = AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}])
    model.invoke(["a", call, ToolMessage(picture(tmp_path / "shot.png"), tool_call_id="1")])
    assert model.llm.status().media_encoded == 1
