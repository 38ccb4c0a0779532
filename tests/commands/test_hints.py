"""What a newcomer's first guesses lead to, in Python."""

import inferna
import pytest
from inferna._specs import EMBEDDING, IMAGE, SPEECH, TEXT
from support import output, python


def test_the_other_packages_load_on_first_use():
    code = """
        import sys, inferna
        names = {"rag", "agents", "sd", "Embedder", "Reranker"}
        print(names <= set(dir(inferna)), [n for n in names if f"inferna.{n}" in sys.modules])
        print(inferna.Embedder is inferna.rag.Embedder, inferna.Reranker is inferna.rag.Reranker)
        print(inferna.agents.__name__, inferna.sd.__name__, hasattr(inferna, "Embeder"))
    """
    assert output(python(code)) == "True []\nTrue True\ninferna.agents inferna.sd False"


@pytest.mark.parametrize(
    ("options", "name", "says"),
    [
        (TEXT, "images", "a part of a message"),
        (TEXT, "max_new_tokens", "did you mean max_tokens"),
        (TEXT, "min_new_tokens", "ignore_eos"),
        (TEXT, "num_ctx", "did you mean n_ctx"),
        (TEXT, "guided_json", "did you mean response_format"),
        (TEXT, "torch_dtype", "Q4_K_M"),
        (TEXT, "max_retries", "no such option$"),
        (EMBEDDING, "normalize_embeddings", "did you mean normalize"),
        (SPEECH, "vad_filter", "did you mean skip_silence"),
        (SPEECH, "num_ctx", "no such option$"),
        (IMAGE, "num_steps", "did you mean sample_steps"),
        (IMAGE, "hr_scale", "did you mean hires_scale"),
    ],
)
def test_a_hint_knows_what_other_libraries_call_an_option(options, name, says):
    with pytest.raises(inferna.InvalidArgumentError, match=says):
        options.check({name: 1})


@pytest.mark.parametrize(
    ("load", "name", "says"),
    [
        (inferna.LLM, "wisper", "such as smollm2:360m$"),
        (inferna.Embedder, "minilm", "mean all-minilm:22m or paraphrase[^ ]*$"),
        (inferna.Reranker, "minilm", r"mean ms-marco-minilm:22m\?"),
        (inferna.Transcriber, "tiny", r"mean whisper:tiny\?"),
        (inferna.Voice, "amy", "a Piper voice"),
        (inferna.sd.SDContext, "sdxl-turb", "did you mean sdxl-turbo"),
    ],
)
def test_a_hint_offers_only_models_of_the_right_kind(empty_cache, load, name, says):
    with pytest.raises(inferna.ModelNotFoundError, match=says):
        load(name)
