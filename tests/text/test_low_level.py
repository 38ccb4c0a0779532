"""Models, contexts, batches, samplers, drafts and GGUF files."""

import json
import random
from dataclasses import dataclass

import gguf
import inferna
import jsonschema
import numpy as np
import pytest
from inferna import (
    Batch,
    Context,
    ContextParams,
    GGUFContext,
    InvalidArgumentError,
    Model,
    NgramCache,
    SamplerChain,
    Speculative,
    SpeculativeParams,
    json_schema_to_grammar,
)
from support import ANSWER, QUESTION, output, python, tiny


@pytest.fixture(scope="module")
def model(model_file):
    return Model.builder(model_file).gpu_layers(35).use_mmap(True).build()


def test_names_from_both_documents_are_one_class():
    from inferna.llama import llama_cpp

    assert llama_cpp.LlamaModel is Model and inferna.LlamaContext is Context
    assert inferna.LlamaContextParams is ContextParams


def test_a_loop_of_ones_own_writes_what_the_engine_does(model, llm):
    assert (model.vocab_size(), model.embedding_dim()) == (49152, 576)
    prompts = ["Monday, Tuesday,", "1, 2, 3,", "The opposite of hot is"]
    context, chain = Context(model, ContextParams(n_batch=4)), SamplerChain().add_greedy()
    batch, written = Batch(max_tokens=64, n_sequences=3), [[], [], []]
    for sequence, prompt in enumerate(prompts):
        batch.add_sequence(sequence, model.tokenize(prompt))
    for _ in range(2):
        context.decode_batch(batch)
        batch.clear()
        for sequence, tokens in enumerate(written):
            tokens.append(context.sample(chain, sequence))
            assert tokens[-1] == context.logits(sequence).argmax()
            batch.add_sequence(sequence, np.array(tokens[-1:]))
    expected = llm.batch(prompts, raw=True, temperature=0, max_tokens=2)
    assert list(map(model.detokenize, written)) == expected
    assert context.generate(QUESTION, 20, chain) == ANSWER
    assert context.tokens(1) == [*model.tokenize(prompts[1]), written[1][0]]


def test_truncating_returns_to_an_earlier_state(tiny_file):
    context = Context(Model.load(tiny_file))
    context.decode([1, 280, 281])
    before = context.logits()
    context.decode([282] * 2000)
    context.truncate(2)
    with pytest.raises(InvalidArgumentError, match="no logits"):
        context.logits()
    context.decode([281])
    assert context.logits() == pytest.approx(before, abs=0.01)


@pytest.mark.parametrize(
    ("add", "options"),
    [
        (lambda c: c.add_top_k(3), {"top_k": 3}),
        (lambda c: c.add_top_p(0.6), {"top_p": 0.6}),
        (lambda c: c.add_min_p(0.3), {"min_p": 0.3}),
        (lambda c: c.add_typical(0.4), {"typical_p": 0.4}),
        (lambda c: c.add_top_n_sigma(1), {"top_n_sigma": 1}),
        (lambda c: c.add_xtc(0.9, 0.05), {"xtc_probability": 0.9, "xtc_threshold": 0.05}),
        (lambda c: c.add_dry(3, allowed_length=1), {"dry_multiplier": 3, "dry_allowed_length": 1}),
        (lambda c: c.add_penalties(repeat=2), {"repeat_penalty": 2}),
        (lambda c: c.add_mirostat(tau=1), {"mirostat": 2, "mirostat_tau": 1}),
        (lambda c: c.add_temperature(0.3), {"temperature": 0.3}),
    ],
)
def test_each_sampler_is_the_option_of_that_name(tiny_file, add, options):
    context = Context(Model(tiny_file))
    plain = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 5, "reproducible": True}
    chained = context.generate("a", 60, add(SamplerChain()).add_dist(5), reproducible=True)
    assert (
        chained
        == context.generate("a", 60, **plain | options)
        != context.generate("a", 60, **plain)
    )


