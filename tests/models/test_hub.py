"""Downloads and the cache, against a stand-in for the hub."""

import signal
import ssl
import subprocess
import time
from urllib.parse import urlsplit

import huggingface_hub
import inferna
import pytest
import trustme
from inferna.llama.llama_cpp import download_model, get_hf_file, list_cached_models
from inferna.models import remove_model, resolve_model, short_names
from support import INTERRUPTIBLE, cli, cli_command, output, partial_sizes, tiny, wait_until
from support.checkpoints import write_checkpoint
from support.hub import proxy_to, serving

REPO = "acme/tiny-GGUF"


@pytest.fixture(autouse=True)
def weights(hub, tiny_file):
    data = tiny_file.read_bytes()
    files = {"tiny-Q4_K_M.gguf": data, "tiny-Q8_0.gguf": data + b"\0"}
    hub.add(REPO, {"README.md": b"Hello", **files})
    return data


def names():
    return [model["name"] for model in list_cached_models()]


@pytest.mark.parametrize(
    ("tag", "file"), [("", "Q4_K_M"), (":latest", "Q4_K_M"), (":q8_0", "Q8_0")]
)
def test_the_type_picks_one_file_and_the_projector(hub, weights, tag, file):
    files = {"tiny-Q4_K_M.gguf": weights, "tiny-Q8_0.gguf": weights + b"\0"}
    hub.add(REPO, {**files, "mmproj-F16.gguf": b"GGUF"})
    wanted = {"repo": REPO, "gguf_file": f"tiny-{file}.gguf", "mmproj_file": "mmproj-F16.gguf"}
    assert get_hf_file(REPO + tag) == wanted and not hub.downloads()
    assert len(inferna.complete("a", REPO + tag, max_tokens=2)) == 2
    assert len(hub.downloads()) == 2 and names() == [f"{REPO}:{file}"]


@pytest.mark.parametrize(
    ("tag", "files"),
    [
        ("", "m-MXFP4 eagle3-m-Q8_0 eagle3-m-BF16"),
        ("", "m-MTP-Q4_K_M m-MTP-Q8_0"),
        ("", "m-Q8_0 MTP/m-MTP-Q4_K_M dflash-m-Q4_0 imatrix_m"),
        (":nvfp4", "m-NVFP4 m-Q4_K_M"),
        (":UD-Q4_K_XL", "m-UD-Q4_K_XL m-Q4_K_M"),
    ],
)
def test_the_model_is_told_from_its_companions(hub, weights, tag, files):
    files = [f"{file}.gguf" for file in files.split()]
    hub.add(short_names()["qwen3:0.6b"], {file: weights + file.encode() for file in files})
    path = resolve_model(f"qwen3:0.6b{tag}")
    assert path.name == files[0] and len(hub.downloads()) == 1
    (listed,) = names()
    assert resolve_model(listed) == path and remove_model(listed) and names() == []


def test_wrong_names_say_what_there_is():
    with pytest.raises(inferna.ModelNotFoundError, match="no Q2_K file; it has Q4_K_M, Q8_0"):
        inferna.LLM(f"{REPO}:Q2_K")
    with pytest.raises(inferna.ModelNotFoundError, match=r"acme/none.*HF_TOKEN"):
        inferna.LLM("acme/none")
    with pytest.raises(inferna.ModelNotFoundError, match="did you mean gemma3:4b"):
        inferna.LLM("gema3:4b")


def test_short_names_lead_to_their_repositories(hub):
    known = short_names()
    assert len(known) >= 16 and {"smollm2:135m", "llama3.2:1b", "qwen3:4b", "gemma3:4b"} < set(
        known
    )
    hub.repos[known["llama3.2:1b"]] = hub.repos[REPO]
    assert resolve_model("llama3.2:1b:Q8_0").name == "tiny-Q8_0.gguf"


def test_huggingface_hub_reads_our_cache(empty_cache, weights):
    path, cache = download_model(REPO), empty_cache / "hub"
    theirs = huggingface_hub.hf_hub_download(
        REPO, path.name, cache_dir=cache, local_files_only=True
    )
    assert theirs == str(path) and path.read_bytes() == weights
    report = huggingface_hub.scan_cache_dir(cache)
    assert not report.warnings and [repo.size_on_disk for repo in report.repos] == [len(weights)]


