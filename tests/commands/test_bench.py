"""`inferna bench` counts rightly. How fast anything is, is not tested."""

import json

import inferna
import pytest
from inferna._seeded import text
from support import cli, output

WIDTH = 256
# With two heads of keys and values to four of queries, attention has three square matrices' worth.
ATTENTION, FEED_FORWARD = 3 * WIDTH**2, 3 * WIDTH**2


@pytest.mark.parametrize(
    ("build", "tied", "per_layer"),
    [
        (text.qwen3, False, ATTENTION + FEED_FORWARD),
        (text.qwen3, True, ATTENTION + FEED_FORWARD),
        (text.qwen3_moe, False, ATTENTION + 2 * FEED_FORWARD),
    ],
)
def test_a_token_reads_its_own_experts_and_one_embedding(tmp_path, build, tied, per_layer):
    sizes = text.Sizes(vocabulary=4096, tied=tied, experts=8, experts_used=2, kind="Q8_0")
    with inferna.LLM(build(sizes).write(tmp_path / "m.gguf"), devices="CPU") as llm:
        weights = 2 * per_layer + 4096 * WIDTH
        assert llm._model.bytes_per_token() == {"CPU": pytest.approx(weights * 34 / 32, rel=0.02)}


@pytest.mark.slow
def test_one_stream_and_several_are_reported(tiny_file):
    flags = ["bench", tiny_file, "-p", 40, "-n", 8, "-r", 1, "--streams", 3, "--device", "cpu"]
    report = json.loads(output(cli(*flags, "--json")))
    one, three = report["speeds"]
    assert (one["streams"], three["streams"]) == (1, 3)
    [cpu] = report["devices"]
    read = one["decode"] * cpu["bytes_per_token"]
    assert report["bandwidth_share"] == pytest.approx(read / cpu["bandwidth"])
    assert "of memory's bandwidth" in output(cli(*flags))


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [
        (["--streams", 0], "--streams: must be"),
        (["-r", 0], "--rounds: must be"),
        (["-p", 9, "-n", 90, "-c", 64], "n_ctx: is too small"),
    ],
)
def test_what_cannot_be_measured_is_refused(tiny_file, flags, refusal):
    result = cli("bench", tiny_file, *flags)
    assert result.returncode == 1 and refusal in result.stderr