def test_drafts(model):
    target, tokens = Context(model), model.tokenize("1, 2, 3, 4, 5, 6,")
    by_model = Speculative(SpeculativeParams(n_max=6, p_min=0.5), target, Context(model))
    assert model.detokenize(by_model.draft(tokens[:-1], tokens[-1])) == " 7, 8,"
    unsure = model.tokenize("My friend")
    assert by_model.draft(unsure[:-1], unsure[-1]) == []
    by_repeats = Speculative(SpeculativeParams(n_max=3, n_min=1), target)
    assert by_repeats.draft([5, 6, 7, 8, 9, 1, 5], 6) == [7, 8, 9]
    assert by_repeats.draft(prompt_tokens=[1, 2, 3, 4], last_token=5) == []

    cache = NgramCache()
    cache.update([1, 2, 3, 9, 1, 2, 4, 5, 1, 2, 4, 6], ngram_min=2, ngram_max=3)
    assert (cache.draft([7, 1, 2], 1), cache.draft([9, 1, 2], 2), cache.draft([8])) == (
        [4],
        [4, 6],
        [],
    )


def test_a_draft_model_changes_no_reply(tiny_file, tmp_path):
    prompts, options = ["a", "b" * 200], {"max_tokens": 300, "temperature": 0.3, "seed": 1}
    with inferna.LLM(tiny_file, speculate=False, **options) as llm:
        expected = list(map(llm, prompts))
    with inferna.LLM(tiny_file, speculate=False, draft_model=tiny_file, **options) as llm:
        assert list(map(llm, prompts)) == expected
        assert llm.status().accepted_tokens > 0


def test_a_draft_model_that_cannot_work_is_refused(model_file, tiny_file, tmp_path):
    recurrent = tiny.random_model(tmp_path / "m.gguf", "mamba")
    for model, draft, says in [
        (model_file, tiny_file, "another vocabulary"),
        (tiny_file, recurrent, "taken back"),
        (recurrent, tiny_file, "n_parallel"),
    ]:
        with pytest.raises(InvalidArgumentError, match=f"draft_model: .*{says}"):
            inferna.LLM(model, draft_model=draft, n_parallel=1)


@pytest.mark.parametrize("arch", ["llama", "gemma3", "mamba", "jamba"])
@pytest.mark.slow
def test_no_sequence_of_calls_aborts(tmp_path, arch):
    code = """
        import random, sys
        from inferna import *

        choose = random.Random(0).choice
        number = lambda: choose([0, 0, 1, 1, 1, 2, 3, 7, 300, 999, -1, 2**31, 2**70, None, 0.5])
        tokens = lambda: choose([[], [number()], [280], [281] * 5, [3] * choose([40, 600]), "ab"])
        names = ContextParams.__slots__[:3]
        sizes = lambda: {name: choose([None, None, number()]) for name in names}
        now = {"model": Model(sys.argv[1]), "batch": Batch(999, 4), "chain": SamplerChain()}
        now["context"] = Context(now["model"])
        now["drafter"] = Speculative(SpeculativeParams(), now["context"])
        calls = [
            lambda: now.update(context=Context(now["model"], ContextParams(**sizes()))),
            lambda: now.update(model=Model(sys.argv[1])),
            lambda: now.update(batch=Batch(number(), number())),
            lambda: now.update(drafter=Speculative(
                SpeculativeParams(n_max=number(), p_min=0),
                now["context"],
                choose([None, now["context"]]),
            )),
            lambda: choose([now["context"].close, now["context"].clear, now["batch"].clear])(),
            lambda: getattr(now["chain"], choose(["add_top_k", "add_dry", "add_xtc"]))(number()),
        ] + 4 * [
            lambda: now["batch"].add_sequence(number(), tokens()),
            lambda: now["context"].decode_batch(now["batch"]),
            lambda: now["context"].decode(tokens(), number()),
            lambda: now["context"].truncate(number(), number()),
            lambda: now["context"].sample(now["chain"], number()),
            lambda: now["context"].generate("a", 2, now["chain"]),
            lambda: now["drafter"].draft(tokens(), number()),
        ]
        worked = 0
        for _ in range(1500):
            try:
                choose(calls)()
                worked += 1
            except InfernaError as error:
                assert not isinstance(error, EngineError), error
        print(worked)
    """
    assert (
        int(output(python(code, tiny.random_model(tmp_path / "m.gguf", arch, window=2048)))) > 200
    )


