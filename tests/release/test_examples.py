"""The examples in our docs, and in the documents that specify the product, run as written."""

import ast
import json
import os
import re
import runpy
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import inferna
import inferna.agents
import nbformat
import pytest
from inferna.models import convert_model, resolve_model
from langchain_core.prompts import PromptTemplate
from PIL import Image
from support import ANSWER, MODEL, QUESTION, ROOT, cli, output, python, sound, tiny
from support.selection import needs_shared

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SPEC = ROOT.parent / "shared" / "spec"


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if "```python" in p.read_text() and p.name != "notebook.md"],
    ids=lambda p: p.name,
)
def test_a_page_of_the_docs(page, model_file):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert output(python(code.replace("smollm2:360m", "smollm2:135m")))


@pytest.mark.download
@pytest.mark.slow
def test_the_notebook_labels_extracts_and_clusters(tmp_path, monkeypatch):
    text = (ROOT / "docs/notebook.ipynb").read_text()
    assert text == runpy.run_path(ROOT / "tools/generate_notebook.py")["notebook"]()
    book = nbformat.reads(text, 4)
    book.cells.append(nbformat.v4.new_code_cell("print(table.to_json(orient='records'))"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
    nbformat.write(book, file := tmp_path / "book.ipynb")
    assert python("from nbclient.cli import main; main()", "--inplace", file).returncode == 0
    shown = [out for cell in nbformat.read(file, 4).cells for out in cell.get("outputs", ())]
    assert any("of 7 rows, 1 failed" in out.text for out in shown if out.name == "stderr")
    rows = json.loads(shown[-1].text)
    assert [row["order"] for row in rows] == [1042, 2210, 3187, 4555, 5903, 6021]
    assert [row["label"] for row in rows] == ["payment", "delivery", "software"] * 2
    groups = [row["group"] for row in rows]
    assert len(set(groups)) == 3 and groups[2] == groups[5] != groups[0] == groups[3]


@pytest.mark.parametrize(
    ("command", "stdin", "expected"),
    [
        (["extract", MODEL, "Ada is 36."], "", "Ada is 36"),
        (["tools", MODEL, "What is 12 times 7?"], "", "multiply("),
        (["batch", MODEL], f"\n{QUESTION}\n", f'2: "{ANSWER}'),
        (["search", "a pet"], "tax law\nmy small kitten\n", "kitten"),
        (["transcribe", sound.TINY, sound.JFK], "", "my fellow Americans"),
        pytest.param(
            ["describe", "HuggingFaceTB/SmolVLM-256M-Instruct", "red.png", "What colour is it?"],
            "",
            "red",
            marks=pytest.mark.full,
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
@pytest.mark.download
def test_an_example_of_the_crate(tmp_path, command, stdin, expected):
    Image.new("RGB", (64, 64), "red").save(tmp_path / "red.png")
    result = crate_example(*command, input=stdin, cwd=tmp_path)
    assert expected.lower() in result.lower()


@pytest.mark.full
def test_the_crates_example_draws(sdxs, tmp_path):
    crate_example("draw", sdxs, "a boat", tmp_path / "boat.png")
    with Image.open(tmp_path / "boat.png") as picture:
        assert picture.size == (512, 512)


def crate_example(name, *arguments, **settings):
    """`cargo test` builds them."""
    built = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "release")
    if not (built / "examples" / name).exists():
        pytest.skip("the crate's examples are not built")
    worker = {"INFERNA_SD_WORKER": str(built / "inferna-sd-worker")}
    command = [built / "examples" / name, *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | worker, **settings)


@pytest.fixture(scope="session")
def embedder_file():
    return resolve_model("sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture
def workplace(tmp_path, monkeypatch, embedder_file, hub):
    """A folder and a hub that have the models that the specification names."""
    (tmp_path / "models").mkdir()
    model = tiny.scripted_model(tmp_path / "model.gguf")
    for name in ("llama", "llama-3b", "llama-1b", "any", "Llama-3.2-1B-Instruct-Q8_0"):
        (tmp_path / "models" / f"{name}.gguf").symlink_to(model)
    for name in ("models/bge-small", "models/bge-small-en-v1.5-q8_0", "embedding-model"):
        (tmp_path / f"{name}.gguf").symlink_to(embedder_file)
    (tmp_path / "docs").mkdir()
    for name in ("docs/setup.md", "file.md", "guide.md", "faq.md", "corpus.txt"):
        (tmp_path / name).write_text("Cats and kittens\n")
    files = [f"Llama-3.2-1B-Instruct-{kind}.gguf" for kind in ("Q4_K_M", "Q8_0")]
    hub.add("bartowski/Llama-3.2-1B-Instruct-GGUF", dict.fromkeys(files, model.read_bytes()))
    monkeypatch.chdir(tmp_path)


def read(document):
    text = (SPEC / f"{document}.txt").read_text().replace("CyllamaLLM", "InfernaLLM")
    # LangChain has since moved these.
    text = text.replace("from langchain.chains", "from langchain_classic.chains")
    text = text.replace("from langchain.", "from langchain_core.")
    return re.sub("cyllama|mullama", "inferna", text)


def statements(document, first, last):
    """The Python between two lines. The documents are plain text: prose is what does not parse."""
    section = read(document).rsplit(f"\n{first}\n", 1)[1].split(f"\n{last}\n")[0]
    found = []
    for paragraph in re.split(r"\n\n(?! )", section):
        # Mullama's guide also has each example in Node and in Rust.
        if document.startswith("mullama") and re.search(r";|^Node\.js", paragraph):
            continue
        try:
            body = ast.parse(paragraph).body
        except SyntaxError:
            assert not re.search(r"^\w+ = |^from \w+ import|^print\(", paragraph, re.MULTILINE)
            continue
        found += [s for s in body if not isinstance(getattr(s, "value", None), ast.Name)]
    assert found
    return [compile(ast.Module([statement], []), document, "exec") for statement in found]


@needs_shared
@pytest.mark.parametrize(
    ("document", "first", "last", "holds"),
    [
        ("inferna-readme", "Quick start", "Framework integrations", "responses == [REPLY] * 3"),
        ("inferna-readme", "Utilities", "Multi-GPU", "metadata['general.name'] == 'Tiny'"),
        ("mullama-guide", "Model", "Design Patterns", "(response, len(embedding)) == (REPLY, 384)"),
        ("inferna-readme", "RAG", "RAG as an agent tool:", "response.text == REPLY and results"),
        ("mullama-guide", "Builder Pattern", "Result-Based Error Handling", "model.tokenize('a')"),
        ("cyllama-guide", "Quick Start", "Framework Integrations", "''.join(chunks) == REPLY"),
        (
            "cyllama-guide",
            "Configuration Options",
            "How LLM Generation Works",
            "config.top_k == 40",
        ),
        ("cyllama-guide", "Performance Optimization", "Import Errors", "config.repeat_penalty > 1"),
    ],
)
def test_python_in_the_specification(workplace, document, first, last, holds):
    # The examples take these for granted.
    names = {"LLM": inferna.LLM, "ctx_target": inferna.Context(inferna.Model("model.gguf"))}
    names |= dict.fromkeys(
        ["tokens", "input_tokens", "prompt_tokens", "tokens_a", "tokens_b"], (7, 8, 9)
    )
    names |= {"last_token": 7, "Model": inferna.Model}
    for statement in statements(document, first, last):
        exec(statement, names)
    assert eval(holds, names | {"REPLY": "green blue"})


@needs_shared
def test_the_specifications_gpu_examples_are_refused_only_for_absent_gpus(workplace):
    names, refused = {}, []
    for statement in statements("inferna-readme", "Multi-GPU", "Split modes:"):
        try:
            exec(statement, names)
        except inferna.InvalidArgumentError as error:
            refused.append(str(error).split(":")[0])
    assert refused == ["main_gpu", "split_mode", "tensor_split", "tensor_split"]


@needs_shared
def test_commands_in_the_specification(workplace):
    text = read("inferna-readme") + read("mullama-guide")
    pattern = r"^inferna ((?:gen|chat|run|show|info|memory|embed|rag)\b.*)"
    commands = dict.fromkeys(re.findall(pattern, text.replace("\\\n", ""), re.MULTILINE))
    assert len(commands) > 10
    for command in commands:
        result = cli(*shlex.split(command, comments=True), stdin="Hello")
        assert result.returncode == 0 and result.stdout, (command, result.stderr)


@needs_shared
@pytest.mark.download
def test_speech_in_the_specification(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    convert_model(sound.TINY, "models/ggml-base.en.bin")
    sound.ffmpeg("-i", sound.JFK, "audio.wav")
    names = {"load_audio_as_16khz_float32": inferna.whisper.load_audio}
    for statement in statements("inferna-readme", "Speech recognition", "See Whisper docs."):
        exec(statement, names)
    assert re.match(r"\[0\.\d\ds - [\d.]+s\] And so", capsys.readouterr().out)
    [command] = re.findall(r"^inferna (transcribe .*)", read("inferna-readme"), re.MULTILINE)
    assert sound.words(output(cli(*command.split()))) == sound.words(sound.JFK_TEXT)


@needs_shared
@pytest.mark.full
def test_images_in_the_specification(sdxs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inferna.sd.convert_model(sdxs, "models/sd.gguf", "q8_0")
    for name in ("sd_xl_turbo_1.0.q8_0", "sd-v1-5"):
        (tmp_path / "models" / f"{name}.gguf").symlink_to("sd.gguf")
    names = {}
    for statement in statements("inferna-readme", "Stable Diffusion", "CLI:"):
        exec(statement, names)
    names["ctx"].close()
    assert [inferna.sd.SDImage("output.png").width, names["images"][0].width] == [512, 512]
    inferna.sd.SDImage(names["image"].to_numpy()[:64, :64]).save("input.png")
    commands = re.findall(
        r"^inferna (sd .*)", read("inferna-readme").replace("\\\n", ""), re.MULTILINE
    )
    assert len(commands) == 4
    for line in commands:
        # Two pictures of the full size have been drawn, at up to a minute each.
        assert output(cli(*shlex.split(line), *(["-W", 64, "-H", 64] if "txt2img" in line else [])))


@needs_shared
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("document", "first", "last"),
    [
        ("inferna-readme", "Framework integrations", "Speech recognition"),
        ("inferna-readme", "RAG as an agent tool:", "Utilities"),
        pytest.param(
            "cyllama-guide", "Framework Integrations", "Advanced Features", marks=pytest.mark.full
        ),
    ],
)
def test_agents_and_integrations_in_the_specification(
    workplace, model_file, monkeypatch, document, first, last
):
    for name in ("model.gguf", "models/llama.gguf", "models/strong.gguf"):
        Path(name).unlink(missing_ok=True)
        Path(name).symlink_to(model_file)
    worker = inferna.agents.ReActAgent(inferna.LLM(model_file), max_tokens=30)
    names = {
        "researcher": worker,
        "coder": worker,
        "prompt_template": PromptTemplate.from_template("Define {topic} in five words."),
    }
    replies, results, read_reply = [], {}, inferna.Response._from_json

    def recorded(*args):
        replies.append(read_reply(*args))
        return replies[-1]

    monkeypatch.setattr(inferna.Response, "_from_json", recorded)
    for statement in statements(document, first, last):
        exec(statement, names)
        if "result" in names:
            results[id(names["result"])] = names["result"]
    assert results
    for result in results.values():
        if isinstance(result, str):
            assert result and result in replies
        else:
            # The model is too small to be right, but each run took a well-formed step.
            assert result.metrics.generated_tokens > 0 and result.stop_reason != "invalid"


@pytest.mark.parametrize(
    ("program", "arguments", "expected"),
    [
        ("calculator.py", [], "9717"),
        ("search_folder.py", ["notes", "When is the boiler due for its service?"], "March"),
        ("meeting_notes.py", [sound.JFK], "summary"),
    ],
)
@pytest.mark.full
def test_an_example_program(tmp_path, program, arguments, expected):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "house.md").write_text("The boiler is due for its service in March.")
    (tmp_path / "notes" / "car.md").write_text("The car needs new tyres before winter.")
    result = subprocess.run(
        [sys.executable, ROOT / "examples" / program, *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert expected in output(result)


@pytest.mark.full
def test_the_support_assistant_decides_on_a_refund_after_a_restart(tmp_path):
    program = ROOT / "examples" / "support_assistant.py"

    def talk(typed):
        command = [sys.executable, program]
        said = subprocess.run(command, cwd=tmp_path, input=typed, capture_output=True, text=True)
        with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
            return output(said), db.execute("SELECT id FROM orders WHERE refunded").fetchall()

    said, refunded = talk("When is the shop open?\nRefund order 2.\n")
    assert "9" in said and "Allow refund {'order': 2}?" in said and refunded == []
    assert talk("y\nThanks, that is all.\n")[1] == [(2,)]
    assert len(program.read_text().splitlines()) < 100


@pytest.mark.full
def test_meeting_notes_of_a_transcript_three_times_the_context(model_file):
    example = runpy.run_path(str(ROOT / "examples" / "meeting_notes.py"))
    with inferna.LLM(model_file, n_ctx=768) as llm:
        lines = sound.SENTENCES * 12
        assert len(llm.tokenize("\n".join(lines))) > 3 * llm.n_ctx
        notes = example["take_notes"](llm, lines)
        assert isinstance(notes, example["Notes"]) and notes.summary
        assert llm.status().tokens_processed > 3 * llm.n_ctx
