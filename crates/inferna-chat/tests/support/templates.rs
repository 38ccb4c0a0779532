//! Small templates of our own, one for each way of writing calls and reasoning.

/// `turn` writes the assistant's message `m`, and `prompt` follows the header of its next.
pub fn template(turn: &str, prompt: &str) -> String {
    let source = "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}\n\
        {% if m.role == 'assistant' %}TURN{% else %}{{ m.content }}{% endif %}<|im_end|>{% endfor %}\
        {% if add_generation_prompt %}<|im_start|>assistant\nPROMPT{% endif %}";
    // Jinja would drop a newline that follows a block, and spaces that start a line before one.
    let source = source.replace("TURN", turn).replace("PROMPT", prompt);
    source.replace("%}\n", "%}{{ '\\n' }}")
}

/// Markup around calls, and between them. `call` has `NAME`, and the arguments in one of the
/// forms `JSON`, `EACH(...)`, with `KEY` and a value, or any other Jinja.
pub fn calls([open, call, separator, close]: [&str; 4]) -> String {
    let call = [
        ("NAME", "{{ c.function.name }}"),
        ("JSON", "{{ c.function.arguments | tojson }}"),
        ("EACH(", "{% for k, v in c.function.arguments.items() %}"),
        (")EACH", "{% endfor %}"),
        ("KEY", "{{ k }}"),
        ("BARE", "{{ v if v is string else v | tojson }}"),
        ("COMMA", "{{ ', ' if not loop.last }}"),
    ]
    .iter()
    .fold(call.to_owned(), |call, (word, jinja)| {
        call.replace(word, jinja)
    });
    format!(
        "{{% if m.tool_calls %}}{open}{{% for c in m.tool_calls %}}{call}{{% if not loop.last %}}{separator}{{% endif %}}{{% endfor %}}{close}{{% endif %}}"
    )
}

const NESTED: &str = "{% macro x(v) %}{% if v is mapping %}{% for k, w in v.items() %}<|n|><{{ k }}>{{ x(w) }}<|n|></{{ k }}>{% endfor %}\
    {% elif v is sequence and v is not string %}{% for w in v %}<|n|><li>{{ x(w) }}<|n|></li>{% endfor %}\
    {% else %}{{ v if v is string else v | tojson }}{% endif %}{% endmacro %}<|n|><use tool=\"NAME\">{{ x(c.function.arguments) }}<|n|></use>";
const OWN_QUOTE: &str = "{% macro x(v) %}{% if v is string %}<|q|>{{ v }}<|q|>{% elif v is mapping %}{{ '{' }}{% for k, w in v.items() %}\
    {{ k }}:{{ x(w) }}{{ ',' if not loop.last }}{% endfor %}}{% elif v is sequence %}[{% for w in v %}{{ x(w) }}{{ ',' if not loop.last }}{% endfor %}]\
    {% else %}{{ v | tojson }}{% endif %}{% endmacro %}<|go|>do:NAME{{ x(c.function.arguments) }}<|went|>";