def test_we_read_the_cache_of_huggingface_hub(hub, empty_cache):
    settings = {"cache_dir": empty_cache / "hub", "endpoint": hub.origin}
    theirs = huggingface_hub.hf_hub_download(REPO, "tiny-Q4_K_M.gguf", **settings)
    hub.requests.clear()
    assert str(resolve_model(REPO)) == theirs and not hub.requests


def test_a_cached_model_needs_no_network(hub, tmp_path):
    hub.add("acme/only-q8", {"m-Q8_0.gguf": hub.repos[REPO]["tiny-Q8_0.gguf"]})
    hub.add("acme/plain", write_checkpoint(tmp_path / "plain", "llama3"))
    paths = {name: resolve_model(name) for name in (REPO, "acme/only-q8", "acme/plain")}
    hub.requests.clear()
    assert {name: resolve_model(name) for name in paths} == paths and not hub.requests
    hub.down = True
    pulled = cli("pull", REPO)
    assert pulled.stdout.strip() == str(paths[REPO]) and "may not be the newest" in pulled.stderr
    assert resolve_model("acme/plain:F16").name.endswith("F16.gguf")
    with pytest.raises(inferna.DownloadError, match="503"):
        resolve_model(f"{REPO}:Q8_0")


def test_a_cached_substitute_does_not_replace_the_default():
    resolve_model(f"{REPO}:Q8_0")
    assert resolve_model(REPO).name == "tiny-Q4_K_M.gguf"


def test_offline_mode_sends_nothing(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "true")
    with pytest.raises(inferna.DownloadError, match="HF_HUB_OFFLINE"):
        inferna.LLM(REPO)
    assert not hub.requests


def test_hf_hub_cache_holds_everything(hub, tmp_path, monkeypatch, empty_cache):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "big disk"))
    hub.add("acme/plain", write_checkpoint(tmp_path / "plain"))
    assert resolve_model("acme/plain").is_relative_to(tmp_path / "big disk")
    assert not empty_cache.exists()


def test_pull_follows_a_new_revision(hub, tmp_path):
    hub.add("acme/plain", write_checkpoint(tmp_path / "plain"))
    old = resolve_model("acme/plain")
    hub.add("acme/plain", write_checkpoint(tmp_path / "plain", seed=1))
    assert resolve_model("acme/plain") == old
    new = download_model("acme/plain")
    assert new != old and not old.exists() and resolve_model("acme/plain") == new


def test_another_architecture_is_refused_before_its_weights(hub, tmp_path):
    hub.add("acme/other", write_checkpoint(tmp_path / "m", architectures=["PhiForCausalLM"]))
    with pytest.raises(inferna.InvalidModelError, match="GGUF repository"):
        inferna.LLM("acme/other")
    assert not hub.downloads()


def test_a_gated_repository(hub, monkeypatch, empty_cache):
    hub.gated[REPO] = "secret"
    with pytest.raises(
        inferna.DownloadError, match=f"accept its terms at {hub.origin}/{REPO}.*HF_TOKEN"
    ):
        resolve_model(REPO)
    monkeypatch.setenv("HF_TOKEN", "secret")
    resolve_model(REPO)
    monkeypatch.delenv("HF_TOKEN")
    (empty_cache / "token").write_text("secret\n")
    resolve_model(f"{REPO}:Q8_0")
    assert [headers["Authorization"] for headers in hub.downloads()] == [None, None]


def test_a_stale_token_is_told_from_a_missing_model(hub, monkeypatch, empty_cache):
    hub.stale_tokens = {"hf_old"}
    hub.add("acme/gated", hub.repos[REPO])
    hub.gated["acme/gated"] = "hf_other"
    monkeypatch.setenv("HF_TOKEN", "hf_good")
    with pytest.raises(inferna.ModelNotFoundError, match="does not have it"):
        resolve_model("acme/none")
    with pytest.raises(inferna.DownloadError, match="accept its terms"):
        resolve_model("acme/gated")
    monkeypatch.setenv("HF_TOKEN", "hf_old")
    for name, fault in [("acme/none", "private or does not exist"), ("acme/gated", "gated")]:
        with pytest.raises(inferna.DownloadError, match=f"{fault}.*refused the token in HF_TOKEN"):
            resolve_model(name)
    monkeypatch.delenv("HF_TOKEN")
    empty_cache.mkdir(exist_ok=True)
    (empty_cache / "token").write_text("hf_old")
    pulled = cli("pull", REPO)
    assert pulled.stdout.strip().endswith(".gguf") and "hf_old" not in pulled.stderr
    assert pulled.stderr.count(f"refused the token in {empty_cache / 'token'}") == 1


