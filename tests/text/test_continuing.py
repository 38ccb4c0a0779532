"""Going on with a message, filling in the middle, and scoring text."""

import json
import math

import inferna
import pytest
from inferna import InvalidArgumentError
from support import EXACT, QUESTION, letters, tiny, trained, user
from support.selection import SHARED, needs_shared
from support.servers import serve

BEGUN = [user(QUESTION), {"role": "assistant", "content": "The capital of"}]


def test_a_last_message_is_continued(llm):
    assert llm.chat(BEGUN, continue_final_message=True, temperature=0) == " France is Paris."
    for prompt, options, name in [
        (BEGUN[:1], {}, "continue_final_message"),
        (BEGUN, {"regex": "a"}, "regex"),
        ("a", {"raw": True}, "continue_final_message"),
    ]:
        with pytest.raises(InvalidArgumentError, match=f"^{name}: "):
            llm(prompt, continue_final_message=True, **options)


@pytest.mark.full
def test_the_middle_is_filled_in_on_every_route():
    prefix, suffix = "def area(width, height):\n    result =", "\n    return result\n"
    with inferna.LLM(trained.GRANITE, temperature=0) as llm, serve(llm) as client:
        middle = llm(prefix, suffix=suffix, max_tokens=30)
        assert middle.startswith(" width * height\n") and middle.finish_reason == "stop"
        assert middle == llm(
            f"<|fim_prefix|>{prefix}<|fim_suffix|>{suffix}<|fim_middle|>", raw=True
        )
        ask = {"prompt": prefix, "suffix": suffix, "stream": False}
        assert client.post("/v1/completions", json=ask).json()["choices"][0]["text"] == middle
        assert client.post("/api/generate", json=ask).json()["response"] == middle
        ask = {"input_prefix": prefix, "input_suffix": suffix}
        assert client.post("/infill", json=ask).json()["content"] == middle


def test_the_text_around_a_gap_goes_between_the_models_tokens(tmp_path):
    def edit(writer):
        for name, letter in (("pre", "x"), ("suf", "y"), ("mid", "z")):
            writer.add_uint32(f"tokenizer.ggml.fim_{name}_token_id", tiny.ID[letter])

    with inferna.LLM(
        tiny.random_model(tmp_path / "m.gguf", edit=edit), temperature=0, max_tokens=8
    ) as llm:
        middle = llm("ab", suffix="cd")
        with serve(llm) as client:
            prompt = [llm.tokenize("", add_bos=True)[0], *map(tiny.ID.get, "xabycdz")]
            [choice] = client.post(
                "/v1/completions", json={"prompt": prompt, "max_tokens": 8}
            ).json()["choices"]
            ask = {"input_prefix": "a", "prompt": "b", "input_suffix": "cd"}
            assert client.post("/infill", json=ask).json()["content"] == choice["text"] == middle


@pytest.mark.parametrize("arch", ["llama", "gemma3", "mamba"])
def test_scores_are_those_of_generating_and_endings_share_their_start(tmp_path, arch):
    exact = {name: EXACT[name] for name in ("cache_type", "flash_attn")}
    with inferna.LLM(tiny.random_model(tmp_path / "m.gguf", arch), **exact) as llm:
        start = letters(200)
        reply = llm(start, raw=True, max_tokens=20, logprobs=True, seed=1)
        before = llm.status().tokens_processed
        texts = [
            start + "abc",
            start + reply,
            llm.tokenize(start + "xyz", add_bos=True),
            start + "q",
        ]
        scored = llm.score(texts, top_logprobs=2)
        assert llm.status().tokens_processed - before < 1.3 * 220
        assert [token.logprob for token in scored[1][-20:]] == pytest.approx(
            [token.logprob for token in reply.logprobs], abs=1e-3
        )
        assert [token.id for token in scored[2]] == texts[2][1:]
        assert scored[0][:180] == scored[3][:180] and len(scored[0][0].top_logprobs) == 2
        assert llm.score(["aA"])[0][-1].logprob == -math.inf
        for bad in ("text", [[10**9]], [""], [[]], [1.5]):
            with pytest.raises(InvalidArgumentError):
                llm.score(bad)


def test_parts_of_calls_come_only_on_request(llm):
    text = {"type": "string", "minLength": 60, "maxLength": 80}
    save = {"name": "save", "parameters": {"properties": {"text": text}, "required": ["text"]}}
    ask = {"tools": [save], "tool_choice": "save", "logprobs": True, "stream": True}
    assert [type(event) for event in llm("Save a story.", **ask).events()] == [inferna.ToolCall]
    stream = llm("Save a story.", **ask)
    parts = list(stream.parts())
    pieces = [part for part in parts if isinstance(part, inferna.ToolCallDelta)]
    [call] = stream.response().tool_calls
    assert len(pieces) > 5 and {(it.id, it.name) for it in pieces} == {(call.id, "save")}
    assert json.loads("".join(piece.arguments for piece in pieces)) == call.arguments
    assert [
        it for it in parts if isinstance(it, inferna.TokenLogprob)
    ] == stream.response().logprobs


@needs_shared
@pytest.mark.parametrize("name", ["Qwen3-Coder", "Qwen3.5-4B"])
def test_arguments_in_tags_come_as_pieces_of_json(model_file, name):
    template = (SHARED / "reference" / "templates" / f"{name}.jinja").read_text()
    fields = {"n": {"const": 7}, "text": {"type": "string", "pattern": '^(say "[a-z]{3}"\n){4}x$'}}
    save = {"name": "save", "parameters": {"properties": fields, "required": list(fields)}}
    with inferna.LLM(model_file, template=template, reasoning=False, temperature=0) as llm:
        *pieces, call = llm("Save it.", tools=[save], tool_choice="save", stream=True).parts()
    assert json.loads("".join(piece.arguments for piece in pieces)) == call.arguments
    assert len(pieces) > 8


@pytest.mark.parametrize("arch", ["llama", "gemma3", "mamba"])
def test_a_reproducible_reply_is_the_same_when_it_gives_way(tmp_path, arch):
    with inferna.LLM(tiny.random_model(tmp_path / "m.gguf", arch)) as llm:
        ask = {"reproducible": True, "seed": 1, "max_tokens": 300, "logprobs": True}
        alone = llm("a", **ask)
        with llm("b", stream=True, max_tokens=60_000):
            assert llm("a", **ask).logprobs == alone.logprobs


def test_a_truncated_conversation_is_mostly_cached(tiny_file):
    history, replies = [{"role": "system", "content": "be brief"}], []
    with inferna.LLM(tiny_file, n_ctx=1024) as llm:
        for turn in range(40):
            history.append(user(f"turn {turn}: the number {turn * 37}"))
            replies.append(llm.chat(history, max_tokens=12, truncate=True))
            history.append(replies[-1].message)
    cut = [reply.stats for reply in replies if reply.stats.truncated_tokens]
    assert sum(it.cached_tokens for it in cut) > 0.7 * sum(it.prompt_tokens for it in cut) > 0
    assert all(600 < it.prompt_tokens <= 1012 for it in cut)


@pytest.mark.download
def test_a_message_goes_on_with_one_of_the_choices(llm):
    begun = [{"role": "user", "content": "Hello"}]
    begun.append({"role": "assistant", "content": "The capital of France is"})
    reply = llm.chat(begun, continue_final_message=True, choices=[" Rome", " Paris"], temperature=0)
    assert reply == " Paris" and reply.choices[" Paris"] > 0.9
