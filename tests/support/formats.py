"""Small templates in each notation for a call's arguments. They show only a tool's description."""

from . import tiny


def template(call):
    """`call` writes the function `f`."""
    return (
        "{% for t in tools or [] %}{{ t.function.description }}{% endfor %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{% for c in m.tool_calls or [] %}{% set f = c.function %}" + call + "{% endfor %}"
        "<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


TEMPLATES = {
    "json": template(
        '<tool_call>\n{"name": "{{ f.name }}", '
        '"arguments": {{ f.arguments | tojson }}}\n</tool_call>'
    ),
    "xml": template(
        "<tool_call>\n<function={{ f.name }}>\n{% for k, v in f.arguments.items() %}"
        "<parameter={{ k }}>\n{{ v }}\n</parameter>\n{% endfor %}</function>\n</tool_call>"
    ),
    "gemma": template(
        "<|tool_call>call:{{ f.name }}{ {%- for k, v in f.arguments.items() %}"
        '{{ k }}:<|"|>{{ v }}<|"|>{{ "," if not loop.last }}{% endfor %}}<tool_call|>'
    ),
}


def bias(amounts):
    """A `logit_bias` for the tiny models, from characters."""
    return {tiny.ID[tiny.BYTES[ord(c)]]: amount for text, amount in amounts.items() for c in text}