@pytest.mark.parametrize("request_start", ["GET /api/", "HEAD /", "GET /storage/"])
def test_a_busy_hub_is_asked_again(hub, weights, request_start):
    now = {"Retry_After": 0}
    hub.refusals = [(request_start, status, now) for status in (429, 500, 502, 503)]
    assert resolve_model(REPO).read_bytes() == weights and not hub.refusals
    hub.refusals = [(request_start, 504, now)] * 6
    with pytest.raises(inferna.DownloadError, match="504"):
        resolve_model(f"{REPO}:Q8_0")
    assert len(hub.refusals) == 1


@pytest.mark.parametrize(
    ("status", "headers", "says"),
    [
        (429, {"Retry_After": 3600}, "try again in 3600 s"),
        (429, {"RateLimit": '"api";r=0;t=899'}, "try again in 900 s"),
        (403, {"X_Error_Message": "Access to this resource is disabled."}, "is disabled"),
    ],
)
def test_a_refusal_that_will_not_pass_soon_is_reported_at_once(hub, status, headers, says):
    hub.refusals = [("GET /api/", status, headers)]
    with pytest.raises(inferna.DownloadError, match=says):
        resolve_model(REPO)
    assert len(hub.requests) == 1


def test_a_long_wait_is_explained_and_ctrl_c_ends_it(hub):
    hub.refusals = [("GET /api/", 429, {"Retry_After": 60})]
    with subprocess.Popen(
        cli_command("pull", REPO), stderr=-1, text=True, **INTERRUPTIBLE
    ) as child:
        assert "trying again in 60" in child.stderr.readline()
        child.send_signal(signal.SIGINT)
        assert child.wait(20) == 130 and len(hub.requests) == 1


def test_a_renamed_repository(hub, weights):
    hub.renamed["acme/old"] = REPO
    assert resolve_model("acme/old").read_bytes() == weights


def test_split_files_in_a_folder_of_the_repository(hub, tmp_path):
    (tmp_path / "parts").mkdir()
    tiny.random_model(tmp_path / "parts" / "a b-Q4_K_M.gguf", split_max_tensors=5)
    parts = {f"Q4_K_M/{path.name}": path.read_bytes() for path in (tmp_path / "parts").iterdir()}
    hub.add("acme/split", parts)
    copy = download_model("acme/split", model_path=tmp_path / "mine" / "m.gguf")
    for name in ("acme/split", copy):
        assert len(inferna.complete("a", name, max_tokens=2)) == 2
    assert remove_model("acme/split:Q4_K_M") == sum(map(len, parts.values()))


def test_one_file_can_be_copied_to_a_path(tmp_path, weights):
    target = tmp_path / "models" / "mine.gguf"
    assert download_model(hf_repo=REPO, hf_file="tiny-Q8_0.gguf", model_path=target) == target
    assert target.read_bytes() == weights + b"\0"
    with pytest.raises(inferna.ModelNotFoundError, match=r"no file other\.gguf"):
        download_model(REPO, "other.gguf")


def test_a_listing_cannot_lead_out_of_the_cache(hub, weights):
    hub.add("acme/odd", {"../../../m-Q4_K_M.gguf": weights})
    with pytest.raises(inferna.InvalidModelError, match="neither GGUF"):
        resolve_model("acme/odd")


@pytest.mark.parametrize("ignores_range", [False, True])
def test_a_dropped_connection_resumes(hub, weights, ignores_range):
    hub.faults, hub.ignores_range = ["drop", "drop"], ignores_range
    assert resolve_model(REPO).read_bytes() == weights
    assert hub.downloads()[1]["Range"] == f"bytes={len(weights) // 2}-"


