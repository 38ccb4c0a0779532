"""Tiny tokenizers, set up as those of real families are."""

from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

_MERGES = [("t", "h"), ("th", "e"), ("i", "n"), ("1", "2"), ("3", "4"), ("4", "5"), ("i", "t")]
_MERGES += [("y", "e"), ("ye", "s"), ("n", "o")]
_SPECIALS = ["<s>", "<|im_start|>", "<|im_end|>"]

_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
_SLASHES = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
_CASED = [f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*"]
_PATTERNS = {
    "llama3": [_ENDINGS, _LEAD + r"\p{L}+", r"\p{N}{1,3}", _SYMBOLS],
    "qwen2": [_ENDINGS, _LEAD + r"\p{L}+", r"\p{N}", _SYMBOLS],
    "qwen35": [_ENDINGS, _LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"],
    "tekken": [*_CASED, r"\p{N}", _SLASHES],
    "gpt-4o": [*(f"{word}{_ENDINGS}?" for word in _CASED), r"\p{N}{1,3}", _SLASHES],
}


def _bpe(tokens, merges, **settings):
    vocab = {token: index for index, token in enumerate(tokens + [a + b for a, b in merges])}
    return Tokenizer(models.BPE(vocab, merges, **settings))


def _byte_level(kind):
    merges = [*_MERGES, ("Ġ", "the"), ("Ġ", "t"), ("?", "Ċ")]
    tokenizer = _bpe(sorted(pre_tokenizers.ByteLevel.alphabet()), merges)
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=kind not in _PATTERNS)]
    if kind in _PATTERNS:
        pattern = "|".join([*_PATTERNS[kind], r"\s*[\r\n]+|\s+(?!\S)|\s+"])
        steps.insert(0, pre_tokenizers.Split(Regex(pattern), "isolated"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return tokenizer


def _sentencepiece(kind):
    tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁theinyso12345"]
    merges = [*_MERGES, ("▁", "the"), ("▁", "t"), ("▁", "▁")]
    tokenizer = _bpe(tokens, merges, unk_token="<unk>", byte_fallback=True)
    if kind == "mistral":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    elif kind == "gemma":
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.add_tokens([AddedToken("▁▁", normalized=False)])
    else:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    return tokenizer


def _unigram():
    pieces = [*"▁abcdefghijklmnopqrstuvwxyz12345<>/", "▁the", "it", "in", "en", "▁s"]
    scored = [(piece, -2 - index % 7 / 3) for index, piece in enumerate(pieces)]
    marks = ["<s>", "<pad>", "</s>", "<unk>"]
    tokenizer = Tokenizer(models.Unigram([(mark, 0.0) for mark in marks] + scored, 3))
    tokenizer.normalizer = normalizers.NFKC()
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.add_special_tokens(marks)
    return _framed(tokenizer, "<s> $A </s>", "<s> $A </s> </s> $B </s>")


def _framed(tokenizer, single, pair=None):
    marks = {word.removesuffix(":1") for word in single.split() if word[0] != "$"}
    ids = [(mark, tokenizer.token_to_id(mark)) for mark in sorted(marks)]
    tokenizer.post_processor = processors.TemplateProcessing(single, pair, ids)
    return tokenizer


def vocabulary(kind):
    """A kind that ends in `+eos` ends each text with a token, as a decoder that embeds does."""
    kind, _, ends = kind.partition("+")
    if kind == "unigram":
        return _unigram()
    pieces = kind in ("llama2", "mistral", "gemma", "phi3")
    tokenizer = _sentencepiece(kind) if pieces else _byte_level(kind)
    swallows = {"rstrip": kind in ("phi3", "gpt-4o"), "lstrip": kind == "gpt-4o"}
    tokenizer.add_special_tokens([AddedToken(t, normalized=False, **swallows) for t in _SPECIALS])
    tokenizer.add_tokens([AddedToken("<tool_call>", normalized=False)])
    if kind == "modernbert":
        tokenizer.normalizer = normalizers.NFC()
        return _framed(tokenizer, "<s> $A <|im_end|>", "<s> $A <|im_end|> $B <|im_end|>")
    bos = "<s> " * (kind in ("llama2", "llama3", "mistral", "gemma", "tekken"))
    return _framed(tokenizer, f"{bos}$A" + " <|im_end|>" * bool(ends))
