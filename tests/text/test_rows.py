"""Many rows in one call: tables, templates, failures and progress."""

import asyncio
import datetime
import itertools
import random
import sys

import inferna
import numpy as np
import pandas as pd
import pexpect
import polars as pl
import pyarrow as pa
import pytest
from inferna import ContextOverflowError, InvalidArgumentError
from inferna._template import Template
from PIL import Image
from support import EXACT, companions, letters, tiny, user, wait_until_idle

COLUMNS = {
    "Review Text": ["good {day}", None, "bad"],
    "day": [datetime.date(2024, 5, day) for day in (1, 2, 3)],
    "unused": [b"\xff"] * 3,
}
TEMPLATE = "{{{review_text}}} on {day}"
PROMPTS = ["{good {day}} on 2024-05-01", "{bad} on 2024-05-03"]
TABLES = {
    "pandas": lambda: pd.DataFrame(COLUMNS, index=[7, 7, 3]),
    "pandas with NA": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "arrow": lambda: pa.table(COLUMNS),
    "dicts": lambda: iter(pa.table(COLUMNS).to_pylist()),
}


@pytest.fixture(scope="module")
def model(tiny_file):
    with inferna.LLM(tiny_file, n_ctx=512, max_tokens=3, cache_type="f32", temperature=0) as llm:
        yield llm


def seen(reply):
    """What tells one prompt from another."""
    return reply.stats.prompt_tokens, pytest.approx(reply.logprobs[0].logprob, abs=1e-3)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_template_is_filled_from_any_table(model, table):
    first, missing, last = model.batch(
        table(), template=TEMPLATE, system="Be brief.", logprobs=True, return_exceptions=True
    )
    system = {"role": "system", "content": "Be brief."}
    wanted = [model([system, user(prompt)], logprobs=True) for prompt in PROMPTS]
    assert [seen(first), seen(last)] == [seen(reply) for reply in wanted]
    assert isinstance(missing, InvalidArgumentError)
    assert str(missing) == "review_text: is missing from this row"


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series, pa.array])
def test_a_column_is_the_prompts_or_fills_the_one_field(model, column):
    assert model.batch(column(["ab", "cd"])) == [model("ab"), model("cd")]
    assert model.batch(column([12, 345]), template="n={n}") == [model("n=12"), model("n=345")]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_is_never_taken_for_the_names_of_its_columns(model, table):
    with pytest.raises(InvalidArgumentError, match=r"^prompts: is a table, of Review.*template"):
        model.batch(table(COLUMNS))
    with pytest.raises(InvalidArgumentError, match=r"^prompts: has no column named text, in Rev"):
        model.batch(table(COLUMNS), template="{text}")
    with pytest.raises(InvalidArgumentError, match=r"^texts: is a table"):
        model.score(table(COLUMNS))


@pytest.mark.parametrize(
    ("rows", "options", "says"),
    [
        (pl.LazyFrame(COLUMNS), {"template": "{day}"}, "prompts: is a lazy table"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {"template": "{a}"}, "prompts: has several"),
        (["a"], {"template": "no field"}, "template: must name a field"),
        (["a"], {"template": '{"a": 1}'}, 'template: {"a": 1} is no field'),
        (["a"], {"template": "{a} {b}"}, r"prompts\[0\]: must be a dict with a, b"),
        ([b"a"], {"template": "{a}"}, r"prompts\[0\]: a: is not text"),
        (["a", " "], {"template": "{a}!"}, r"prompts\[1\]: a: is empty"),
        (["a"], {"prompt": "{a}"}, "prompt: no such option; did you mean template"),
        (["a"], {"sytem": "a"}, "sytem: no such option; did you mean system"),
        (["a"], {"system": 1}, "system: must be a str"),
        (["a"], {"image": "a"}, "image: needs a template"),
        (["a"], {"image": "a", "template": "What?"}, "image: .* takes no pictures"),
        (["a"], {"top_p": 2, "return_exceptions": True}, "top_p: "),
    ],
)
def test_what_cannot_be_run_is_named(model, rows, options, says):
    with pytest.raises(InvalidArgumentError, match=f"^{says}"):
        model.batch(rows, **options)