def test_a_corrupt_download_is_not_kept(hub, weights):
    hub.faults = ["corrupt"]
    with pytest.raises(inferna.DownloadError, match="checksum"):
        resolve_model(REPO)
    assert names() == [] and resolve_model(REPO).read_bytes() == weights


def test_a_killed_download_resumes(hub, empty_cache, weights):
    hub.faults, half = ["stall"], len(weights) // 2
    with subprocess.Popen(cli_command("pull", REPO)) as child:
        wait_until(lambda: half in partial_sizes(empty_cache))
        child.kill()
    assert names() == [] and resolve_model(REPO).read_bytes() == weights
    assert hub.downloads()[1]["Range"] == f"bytes={half}-"


def test_ctrl_c_stops_a_stalled_download(hub):
    hub.faults = ["stall"]
    with subprocess.Popen(cli_command("pull", REPO), **INTERRUPTIBLE) as child:
        assert hub.stalled.wait(60)
        time.sleep(0.2)
        child.send_signal(signal.SIGINT)
        assert child.wait(20) == 130


def test_two_processes_fetch_and_convert_once(hub, tmp_path):
    hub.add("acme/plain", write_checkpoint(tmp_path / "plain"))
    hub.faults = ["stall"]
    command, pipes = (
        cli_command("pull", "-v", "acme/plain"),
        {"stdout": -1, "stderr": -1, "text": True},
    )
    with subprocess.Popen(command, **pipes) as first:
        assert hub.stalled.wait(60)
        with subprocess.Popen(command, **pipes) as second:
            assert "Waiting for another process" in second.stderr.readline()
            hub.resume.set()
            (path, log), (same, other_log) = first.communicate(), second.communicate()
    assert path == same != "" and len(hub.downloads()) == 1
    assert (log + other_log).count("Converting to Q8_0") == 1


def test_a_proxy_is_used_unless_no_proxy_says_otherwise(hub, monkeypatch, weights):
    seen = []
    with serving(proxy_to(urlsplit(hub.origin).port, seen)) as port:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{port}")
        assert resolve_model(REPO).read_bytes() == weights and seen
        seen.clear()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
        assert resolve_model(f"{REPO}:Q8_0").exists() and not seen


def test_the_systems_certificates_decide_what_is_trusted(hub, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "localhost").configure_cert(tls)
    with serving(hub.handler(), tls) as port:
        hub.origin = f"https://127.0.0.1:{port}"
        monkeypatch.setenv("HF_ENDPOINT", hub.origin)
        assert "certificate" in cli("pull", REPO).stderr
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert output(cli("pull", REPO)).endswith("tiny-Q4_K_M.gguf")


@pytest.mark.slow
def test_removing_a_type_and_then_the_rest(empty_cache, weights, tiny_file):
    output(cli("pull", REPO))
    output(cli("pull", f"{REPO}:Q8_0"))
    assert remove_model(f"{REPO}:q8_0") == len(weights) + 1
    assert output(cli("list")).split()[0] == f"{REPO}:Q4_K_M" and len(names()) == 1
    output(cli("rm", REPO))
    assert not list(empty_cache.glob("hub/models--*"))
    with pytest.raises(inferna.ModelNotFoundError, match="not in the cache"):
        remove_model(REPO)
    with pytest.raises(inferna.InvalidArgumentError, match="a file of yours"):
        remove_model(tiny_file)


@pytest.mark.parametrize("damage", [lambda data: data[:5000], lambda data: bytes(9) + data[9:]])
def test_pull_repairs_a_damaged_download_or_fails(hub, weights, damage):
    path = download_model(REPO)
    path.write_bytes(damage(weights))
    hub.down = True
    with pytest.raises(inferna.DownloadError):
        download_model(REPO)
    hub.down = False
    assert download_model(REPO).read_bytes() == weights


def test_pull_converts_a_truncated_model_again(hub, tmp_path):
    hub.add("acme/tiny", write_checkpoint(tmp_path / "tiny", "qwen2"))
    whole = (path := download_model("acme/tiny")).read_bytes()
    path.write_bytes(whole[:-100])
    assert download_model("acme/tiny").read_bytes() == whole
