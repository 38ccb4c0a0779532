"""Our kernels inside real graphs. `crates/inferna-kernels` compares each with ggml's."""

import inferna
import pytest
from inferna.cli import main
from inferna.models import convert_model
from inferna.rag import RAG, HybridStore
from support import QUESTION, output, python, tiny

pytestmark = pytest.mark.usefixtures("needs_avx2")


def predictions(file, prompts, **options):
    replies = inferna.batch_generate(
        prompts, file, temperature=0, max_tokens=3, logprobs=20, **options
    )
    return [step for reply in replies for step in reply.logprobs]


def check_alike(ours, theirs, tolerance):
    assert ours != theirs
    for a, b in zip(ours, theirs, strict=True):
        assert (a.id, a.logprob) == (b.id, pytest.approx(b.logprob, abs=tolerance))


@pytest.mark.parametrize("options", [{}, {"use_mmap": False}, {"n_threads": 1}], ids=str)
def test_the_switch_changes_only_rounding(model_file, caplog, options):
    caplog.set_level("DEBUG", "inferna.llama")
    prompts = [QUESTION, QUESTION.replace("France", "Japan")]
    theirs = predictions(model_file, prompts, kernels=False, **options)
    assert "CPU_INFERNA model buffer" not in caplog.text
    ours = predictions(model_file, prompts, kernels=True, **options)
    assert "CPU_INFERNA model buffer" in caplog.text
    check_alike(ours, theirs, 0.1)


@pytest.mark.parametrize("arch", ["llama", "gemma3", "mamba", "jamba"])
def test_other_architectures_run_on_them(tmp_path, arch):
    file = tmp_path / "q8.gguf"
    convert_model(tiny.random_model(tmp_path / "m.gguf", arch), file, "Q8_0")
    prompts = ["abc" * 30, "xyz", "abcd" * 9]
    options = {"logit_bias": {tiny.ID["q"]: 100}}
    check_alike(*(predictions(file, prompts, kernels=on, **options) for on in (True, False)), 0.5)


def test_the_repacked_copy_replaces_the_mapped_one(model_file):
    code = """
        import pathlib, re, sys, inferna
        llm = inferna.LLM(sys.argv[1], kernels=sys.argv[2] == "True")
        llm("Hi", max_tokens=2)
        print(re.search(r"VmRSS:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
    """
    ours, theirs = (1024 * int(output(python(code, model_file, on))) for on in (True, False))
    assert ours - theirs < model_file.stat().st_size / 3


def test_they_are_the_default(model_file, caplog):
    caplog.set_level("DEBUG", "inferna.llama")
    inferna.LLM(model_file).close()
    assert "CPU_INFERNA model buffer" in caplog.text and "AMX model buffer" not in caplog.text


@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize(
    "load",
    [
        lambda file, **load: inferna.Model(file, inferna.ModelParams(**load)),
        lambda file, **load: inferna.Model.builder(file).kernels(load["kernels"]).build(),
        lambda _, **load: HybridStore(**load).close(),
        lambda _, **load: RAG(reranker=True, **load).close(),
        lambda file, **load: main(["embed", "--dim", "-v", flag(**load)]),
        lambda file, **load: main(
            ["rag", "-m", str(file), "-f", __file__, "-p", "a", "-n1", "-v", flag(**load)]
        ),
    ],
    ids=["Model", "builder", "store", "RAG", "embed", "rag"],
)
def test_the_switch_reaches_every_model_that_is_loaded(model_file, caplog, load, kernels):
    caplog.set_level("DEBUG", "inferna.llama")
    load(model_file, kernels=kernels)
    loads = caplog.text.count("loading model tensors")
    assert loads and caplog.text.count("CPU_INFERNA model buffer") == loads * kernels


def flag(kernels):
    return "--kernels" if kernels else "--no-kernels"


def test_a_piper_voice_refuses_the_switch():
    with pytest.raises(inferna.InvalidArgumentError, match="kernels: is for GGUF"):
        inferna.Voice(kernels=True)