def test_any_template_gives_its_text_with_the_fields_in_it():
    rng = random.Random(1)
    pieces = {"{{": "{", "}}": "}", "{}": "{}", "{a}": "{b}", "{ B }": "}{", "é ": "é "}
    for _ in range(300):
        chosen = rng.choices(list(pieces), k=rng.randrange(8))
        filled = Template("".join(chosen)).fill({"a": "{b}", "b": "}{"})
        assert filled == "".join(map(pieces.get, chosen))


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_bad_row_has_its_error_in_its_place(model, asynchronous):
    rows = [letters(8, seed) for seed in range(300)]
    rows[0], rows[150], rows[299] = None, "x" * 600, ""

    def run(**options):
        if asynchronous:
            return asyncio.run(model.abatch(rows, **options))
        return model.batch(rows, **options)

    replies = run(return_exceptions=True)
    failed = {at: type(reply) for at, reply in enumerate(replies) if not isinstance(reply, str)}
    assert failed == {0: InvalidArgumentError, 150: ContextOverflowError, 299: InvalidArgumentError}
    assert replies[298] == model(rows[298]) and replies[150].n_ctx == 512

    rows[0] = "a"
    wait_until_idle(model)
    before = model.status().tokens_processed
    with pytest.raises(ContextOverflowError, match=r"^prompts\[150\]: the prompt has"):
        run()
    assert model.status().tokens_processed == before


def test_a_reply_that_fails_as_it_is_written_stops_no_other(tmp_path):
    path = tiny.random_model(tmp_path / "model.gguf")
    tiny.poison(path, "q")
    with inferna.LLM(path, max_tokens=1) as llm:
        good, bad = llm.batch(["a", "q"], return_exceptions=True)
        assert isinstance(good, str) and isinstance(bad, inferna.EngineError)
        with pytest.raises(inferna.EngineError, match=r"^prompts\[1\]"):
            llm.batch(["a", "q"])


def test_rows_come_as_they_finish_and_an_endless_source_is_read_in_step(model):
    source = itertools.count()
    rows = model.batch_as_completed("" if n == 5 else f"row {n}" for n in source)
    found = dict(itertools.islice(rows, 300))
    assert isinstance(found.pop(5), InvalidArgumentError)
    assert all(found[at] == model(f"row {at}") for at in list(found)[::40])
    rows.close()
    assert next(source) <= 300 + 256
    wait_until_idle(model)


async def test_cancelling_a_task_cancels_its_rows(tiny_llm):
    task = asyncio.create_task(tiny_llm.abatch(["a"] * 300, ignore_eos=True))
    while not tiny_llm.status().running:
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    wait_until_idle(tiny_llm)
    assert tiny_llm.status().tokens_processed < 100 * tiny_llm.n_ctx
    rows = tiny_llm.abatch_as_completed(["a", "b"], max_tokens=1)
    assert sorted([at async for at, _ in rows]) == [0, 1]


def test_a_column_of_pictures(tmp_path):
    path = tiny.random_model(tmp_path / "model.gguf", "qwen2vl")
    companions.projector(tmp_path / "mmproj-F16.gguf", "qwen2vl_merger")
    picture, file = Image.new("RGB", (64, 64), "red"), tmp_path / "red.png"
    picture.save(file)
    cells = [picture, file, str(file), file.read_bytes(), {"bytes": file.read_bytes()}, "no.png"]
    with inferna.LLM(path, max_tokens=1, **EXACT) as llm:
        *replies, lost = llm.batch(
            pd.DataFrame({"photo": cells}), template="What?", image="photo", return_exceptions=True
        )
        parts = [{"type": "image", "image": picture}, {"type": "text", "text": "What?"}]
        assert list(map(seen, replies)) == [seen(llm([user(parts)]))] * 5
    assert isinstance(lost, inferna.FileError) and "no.png" in str(lost)


@pytest.mark.parametrize("progress", [True, False])
def test_a_terminal_shows_progress(tiny_file, progress):
    code = f"import inferna; inferna.LLM({str(tiny_file)!r}, max_tokens=1)"
    code += f".batch(['', 'a', 'b'], return_exceptions=True, progress={progress})"
    shown = pexpect.spawn(sys.executable, ["-c", code], env={}, encoding="utf-8").read()
    assert ("1 of 3 rows, 1 failed" in shown) if progress else shown == ""
