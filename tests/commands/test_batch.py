"""`inferna batch`."""

import csv
import io
import json
import random
import shutil
import subprocess
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from inferna._rows import JsonLines, Table
from inferna.cli import main
from PIL import Image
from support import DATA, cli_command, companions, tiny, user, wait_until

ROWS = [["1", "Très bon, vraiment; à recommander"], ["2", 'Said "no"\nand left'], ["3", "{text}"]]
RATING = {
    "type": "object",
    "properties": {"stars": {"enum": [-1]}, "id": {"const": "=1+1"}},
    "required": ["stars", "id"],
}


@pytest.fixture
def batch(tmp_path, tiny_file, capsys, monkeypatch):
    """Runs the command on a file with these contents. Returns the exit code and the message."""
    monkeypatch.chdir(tmp_path)

    def run(name, data, out, *flags, model=tiny_file):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        command = ["batch", name, "-o", out, "-m", model, "--temp", "0", "-n", "4", *flags]
        return main(list(map(str, command))), capsys.readouterr().err

    return run


@pytest.fixture
def chooser(tmp_path):
    """A model that can end its reply, as a choice has to."""
    return tiny.random_model(tmp_path / "chooser.gguf", suppress=False)


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def read(path, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(
            map(json.loads, file) if path.suffix == ".jsonl" else csv.reader(file, **dialect)
        )


def test_rows_keep_their_order_and_fields_and_a_bad_one_stops_nothing(batch, tiny_llm, tmp_path):
    rows = [
        {"id": 7, "prompt": "a", "max_tokens": 90, "note": None},
        {"messages": [{"role": "user", "content": "b"}], "regex": "x"},
        {"prompt": "c", "top_p": 7},
        {"prompt": "d", "temprature": 1},
        {"id": "no prompt"},
        {"prompt": "e", "response_format": {"enum": [True]}},
    ]
    code, message = batch(
        "in.jsonl", lines(rows) + "\n{oops\n[1]", "out.jsonl", "--no-speculate", "-n", "20"
    )
    assert (code, message) == (0, "8 of 8 rows, 5 failed: out.jsonl\n")
    found = read(tmp_path / "out.jsonl")
    assert found[0] == rows[0] | {
        "reply": tiny_llm("a", temperature=0, max_tokens=90),
        "error": None,
    }
    assert (found[1]["reply"], found[5]["parsed"]) == ("x", True)
    causes = ["top_p", "did you mean temperature", "prompt or messages", "line 8", "line 9"]
    assert all(map(str.__contains__, filter(None, (row["error"] for row in found)), causes))


def test_parsed_fields_become_columns_and_never_formulas(batch, tmp_path):
    (tmp_path / "rating.json").write_text(json.dumps(RATING))
    model = tiny.random_model(tmp_path / "m.gguf", suppress=False)
    flags = ["--prompt", "Rate {{this}}: {text}", "--schema", "rating.json", "-n", "99"]
    assert batch("in.csv", table([["id", "text"], *ROWS]), "out.csv", *flags, model=model)[0] == 0
    header = ["id", "text", "stars", "reply_id", "error"]
    assert read(tmp_path / "out.csv") == [header, *([*row, "-1", "'=1+1", ""] for row in ROWS)]
    for choice in ("@SUM(A1)", " -2+3", "\t=1"):
        flags = [f"--choice={choice}", "-n", "20", "--overwrite"]
        batch("in.jsonl", lines([{"prompt": "+a"}]), "out.csv", *flags, model=model)
        assert read(tmp_path / "out.csv")[1] == [
            "'+a",
            f"'{choice}",
            json.dumps({choice: 1.0}, ensure_ascii=False),
            "",
        ]


CLEAN = [["id", "text"], *ROWS]
SAVED = {
    "semicolons": table(CLEAN, delimiter=";").encode("cp1252"),
    "unicode text": table(CLEAN, delimiter="\t").encode("utf-16"),
    "marked": table(CLEAN, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "old mac": table(CLEAN, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "stated": "sep=|\n" + table(CLEAN, delimiter="|"),
    "titled": table([["Text"], ["Reviews, 2026", ""], [], *CLEAN]),
    "gaps": table([["", ""], CLEAN[0], [], *ROWS, ["", ""], [" "]]),
    "typed": table([[" ID", " Text "], *ROWS]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it(batch, tmp_path, form):
    batch("clean.csv", table(CLEAN), "clean.jsonl", "-p", "{text}")
    assert batch("in.csv", SAVED[form], "out.jsonl", "-p", "{text}")[0] == 0
    clean, found = (
        [list(row.values()) for row in read(tmp_path / n)] for n in ("clean.jsonl", "out.jsonl")
    )
    assert found == clean and [row[:2] for row in found] == ROWS


def test_typed_rows(batch, tmp_path):
    batch("in.csv", 'prompt\nGood, but slow\n"Great" value\n5" nails\n', "one.jsonl")
    assert [row["prompt"] for row in read(tmp_path / "one.jsonl")] == [
        "Good, but slow",
        '"Great" value',
        '5" nails',
    ]
    batch("in.csv", "id;prompt\n1;a;b\n2\n3;c;;\n", "out.csv")
    found = read(tmp_path / "out.csv", delimiter=";")
    assert found[1][1] == "a;b" and "line 2 has 3 cells" in found[1][3]
    assert ["empty" in found[2][3], found[3][3]] == [True, ""]


@pytest.mark.parametrize(
    ("name", "data", "flags", "says"),
    [
        ("in.csv", "id,review\n1,a\n", ["-p", "{text}"], "columns seem to be: id, review"),
        ("in.csv", "text,Text\na,b\n", ["-p", "{text}"], "two columns named text"),
        ("in.csv", 'id,prompt\n1,"open\n2,b\n', [], "line 2"),
        ("in.csv", "prompt\n", [], "no rows"),
        ("in.csv", b"PK\3\4\0\0", [], "not a text file"),
        ("in.json", '[\n{"prompt": "a"}\n]', [], "one object on each line"),
        ("in.jsonl", '{"text": "a"}', [], "no row has a field named prompt"),
        ("in.jsonl", '{"text": "a"}', ["-p", 'As {"a": 1}: {text}'], "double literal braces"),
        ("in.jsonl", '{"prompt": "a"}', ["--regex", "("], "regex"),
    ],
)
def test_what_is_wrong_with_a_whole_file_is_named_at_once(batch, tmp_path, name, data, flags, says):
    code, message = batch(name, data, "out.csv", *flags)
    assert code == 1 and says in message and not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl"])
@pytest.mark.slow
def test_a_file_that_ends_at_any_byte_is_finished_exactly(batch, tmp_path, out):
    run = ("in.csv", table(CLEAN), out, "-p", "{text}")
    batch(*run)
    whole = (tmp_path / out).read_bytes()
    for length in range(0, len(whole) + 1, 3):
        (tmp_path / out).write_bytes(whole[:length])
        assert batch(*run)[0] == 0 and (tmp_path / out).read_bytes() == whole


def test_it_resumes_only_the_same_work(batch, tmp_path):
    run = ("in.csv", table(CLEAN), "out.csv", "-p", "{text}")
    batch(*run)
    whole = (tmp_path / "out.csv").read_bytes()
    other = tiny.random_model(tmp_path / "other.gguf", "gemma3")
    for says, (code, message) in [
        ("another model", batch(*run, model=other)),
        ("another prompt", batch(*run, "-p", "Now {text}")),
        ("another schema", batch(*run, "--schema", '{"type": "integer"}')),
        ("another temperature", batch(*run, "--temp", "1")),
        ("row 1 is not", batch("in.csv", table([CLEAN[0], *ROWS[1:]]), *run[2:])),
        (
            "cannot be resumed",
            (batch("mine.csv", "a", "x.csv") and batch(*run[:2], "mine.csv", *run[3:])),
        ),
        ("input itself", batch(*run[:2], "in.csv", *run[3:], "--overwrite")),
    ]:
        assert code == 1 and says in message
    assert (tmp_path / "out.csv").read_bytes() == whole
    longer = batch("in.csv", table([*CLEAN, ["4", "new"]]), *run[2:], "--n-threads", "1")
    assert longer == (0, "4 of 4 rows (3 from an earlier run), 0 failed: out.csv\n")


@pytest.mark.slow
def test_a_kill_loses_and_doubles_no_row(tiny_file, tmp_path):
    source, out = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text(lines({"id": i, "prompt": f"row {i}"} for i in range(3000)))
    command = cli_command("batch", source, "-o", out, "-m", tiny_file, "-n", "20")
    for size in (1, 20_000):
        with subprocess.Popen(command) as process:
            wait_until(lambda size=size: out.exists() and out.stat().st_size >= size)
            process.kill()
    assert out.read_text().count("\n") < 3000
    subprocess.run(command, check=True)
    assert [(row["id"], len(row["reply"])) for row in read(out)] == [(i, 20) for i in range(3000)]


def test_any_table_reads_back(tmp_path):
    rng, path = random.Random(0), tmp_path / "text"

    def cell():
        return "x" + "".join(
            rng.choices(
                ['"', ",", ";", "\t", "|", "\n", "\r\n", " ", "é", "text"], k=rng.randrange(4)
            )
        )

    for _ in range(500):
        header = rng.sample(["id", "when", "note"], rng.randrange(1, 4))
        header.insert(rng.randrange(len(header) + 1), "text")
        rows = [[cell() for _ in header] for _ in range(rng.randrange(1, 5))]
        title = [["Report"], []] * rng.randrange(2)
        path.write_bytes(table([*title, header, *rows], delimiter=rng.choice(",;\t|")).encode())
        records = [dict(zip(header, row, strict=True)) for row in rows]
        assert list(Table(path, "t", ["text"])) == [(record, None) for record in records]
        path.write_bytes(
            rng.choice(["\n", "\r\n\r\n", "\r"]).join(map(json.dumps, records)).encode()
        )
        assert list(JsonLines(path, "t")) == [(record, None) for record in records]


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv"])
def test_probabilities_are_written_and_numbers_pass_through(batch, chooser, tmp_path, out):
    numbers = "[0.1234567890123456789012, 1e400, 1.50, -0, 7]"
    data = f'{{"prompt": "a", "logprobs": true, "top_p": 0.90, "n": {numbers}}}\n'
    assert (
        batch(
            "in.jsonl", data + lines([{"prompt": "b", "choices": ["x", "y"]}]), out, model=chooser
        )[0]
        == 0
    )
    assert numbers in (tmp_path / out).read_text()
    rows = read(tmp_path / out)
    if out.endswith(".csv"):
        cells = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
        rows = [{k: json.loads(v) for k, v in row.items() if "prob" in k and v} for row in cells]
    assert len(rows[0]["reply_logprobs"]) == 4
    assert sum(rows[1]["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv"])
def test_failed_rows_are_counted_and_can_be_tried_again(batch, tmp_path, out):
    model = tiny.random_model(tmp_path / "model.gguf", "qwen2vl")
    companions.projector(tmp_path / "mmproj-F16.gguf", "qwen2vl_merger")
    rows = [
        {"messages": [user([{"type": "image", "image": path}])]}
        for path in ("late.png", "~nosuchuser/a.png")
    ]
    data = lines([rows[0], {"prompt": "a"}, rows[1]])

    def run(*flags):
        code, said = batch("in.jsonl", data, out, *flags, model=model)
        return code, said.splitlines()[-1].rpartition(", ")[2]

    assert run() == (0, f"2 failed: {out}")
    before = read(tmp_path / out)
    Image.new("RGB", (64, 64)).save(tmp_path / "late.png")
    assert run("--fail-on-error") == (3, f"2 failed: {out}")
    assert run("--retry-failed") == run() == (0, f"1 failed: {out}")
    after = read(tmp_path / out)
    assert len(after) == len(before) and after[-2:] == before[-2:] and after[-3] != before[-3]


@pytest.mark.parametrize("out", ["batch-v1.jsonl", "batch-v1.csv"])
def test_an_output_of_version_1_is_resumed(batch, chooser, tmp_path, out):
    for file in DATA.glob(f"{out}*"):
        shutil.copy(file, tmp_path)
    data = '{"prompt": "a", "price": 1.50}\n{"prompt": "b", "price": 1e3}\n'
    code, said = batch("in.jsonl", data * 2, out, "--choice", "x", "--choice", "y", model=chooser)
    assert (code, said) == (0, f"4 of 4 rows (2 from an earlier run), 0 failed: {out}\n")
    assert (tmp_path / out).read_bytes().startswith((DATA / out).read_bytes())


def test_parquet_keeps_its_types_and_is_resumed(batch, tiny_llm, tmp_path):
    columns = {
        "Text": ["a", None, "c"],
        "price": pa.array([Decimal("1.50"), None, Decimal(2)], pa.decimal128(5, 2)),
        "at": pa.array([1, 2, 3], pa.timestamp("ns")),
        "score": [float("nan"), 1.0, 2.0],
        "raw": [b"\xff", b"", None],
    }
    given = pa.table(columns)

    def run(rows, out, *flags):
        data = io.BytesIO()
        pq.write_table(given[:rows], data)
        return batch("in.parquet", data.getvalue(), out, "-p", "{text} {price}", *flags)

    assert run(2, "out.parquet") == (0, "2 of 2 rows, 1 failed: out.parquet\n")
    assert "3 of 3 rows (2 from an earlier run)" in run(3, "out.parquet")[1]
    found = pq.read_table(tmp_path / "out.parquet")
    assert found.select(["Text", "price", "at", "raw"]) == given.drop_columns("score")
    wanted = [tiny_llm(prompt, temperature=0, max_tokens=4) for prompt in ("a 1.50", "c 2.00")]
    assert found["reply"].to_pylist() == [wanted[0], None, wanted[1]]
    assert found["error"].to_pylist() == [None, "price: is missing from this row", None]

    assert run(1, "out.jsonl")[0] == 0
    [row] = read(tmp_path / "out.jsonl")
    assert (row["price"], row["score"], row["raw"], row["reply"]) == (1.5, None, "/w==", wanted[0])
    assert row["at"] == "1970-01-01 00:00:00.000000001"

    (tmp_path / "out.parquet.journal").unlink()
    assert "--overwrite" in run(3, "out.parquet")[1]
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 3
    pq.write_table(pa.table([["a"], ["b"]], ["prompt"] * 2), data := io.BytesIO())
    assert "two columns named prompt" in batch("in.parquet", data.getvalue(), "o.csv")[1]
    assert "in.parquet: is not whole Parquet" in batch("in.parquet", "a,b", "o.csv")[1]


def test_json_of_any_shape_is_written_as_parquet(batch, chooser, tmp_path):
    rows = [{"prompt": "a", "mixed": 1, "empty": {}, "": [1]}, {"prompt": "b", "mixed": "x"}]
    (tmp_path / "rating.json").write_text(json.dumps(RATING))
    flags = ["--schema", "rating.json", "-n", "99"]
    assert (
        batch("in.jsonl", lines(rows) + "not JSON\n", "out.parquet", *flags, model=chooser)[0] == 0
    )
    found = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert found.pop("error")[2].startswith("line 3 is not JSON")
    assert found == {
        "prompt": ["a", "b", None],
        "mixed": ["1", "x", None],
        "empty": ["{}", None, None],
        "": [[1], None, None],
        "stars": [-1, -1, None],
        "id": ["=1+1", "=1+1", None],
    }


def test_pictures_are_found_beside_the_table_or_in_it(batch, tmp_path):
    model = tiny.random_model(tmp_path / "model.gguf", "qwen2vl")
    companions.projector(tmp_path / "mmproj-F16.gguf", "qwen2vl_merger")
    (tmp_path / "data").mkdir()
    Image.new("RGB", (64, 64), "red").save(file := tmp_path / "data" / "red.png")
    flags = ["-p", "What?", "--image", "photo", "--logprobs"]
    assert batch("data/in.csv", "Photo\nred.png\nno.png\n", "a.jsonl", *flags, model=model)[0] == 0
    by_path, lost = read(tmp_path / "a.jsonl")
    assert "data/no.png" in lost["error"]

    data = io.BytesIO()
    pq.write_table(pa.table({"photo": [{"bytes": file.read_bytes(), "path": None}]}), data)
    assert batch("in.parquet", data.getvalue(), "b.parquet", *flags, model=model)[0] == 0
    [inside] = pq.read_table(tmp_path / "b.parquet").to_pylist()
    assert inside["logprobs"][0]["logprob"] == pytest.approx(by_path["logprobs"][0]["logprob"])
    assert "--image: this model takes no" in batch("in.csv", "photo\na\n", "c.csv", *flags)[1]


@pytest.mark.download
def test_choices_classify(batch, llm, model_file, tmp_path):
    texts = ["The striker scored a goal.", "Simmer the onions in butter."]
    data = table([["text"], *([text] for text in texts)])
    flags = ["-p", "{text}", "--choice", "sport", "--choice", "cooking"]
    assert batch("in.csv", data, "out.jsonl", *flags, model=model_file)[0] == 0
    rows, wanted = read(tmp_path / "out.jsonl"), llm.classify(texts, ["sport", "cooking"])
    assert [row["reply"] for row in rows] == ["sport", "cooking"]
    for row, result in zip(rows, wanted, strict=True):
        assert row["probabilities"] == pytest.approx(result.probabilities, abs=0.02)
    assert "--top-k: cannot be used" in batch("in.csv", data, "new.csv", *flags, "--top-k", 3)[1]
