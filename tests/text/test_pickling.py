"""Models that travel to other processes as their settings."""

import copy
import multiprocessing
import os
import pickle

import inferna
import pytest
from support import companions, output, python

OPTIONS = {"temperature": 0, "max_tokens": 6, "logprobs": True}


def test_a_copy_has_the_same_settings_and_a_life_of_its_own(tiny_file, tmp_path, monkeypatch):
    files = [companions.adapter(tmp_path / f"{name}.gguf", at) for at, name in enumerate("abc")]
    monkeypatch.chdir(tiny_file.parent)
    with inferna.LLM(tiny_file.name, lora=files[:2], **OPTIONS) as llm:
        llm.unload_adapter("a")
        llm.set_adapter_scale("b", 0.5)
        llm.load_adapter(files[2], "late", 2)
        data, wanted = pickle.dumps(llm), llm("a")
        with copy.deepcopy(llm) as twin:
            assert twin("a") == wanted
        assert llm("a") == wanted
    monkeypatch.chdir(tmp_path)
    assert len(data) < 2000
    with pickle.loads(pickle.dumps(pickle.loads(data))) as again:
        assert again.adapters == {"b": 0.5, "late": 2}
        assert again("a").logprobs == wanted.logprobs
    with pytest.raises(inferna.ClosedError):
        again("a")


@pytest.mark.download
def test_joblib_and_multiprocessing_load_once_in_each_worker(tiny_file, tmp_path):
    (tmp_path / "job.py").write_text(f"""
import multiprocessing, os, inferna, joblib, numpy

def ask(llm, prompt):
    return llm(prompt), os.getpid(), id(llm._model)

if __name__ == "__main__":
    llm = inferna.LLM({str(tiny_file)!r}, temperature=0, max_tokens=6)
    embedder = inferna.Embedder(truncate=True)
    prompts = list("abcdef")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        found = pool.starmap(ask, [(llm, prompt) for prompt in prompts], chunksize=1)
    assert [reply for reply, *_ in found] == llm.batch(prompts)
    assert found[0][0].stats.generated_tokens == 6 and len({{row[1:] for row in found}}) == 1
    texts = ["a cat", "a dog " * 900]
    vectors = joblib.Parallel(2)(joblib.delayed(embedder.embed)(text) for text in texts)
    print(numpy.allclose(vectors, embedder.embed_batch(texts), atol=0.01))
""")
    code = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    assert output(python(code, tmp_path / "job.py")).strip() == "True"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_pool_gets_an_error_and_does_not_hang(tiny_llm):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(tiny_llm, ["a"])
        with pytest.raises(inferna.ForkError, match="spawn"):
            result.get(60)
