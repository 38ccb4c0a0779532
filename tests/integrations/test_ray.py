"""A real cluster on loopback: two working nodes, and a head that has no CPUs."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from support import ANSWER, QUESTION, cli, cli_command, python, sound, wait_until
from support.servers import EMBEDDER

pytestmark = pytest.mark.full

CLUSTER = """
import sys
from ray.cluster_utils import Cluster
cluster = Cluster()
small = {"include_dashboard": False, "object_store_memory": 200 << 20}
gpus = int(sys.argv[1])
_, *nodes = (cluster.add_node(num_cpus=n, num_gpus=n * gpus, **small) for n in (0, 1, 1))
cluster.wait_for_nodes()
print(cluster.address, *(node.all_processes["raylet"][0].process.pid for node in nodes), flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@contextmanager
def started(home, gpus):
    """Each working node claims this many GPUs."""
    # Without this file, Ray asks the clouds' metadata servers where it runs, even with its usage
    # reports off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        # On any system, this keeps Ray to loopback.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        env = {"XDG_CACHE_HOME": str(Path.home() / ".cache"), **os.environ, "HOME": str(home)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", CLUSTER, str(gpus)], env=env, **pipes) as head:
            head.address, *nodes = head.stdout.readline().split()
            head.nodes = set(map(int, nodes))
            assert head.address.startswith("127.")
            yield head


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with started(tmp_path_factory.mktemp("ray"), 0) as head:
        yield head


def test_the_stages_of_a_pipeline_each_get_every_gpu(tiny_file, tmp_path_factory):
    code = """
        import json, sys, time
        import ray
        from inferna.integrations.ray import embed, generate

        address, model = sys.argv[1:]
        ray.init(address, log_to_driver=False)
        rows = ray.data.from_items([{"prompt": "abc"}] * 400, override_num_blocks=400)
        rows = generate(rows, model, options={"max_tokens": 2, "n_threads": 1}, batch_size=1)
        rows = rows.drop_columns(["error"])
        rows = embed(rows, model, column="reply", options={"n_threads": 1}, batch_size=1)
        results = iter(rows.iter_batches(batch_size=None))
        count = len(next(results)["reply"])
        deadline = time.monotonic() + 120
        while ray.available_resources().get("GPU", 0) > 1 and time.monotonic() < deadline:
            time.sleep(0.1)
        free = ray.available_resources()["GPU"]
        print(json.dumps([free, count + sum(len(batch["embedding"]) for batch in results)]))
    """
    with started(tmp_path_factory.mktemp("ray"), 2) as cluster:
        result = python(code, cluster.address, tiny_file)
    assert result.returncode == 0, result.stderr
    # Of four GPUs, each has one actor of the first stage, since two do not fit.
    assert json.loads(result.stdout.splitlines()[-1]) == [pytest.approx(4 * 0.49**2, abs=0.01), 400]


def actors(cluster):
    found = []
    for child in psutil.Process(cluster.pid).children(recursive=True):
        try:
            found += [child] if "MapWorker" in " ".join(child.cmdline()) else []
        except psutil.Error:
            continue
    return found


def test_every_row_comes_out_once_though_a_worker_is_killed(cluster, tiny_file, tmp_path):
    rows = [{"id": n, "prompt": "abc" * (1 + n % 7), "seed": n} for n in range(1000)]
    rows[5]["prompt"] = None
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    here, there = tmp_path / "here.jsonl", tmp_path / "there.jsonl"
    flags = ["batch", tmp_path / "in.jsonl", "-m", tiny_file, "-t", 1, "-n", 60, "--ignore-eos"]
    flags += ["--reproducible"]
    command = cli_command(*flags, "-o", there, "--ray", cluster.address)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        wait_until(lambda: actors(cluster) or run.poll() is not None)
        assert run.poll() is None, run.stderr.read()
        first = actors(cluster)[0]
        # So that it cannot do all of the work before the second has started.
        first.suspend()
        try:
            wait_until(lambda: len(actors(cluster)) == 2)
        finally:
            first.resume()
        assert {actor.ppid() for actor in actors(cluster)} == cluster.nodes
        wait_until(lambda: there.exists() and there.stat().st_size)
        first.kill()
        assert there.read_text().count("\n") < 800
        assert "1000 of 1000 rows, 1 failed" in run.stderr.read()
    assert cli(*flags, "-o", here).returncode == 0
    assert there.read_text() == here.read_text()


def test_datasets_of_prompts_texts_and_recordings(cluster, model_file):
    code = """
        import json, sys
        import ray, inferna.rag
        from inferna.integrations.ray import embed, generate, transcribe

        address, model, embedder, whisper, recording, question = sys.argv[1:]
        ray.init(address, log_to_driver=False)
        one = {"actors": 1}
        chats = [[{"role": "user", "content": question}], None]
        chats = ray.data.from_items([{"id": n, "prompt": chat} for n, chat in enumerate(chats)])
        replies = generate(chats, model, options={"temperature": 0, "max_tokens": 9}, **one)
        texts = ["A cat", "word " * 900]
        vectors = embed(ray.data.from_items([{"text": text} for text in texts]), embedder, **one)
        good, long = sorted(vectors.take_all(), key=lambda row: len(row["text"]))
        likeness = inferna.rag.Embedder(embedder).embed("A cat") @ good["embedding"]
        [heard] = transcribe(ray.data.read_binary_files(recording), whisper, **one).take_all()
        replies = sorted((row["id"], row["reply"], row["error"]) for row in replies.take_all())
        print(json.dumps([replies, float(likeness), long["error"], heard["text"]]))
    """
    result = python(code, cluster.address, model_file, EMBEDDER, sound.TINY, sound.JFK, QUESTION)
    assert result.returncode == 0, result.stderr
    replies, likeness, refusal, heard = json.loads(result.stdout.splitlines()[-1])
    assert replies == [[0, ANSWER, None], [1, None, "prompt: is missing from this row"]]
    assert likeness > 0.999 and "truncate" in refusal
    assert sound.words(heard) == sound.words(sound.JFK_TEXT)


@pytest.mark.parametrize("address", ["127.0.0.1:0", "nonsense", "ray://127.0.0.1:0"])
def test_a_wrong_address_is_refused_at_once(tiny_file, tmp_path, address):
    (tmp_path / "in.csv").write_text("prompt\nHi\n")
    output = tmp_path / "out.csv"
    result = cli("batch", tmp_path / "in.csv", "-o", output, "-m", tiny_file, "--ray", address)
    assert result.returncode == 1 and result.stderr.startswith("inferna: --ray: ")
    assert not output.exists()