const CALLS: [(&str, [&str; 4]); 19] = [
    (
        "wrapped list",
        [
            "<|act|>[",
            r#"{"tool": "NAME", "with": JSON}"#,
            ", ",
            "]<|acted|>",
        ],
    ),
    (
        "name as key",
        ["<acts>", r#"{"NAME": JSON}"#, "\n", "</acts>"],
    ),
    (
        "name last",
        ["", r#"<|act|>{"input": JSON, "name": "NAME"}"#, "", ""],
    ),
    (
        "numbered",
        [
            "<|acts|>",
            "<|act|>fn.NAME:{{ loop.index0 }}<|with|>JSON<|acted|>",
            "",
            "<|done|>",
        ],
    ),
    (
        "with ids",
        ["", "<|act|>{{ c.id }}<|name|>NAME<|with|>JSON", "", ""],
    ),
    (
        "only ids",
        ["", "<|act|>{{ c.id }}<|with|>JSON<|acted|>", "", ""],
    ),
    (
        "compact",
        [
            "",
            "### Call NAME\n{{ c.function.arguments | tojson(separators=(',', ':')) }}",
            "\n",
            "",
        ],
    ),
    (
        "indented",
        [
            "",
            "```tool NAME\n{{ c.function.arguments | tojson(indent=2) }}\n```",
            "\n",
            "",
        ],
    ),
    (
        "ascii",
        [
            "",
            "<act NAME>{{ c.function.arguments | tojson(ensure_ascii=true) }}</act>",
            "",
            "",
        ],
    ),
    (
        "arguments as text",
        [
            "",
            "<|act|>NAME {{ '' + c.function.arguments }}<|acted|>",
            "",
            "",
        ],
    ),
    (
        "flat JSON",
        [
            "",
            r#"<|act|>{"tool": "NAME"EACH(, "KEY": {{ v | tojson }})EACH}<|acted|>"#,
            "",
            "",
        ],
    ),
    (
        "keys and values",
        [
            "",
            "<tool_call>NAMEEACH(<arg_key>KEY</arg_key><arg_value>BARE</arg_value>)EACH</tool_call>",
            "",
            "",
        ],
    ),
    (
        "typed",
        [
            "<acts>\n",
            "<act n=\"NAME\">\nEACH(<p n=\"KEY\" text=\"{{ 'yes' if v is string else 'no' }}\">BARE</p>\n)EACH</act>",
            "\n",
            "\n</acts>",
        ],
    ),
    (
        "printed values",
        [
            "",
            "<fn=NAME>EACH(<p=KEY>{{ '<![CDATA[' ~ v ~ ']]>' if v is string and '<' in v else v }}</p>)EACH</fn>",
            "\n",
            "",
        ],
    ),
    (
        "keywords",
        [
            "<|act|>[",
            "NAME(EACH(KEY={{ v | tojson }}COMMA)EACH)",
            ", ",
            "]<|acted|>",
        ],
    ),
    (
        "unescaped keywords",
        [
            "<|act|>",
            "NAME(EACH(KEY={{ \"'\" ~ v ~ \"'\" if v is string else v }}COMMA)EACH)",
            "; ",
            "<|acted|>",
        ],
    ),
    (
        "printed call",
        ["", "<|act|>{{ c.function }}<|acted|>", "", ""],
    ),
    ("nested", ["", NESTED, "\n", ""]),
    ("own quote", ["", OWN_QUOTE, "", ""]),
];

/// Each has what comes before the calls, and the end of the prompt.
const FRAMES: [(&str, &str, &str); 7] = [
    (
        "optional",
        "{% if m.reasoning_content %}\n<|muse|>THOUGHT<|mused|>\n{% endif %}TEXT",
        "",
    ),
    (
        "opened",
        "<ponder>\nTHOUGHT\n</ponder>\n\nTEXT",
        "<ponder>\n{% if enable_thinking is false %}\n</ponder>\n\n{% endif %}",
    ),
    (
        "in a field of its own",
        "{% if m.thinking %}[PLAN]{{ m.thinking }}[/PLAN]{% endif %}TEXT",
        "",
    ),
    (
        "closed alone",
        "{% if m.reasoning_content %}<x:think>THOUGHT{% endif %}</x:think>TEXT",
        "",
    ),
    (
        "never written",
        "{{ m.content.split('</scratch>')[-1] }}",
        "<scratch>",
    ),
    (
        "wrapped answer",
        "{% if m.reasoning_content %}<|plan|>THOUGHT<|planned|>{% endif %}{% if m.content %}<|say|>TEXT<|said|>{% endif %}",
        "",
    ),
    (
        "channels",
        "{% if m.reasoning_content %}<|to|>self<|is|>THOUGHT<|next|><|me|>{% endif %}{% if m.content %}<|to|>user<|is|>TEXT{% if m.tool_calls %}<|next|><|me|>{% endif %}{% endif %}",
        "",
    ),
];

/// Templates with each kind of call, and no reasoning.
pub fn of_calls() -> impl Iterator<Item = (&'static str, String)> {
    let make = |(name, markup)| {
        (
            name,
            template(&format!("{{{{ m.content }}}}{}", calls(markup)), ""),
        )
    };
    CALLS.into_iter().map(make)
}

/// Templates with each kind of reasoning.
pub fn of_reasoning() -> impl Iterator<Item = (&'static str, String)> {
    FRAMES.into_iter().map(|(name, turn, prompt)| {
        let turn = turn
            .replace("THOUGHT", "{{ m.reasoning_content }}")
            .replace("TEXT", "{{ m.content }}");
        (name, template(&(turn + &calls(CALLS[0].1)), prompt))
    })
}
