"""Names with `@revision`, and what `rm` frees when files are shared."""

import hashlib

import huggingface_hub
import inferna
import pytest
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store
from inferna.models import download_model, list_cached_models, remove_model, resolve_model
from support.checkpoints import write_checkpoint

REPO, FILE = "acme/tiny-GGUF", "tiny-Q4_K_M.gguf"


@pytest.fixture(autouse=True)
def weights(hub, tiny_file):
    data = tiny_file.read_bytes()
    hub.add(REPO, {FILE: data})
    return data


def names():
    return [model["name"] for model in list_cached_models()]


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/7", "commit"])
def test_a_revision_is_fetched_and_kept_apart_from_main(hub, empty_cache, weights, revision):
    old = weights + b"old"
    commit = hub.add(REPO, {FILE: old}, revision)
    revision = commit if revision == "commit" else revision
    path = resolve_model(f"{REPO}@{revision}")
    assert path.read_bytes() == old and resolve_model(REPO).read_bytes() == weights
    assert names() == [f"{REPO}:Q4_K_M", f"{REPO}@{revision}:Q4_K_M"]
    hub.requests.clear()
    for name in (names()[1], f"{REPO}:q4_k_m@{revision}", f"{REPO}@{commit}"):
        assert resolve_model(name) == path and not hub.requests
    settings = {"cache_dir": empty_cache / "hub", "revision": revision, "local_files_only": True}
    assert huggingface_hub.hf_hub_download(REPO, FILE, **settings) == str(path)
    assert remove_model(f"{REPO}@{revision}") >= len(old) and names() == [f"{REPO}:Q4_K_M"]
    report = huggingface_hub.scan_cache_dir(empty_cache / "hub")
    assert not report.warnings and len(list(empty_cache.glob("hub/models--*/blobs/*"))) == 1


def test_no_commit_of_a_branch_passes_for_main(hub, weights):
    for state in (b"first", b"second"):
        hub.add(REPO, {FILE: weights + state}, "dev")
        assert download_model(f"{REPO}@dev").read_bytes() == weights + state
    hub.down = True
    with pytest.raises(inferna.DownloadError):
        resolve_model(REPO)


def test_a_missing_revision_is_named():
    resolve_model(REPO)
    with pytest.raises(inferna.ModelNotFoundError, match="no branch, tag or commit v9"):
        resolve_model(f"{REPO}@v9")
    with pytest.raises(inferna.ModelNotFoundError, match="not in the cache"):
        remove_model(f"{REPO}@v9")


def test_each_revision_keeps_its_conversion(hub, tmp_path):
    hub.add("acme/plain", write_checkpoint(tmp_path / "new"))
    hub.add("acme/plain", write_checkpoint(tmp_path / "old", seed=1), "v1")
    old, new = resolve_model("acme/plain@v1"), resolve_model("acme/plain")
    assert old.read_bytes() != new.read_bytes()
    assert names() == ["acme/plain:Q8_0", "acme/plain@v1:Q8_0"]
    remove_model("acme/plain@v1:Q8_0")
    assert new.exists() and not old.exists()


@pytest.mark.parametrize("removed", ["@same", "@other", "@other:Q4_K_M"])
def test_a_file_that_another_revision_has_is_not_removed(hub, weights, removed):
    hub.add(REPO, {FILE: weights}, "same")
    hub.add(REPO, {FILE: weights, "README.md": b"Hello"}, "other")
    path = resolve_model(REPO)
    resolve_model(REPO + removed)
    assert remove_model(REPO + removed) < len(weights) and path.read_bytes() == weights


def share(path, cache):
    """Has huggingface_hub move a download to the store that all repositories share."""
    blob = path.parents[2] / "blobs" / path.readlink().name
    digest = hashlib.sha256(b"xet" + blob.read_bytes()).hexdigest()
    size = blob.stat().st_size
    assert publish_blob_to_shared_store(
        blob_path=str(blob), xet_hash=digest, cache_dir=cache, expected_size=size
    )
    return path.resolve()


@pytest.mark.parametrize("tag", ["", ":Q4_K_M"])
def test_a_shared_blob_is_freed_with_its_last_user(hub, empty_cache, weights, tag):
    hub.add("acme/twin", {FILE: weights})
    (blob,) = {share(resolve_model(name), empty_cache / "hub") for name in (REPO, "acme/twin")}
    assert remove_model(REPO + tag) < len(weights)
    assert resolve_model("acme/twin").resolve() == blob and blob.read_bytes() == weights
    assert remove_model(f"acme/twin{tag}") >= len(weights)
    assert [file.suffix for file in blob.parent.iterdir()] == [".lock"]


@pytest.mark.parametrize("missing", ["*/*.refs", ".huggingface-shared-blobs"])
def test_a_shared_blob_whose_users_are_unknown_stays(empty_cache, weights, missing):
    blob = share(resolve_model(REPO), empty_cache / "hub")
    next((empty_cache / "hub" / "blobs").glob(missing)).unlink()
    assert remove_model(REPO) < len(weights) and blob.exists()