def test_metadata_is_edited_and_written_with_every_tensor(tmp_path):
    path = tiny.random_model(tmp_path / "m.gguf")
    tensors = [tensor.data.copy() for tensor in gguf.GGUFReader(path).tensors]
    file = GGUFContext.from_file(path)
    assert file.get_all_metadata()["tokenizer.ggml.tokens"] == tiny.TOKENS
    assert file.get_all_tensor_info()[0]["shape"] == [32, len(tiny.TOKENS)]
    edits = {"general.name": "名前", "llama.context_length": 99, "x.big": 2**40, "x.flag": True}
    edits |= {"x.numbers": [0.7, 2.0], "x.words": ["a", ""], "x.below": [-1, 1]}
    for key, value in edits.items():
        file.set_value(key, value)
    assert file.remove_key("tokenizer.chat_template") and not file.remove_key("absent")
    for _ in range(2):
        file.write_to_file(path)
    written = gguf.GGUFReader(path)
    assert edits.items() <= GGUFContext(path).get_all_metadata().items()
    assert written.fields["general.name"].contents() == "名前"
    assert all(map(np.array_equal, tensors, (tensor.data for tensor in written.tensors)))
    with inferna.LLM(path) as llm:
        assert (llm.n_ctx, llm.get_chat_template()) == (99, None)
    for key, value in [
        ("general.alignment", 3),
        ("", 1),
        ("llama.block_count", "1"),
        ("llama.block_count", -1),
        ("y", [1, "a"]),
        ("y", None),
        ("y", "\0"),
    ]:
        with pytest.raises(InvalidArgumentError):
            file.set_value(key, value)


@dataclass
class Point:
    x: int
    tags: tuple[bool, bool]


def test_a_schemas_grammar_is_accepted_and_enforced(llm):
    schema = {
        "type": "object",
        "properties": {
            "code": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{4}$"},
            "age": {"type": "integer", "minimum": 3, "maximum": 120},
            "kinds": {"type": "array", "items": {"$ref": "#/$defs/kind"}, "maxItems": 2},
        },
        "required": ["code", "age", "kinds"],
        "$defs": {"kind": {"enum": ["a", "é"]}},
    }
    seed = random.Random(0).randrange
    for _ in range(3):
        reply = llm(
            "Any JSON.", grammar=json_schema_to_grammar(schema), temperature=1.5, seed=seed(99)
        )
        jsonschema.validate(json.loads(reply), schema)
    assert json.loads(
        llm("A point.", grammar=json_schema_to_grammar(Point), temperature=0)
    ).keys() == {"x", "tags"}
    for longest in (
        {"type": "string", "maxLength": 1000},
        {"type": "array", "items": {}, "maxItems": 1000},
    ):
        assert llm("Hi", grammar=json_schema_to_grammar(longest), max_tokens=1)[0] in '"['


@pytest.mark.parametrize(
    ("schema", "says"),
    [
        ({"type": "number", "minimum": 0}, "minimum"),
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"properties": {"a": {"type": "string", "maxLength": 50000}}}, "maxLength"),
        ({"type": "string", "pattern": "^(?=a)b$"}, "pattern"),
        ({"$ref": "#/absent"}, "absent"),
    ],
)
def test_a_schema_that_gbnf_would_weaken_is_refused(capfd, schema, says):
    with pytest.raises(InvalidArgumentError, match=f"schema: .*{says}"):
        json_schema_to_grammar(schema)
    assert capfd.readouterr().err == ""
