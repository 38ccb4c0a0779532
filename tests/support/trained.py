"""The trained models that are compared with transformers, and what they are given."""

GRANITE = "ibm-granite/granite-4.0-350m"
EXPERTS = "ibm-granite/granite-3.1-1b-a400m-instruct"
WRITERS = [
    GRANITE,
    EXPERTS,
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM3-3B",
]
EMBEDDERS = [
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/xlm-roberta-base",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
]

TEXTS = [
    "Hello, WORLD! I'd say it's 1234567 or 3.14%, WON'T you?",
    "def f(x):\n\t return x**2  # camelCase_name \r\n\n\n    pass   ",
    "Crème brûlée, e\u0301te\u0301, İstanbul, ﬁn, \uff21\uff22\uff23 ½ … Tiếng Việt",
    "明天北京下雨。 がぎぐ ｶﾀｶﾅ 한국어 문장",
    "Привет, мир. Ελληνικά. مَرْحَبًا שָׁלוֹם",
    "नमस्ते दुनिया ภาษาไทย 🦀👩‍🔬 a\u200db\u00a0c",
]
EMBEDDED = [TEXTS[0], TEXTS[3], "The ferry leaves at a quarter to eight. " * 30]
PROMPTS = ["The capital of France is", "def fibonacci(n):\n    if n < 2:\n        return n\n"]
# With a system message of our own, no template writes today's date.
CHAT = [
    {"role": "system", "content": "Be brief. /system_override"},
    {"role": "user", "content": "Why is the sky blue?"},
]
STEPS = 4
