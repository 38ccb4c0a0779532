"""Every public input, at any size. Run as a program, it prints what one costs."""

import contextlib
import csv
import io
import json
import resource
import sys
import time
from functools import cached_property, partial
from pathlib import Path

import inferna
import numpy as np
from inferna import sd
from inferna.cli import main
from inferna.rag import RAG, Embedder, Reranker, load_document
from PIL import Image

from . import companions, sound, tiny, user
from .servers import CHAT, EMBEDDER, RERANKER, serve

MIB = 1 << 20
CASES = {}


def case(usual, past=None):
    """Takes a usual size, and one just past the limit if there is one."""

    def register(prepare):
        CASES[prepare.__name__] = (prepare, usual, past)

    return register


def prose(size):
    return ("The cat sat on the mat, and then it slept. " * (size // 43 + 1))[:size]


def png(width, height):
    Image.new("L", (width, height)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


class Models:
    def __init__(self, folder):
        self.folder = Path(folder)

    @cached_property
    def file(self):
        companions.projector(self.folder / "mmproj-F16.gguf", "qwen2vl_merger")
        return tiny.random_model(self.folder / "model.gguf", "qwen2vl")

    @cached_property
    def llm(self):
        return inferna.LLM(self.file, n_threads=1, max_tokens=1)

    @cached_property
    def embedder(self):
        return Embedder(EMBEDDER, n_threads=1)

    def batch(self, name, text, *flags):
        (source := self.folder / name).write_text(text)
        out = source.with_stem("out")
        out.unlink(missing_ok=True)
        command = list(map(str, ["batch", source, "-o", out, "-m", self.file, "-n", 1, *flags]))

        def run_and_resume():
            with contextlib.redirect_stderr(io.StringIO()) as said:
                if main([*command, "-t", "1"]) or main([*command, "-t", "1"]):
                    raise inferna.InfernaError(said.getvalue())

        return run_and_resume


@case(20_000, 8 * MIB + 1)
def prompt(m, n):
    return partial(m.llm.count_tokens, prose(n))


@case(2000)
def control_tokens_in_raw_text(m, n):
    return partial(m.llm.tokenize, "a<|im_end|>" * n)


@case(2000)
def control_tokens_in_a_message(m, n):
    return partial(m.llm.count_tokens, "a<|im_end|>" * n)


@case(20_000)
def one_long_word(m, n):
    return partial(m.llm.count_tokens, "a" * n)


@case(100, 10_001)
def messages(m, n):
    turns = [{"role": ("user", "assistant")[i % 2], "content": "hi <b>"} for i in range(n)]
    return partial(m.llm.count_tokens, turns)


@case(100, 10_001)
def merged_messages(m, n):
    skips_system = "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}"
    llm = inferna.LLM(m.file, n_threads=1, template=skips_system)
    return partial(llm.count_tokens, [user(prose(200))] * n)


@case(1000)
def parts(m, n):
    return partial(m.llm.count_tokens, [user([{"type": "text", "text": "hi"}] * n)])


@case(2000, 300_001)
def template_variables(m, n):
    return partial(m.llm.count_tokens, "a", chat_template_kwargs={"x": [0] * n})


@case(10, 2000)
def shared_lists(m, n):
    return partial(
        m.llm.count_tokens, "a", chat_template_kwargs={"x": [[0] * 200] * n * (n // 2000 * 999 + 1)}
    )


@case(2000, 300_001)
def arguments_of_a_call(m, n):
    call = {"id": "1", "function": {"name": "f", "arguments": json.dumps({"x": [0] * n})}}
    return partial(m.llm.count_tokens, [user("a"), {"role": "assistant", "tool_calls": [call]}])


@case(2000, 2 * MIB)
def request_body(m, n):
    body = json.dumps({"messages": [user("a")], "chat_template_kwargs": {"x": [0] * n}})
    llm = m.llm

    def post():
        with serve(llm) as client:
            reply = client.post(CHAT, content=body, headers={"content-type": "application/json"})
        if reply.is_error:
            raise inferna.InfernaError(reply.text)

    return post


@case(10, 1025)
def stop_sequences(m, n):
    return partial(m.llm, "a", stop=[f"{i:a>{n}}" for i in range(64)], max_tokens=500)


@case(2, 257)
def choices(m, n):
    llm = inferna.LLM(tiny.random_model(m.folder / "free.gguf", suppress=False), n_threads=1)
    return partial(llm, "a", choices=[f"choice {i}" for i in range(n)])


@case(1, 1000)
def tools(m, n):
    parameters = {"type": "object", "properties": {"x": {"type": "string"}}}
    listed = [
        {"name": f"f{i}", "description": prose(50), "parameters": parameters} for i in range(n)
    ]
    return partial(m.llm.count_tokens, "a", tools=listed)


@case(10, 100_000)
def schema(m, n):
    fields = {f"field{i}": {"type": "string"} for i in range(n)}
    return partial(
        m.llm.count_tokens, "a", response_format={"type": "object", "properties": fields}
    )


@case(50)
def prompts_of_a_batch(m, n):
    return partial(m.llm.batch, [f"p{i}" for i in range(n)])


@case(200)
def waiting_callers(m, n):
    llm = m.llm
    return lambda: [s.response() for s in [llm(f"p{i}", stream=True) for i in range(n)]]


@case(40_000, 8 * MIB + 1)
def text_to_embed(m, n):
    return partial(m.embedder.embed, ". " * (n // 2 + 1), truncate=True)


@case(40_000, 8 * MIB + 1)
def text_to_embed_with_llama_cpps_tokenizer(m, n):
    embedder = Embedder(tiny.random_model(m.folder / "short.gguf", window=256), n_threads=1)
    return partial(embedder.embed, prose(n), truncate=True)


@case(10)
def texts_to_embed(m, n):
    return partial(m.embedder.embed_batch, [f"text {i}" for i in range(n)])


@case(40_000, 8 * MIB + 1)
def text_to_rerank(m, n):
    return partial(Reranker(RERANKER, n_threads=1).rerank, "cat", [prose(n)], truncate=True)


@case(30)
def rows(m, n):
    return m.batch("in.jsonl", '{"prompt": "a"}\n' * n)


@case(20_000, 16 * MIB + 1)
def cell(m, n):
    text = io.StringIO()
    csv.writer(text).writerows(
        [["prompt", "note"], ["a", "x\n" * (n // 2) if n < MIB * 16 else "x" * n]]
    )
    return m.batch("in.csv", text.getvalue())


@case(200)
def columns(m, n):
    header = ",".join(["prompt", *(f"c{i}" for i in range(n))])
    return m.batch("in.csv", header + "\n" + ("a" + ",1" * n + "\n") * 3)


@case(300)
def header_of_a_table(m, n):
    (path := m.folder / "a.csv").write_text(
        ",".join(f"c{i}" for i in range(n)) + "\n" + "1,2\n" * n
    )
    return partial(load_document, path)


@case(2000)
def document(m, n):
    (path := m.folder / "a.md").write_text(f"# Cats\n\n{prose(100)}\n\n" * (n // 110))
    return partial(RAG(m.embedder).add_documents, path)


@case(20_000)
def web_page(m, n):
    (path := m.folder / "a.html").write_text(f"<p>{prose(90)}<b>x</b></p>" * (n // 100))
    return partial(load_document, path)


@case(5)
def files(m, n):
    (folder := m.folder / f"files{n}").mkdir()
    for number in range(n):
        (folder / f"{number}.txt").write_text(f"note {number}")
    return partial(RAG(m.embedder).sync, folder)


@case(250_000, 68 * 10**6)
def picture(m, n):
    side = int(n**0.5)
    return partial(m.llm.count_tokens, [user([{"type": "image", "image": png(side, side)}])])


@case(600, 65_536)
def thin_picture(m, n):
    return partial(m.llm.count_tokens, [user([{"type": "image", "image": png(1, n)}])])


@case(600, 40 * 10**6)
def thin_picture_to_redraw(m, n):
    (path := m.folder / "thin.png").write_bytes(png(n, 1))
    return partial(sd.SDImage, path)


@case(3)
def recording(m, n):
    ears = inferna.Transcriber(sound.TINY, n_threads=1, language="en")
    speech = np.resize(inferna.whisper.load_audio(sound.JFK), n * sound.RATE)
    return partial(ears.transcribe, speech, sample_rate=sound.RATE)


def measure(work):
    """The CPU seconds of a call, and any refusal."""
    start, refusal = time.process_time(), None
    try:
        work()
    except inferna.InfernaError as error:
        refusal = str(error)
    return time.process_time() - start, refusal


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (240, 240))
    models, (prepare, usual, past) = Models(sys.argv[2]), CASES[sys.argv[1]]
    sizes = [usual, 10 * usual, 100 * usual, *filter(None, [past])]
    costs = [measure(prepare(models, size)) for size in sizes]
    # `ru_maxrss` would start from the parent's.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(json.dumps([costs, int(peak) >> 10]))
