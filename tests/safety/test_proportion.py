"""An input costs in proportion to its size, and one past its limit is refused."""

import json
import os
import subprocess
import sys
import wave

import inferna
import numpy as np
import pytest
from inferna.rag import Embedder, load_document
from PIL import Image
from support import ROOT, output, user
from support.inputs import CASES, png, prose
from support.servers import CHAT, EMBEDDER, serve


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
def test_every_input_at_three_sizes_and_past_its_limit(name, tmp_path):
    command = [sys.executable, "-m", "support.inputs", name, tmp_path]
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    costs, peak = json.loads(
        output(subprocess.run(command, capture_output=True, text=True, env=env))
    )
    seconds, refusals = zip(*costs, strict=True)
    print(name, seconds, f"{peak} MB")
    assert refusals[:3] == (None,) * 3 and all(refusals[3:])
    # These are CPU seconds. A cost in the square of the size would grow a hundredfold.
    assert seconds[2] < 25 * seconds[1] + 0.5 and sum(seconds[3:]) < 2
    assert peak < 1000


def test_a_text_with_many_control_tokens_has_the_tokens_of_its_parts(llm):
    turns = [f"<|im_start|>user\n {number} apples, \n\n<|im_end|>\n" for number in range(500)]
    assert llm.tokenize("".join(turns)) == [token for turn in turns for token in llm.tokenize(turn)]


@pytest.mark.slow
def test_too_many_json_values_are_refused(tiny_llm):
    many = {"x": [0] * 300_001}
    call = {"function": {"name": "f", "arguments": json.dumps(many)}}
    for prompt, variables in [
        ("a", many),
        ("a", {"x": [[[0] * 1000] * 1000] * 1000}),
        ([user("a"), {"role": "assistant", "tool_calls": [call]}], {}),
    ]:
        with pytest.raises(inferna.InvalidArgumentError, match="values"):
            tiny_llm(prompt, chat_template_kwargs=variables)
    with serve(tiny_llm) as client:
        reply = client.post(CHAT, json={"messages": [user("a")], "chat_template_kwargs": many})
    assert reply.status_code == 413 and "body: has about" in reply.text


@pytest.mark.download
def test_only_the_start_of_a_long_text_is_tokenised():
    with Embedder(EMBEDDER) as embedder:
        long, short = (embedder.embed(prose(size), truncate=True) for size in (8_000_000, 8000))
        assert np.array_equal(long, short)
        with pytest.raises(inferna.InvalidArgumentError, match="makes over 512 tokens"):
            embedder.embed(prose(8_000_000))
        assert embedder.tokenize(prose(43) * 2000) == embedder.tokenize(prose(43)) * 2000


def test_a_long_header_is_not_repeated_for_empty_cells(tmp_path):
    header = ",".join(f"c{number}" for number in range(5000))
    (path := tmp_path / "a.csv").write_text(header + "\n" + "1,2\n" * 5000)
    assert sum(len(document.text) for document in load_document(path)) < 100_000


@pytest.mark.download
def test_a_thin_picture_costs_no_more_than_a_square():
    def tokens(*size):
        return llm.count_tokens([user([{"type": "image", "image": Image.new("RGB", size)}])])

    with inferna.LLM("HuggingFaceTB/SmolVLM-256M-Instruct") as llm:
        assert max(tokens(20, 9000), tokens(9000, 1)) <= 1.25 * tokens(2048, 2048)
        with pytest.raises(inferna.InvalidArgumentError, match="limit for a side"):
            llm.count_tokens([user([{"type": "image", "image": png(70_000, 1)}])])


@pytest.mark.parametrize("rate", [1000, 1001, 7919, 15_999, 16_001, 44_101, 767_999])
def test_any_sample_rate_keeps_a_recordings_length(tmp_path, rate):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(2 * rate))
    assert len(inferna.whisper.load_audio(tmp_path / "a.wav")) == 16_000
