//! The input's first byte picks a chat template, and the rest is a reply.

use std::sync::{Arc, LazyLock};

use inferna_chat::{
    ChatFormat, Dialect, Escaper, Jinja, Message, Opening, Spellings, Tools, Variables,
};
use inferna_core::{GenerationOptions, Markup, Piece};
use serde_json::json;

use crate::rules::Bytes;

const PLAIN: &str = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}";
/// Arguments as keywords, as tags that name a type, and as nested tags.
const ARGUMENTS: [&str; 3] = [
    "({% for k, v in a|items %}{{ k }}={{ v|pprint }}{{ ', ' if not loop.last }}{% endfor %})",
    "{% for k, v in a|items %}<p {{ k }} {{ v is string }}>{{ v if v is string else v|tojson }}</p>{% endfor %}",
    "{% for k, v in a|items recursive %}<{{ k }}>{% if v is mapping %}{{ loop(v|items) }}{% elif v is sequence and v is not string %}{% for w in v %}<i>{{ w }}</i>{% endfor %}{% else %}{{ v }}{% endif %}</{{ k }}>{% endfor %}",
];
const PUBLISHED: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../shared/reference/templates"
);

/// How to read each template's replies, and how it writes a call.
static READERS: LazyLock<Vec<(Arc<dyn Markup>, String)>> = LazyLock::new(|| {
    let files = std::fs::read_dir(PUBLISHED).into_iter().flatten().flatten();
    let mut paths: Vec<_> = files.map(|file| file.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|kind| kind == "jinja"));
    paths.sort();
    let sources = paths
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap());
    let sources = [PLAIN.to_owned()]
        .into_iter()
        .chain(ARGUMENTS.map(with_calls))
        .chain(sources);
    sources.filter_map(|source| reader(&source)).collect()
});

fn with_calls(arguments: &str) -> String {
    let start =
        "{% for c in m.tool_calls %}{% set a = c.function.arguments %}[CALL]{{ c.function.name }}";
    let content = "{{ m.content }}";
    PLAIN.replace(
        content,
        &[content, start, arguments, "[/CALL]{% endfor %}"].concat(),
    )
}

fn reader(source: &str) -> Option<(Arc<dyn Markup>, String)> {
    let kinds = json!({"a": {"type": "string"}, "b": {"type": "integer"}, "c": {"type": "object"}, "d": {}});
    let function = json!({"name": "get", "description": "", "parameters": {"type": "object", "properties": kinds}});
    let options =
        GenerationOptions::new().tools(vec![json!({"type": "function", "function": function})]);
    let tools = Tools::of(&options).unwrap();
    let format = ChatFormat::new(
        Box::new(Jinja::new(source).ok()?),
        source,
        &Spellings::default(),
    );
    let write = |messages, open| {
        let messages = Message::list_from_json(messages).unwrap();
        let escaper = Escaper::new([]).unwrap();
        let written = format.write(&messages, tools.as_ref(), &escaper, &Variables::new(), open);
        written.ok().map(|mut written| written.end().clone())
    };
    let user = json!({"role": "user", "content": "Go"});
    let arguments = json!({"a": "x\"y", "b": -3, "c": {"k": [1.5, null, true]}});
    let call = json!({"id": "abcdefghi", "type": "function", "function": {"name": "get", "arguments": arguments}});
    let whole = write(
        json!([user, {"role": "assistant", "content": "", "tool_calls": [call]}]),
        false,
    )?;
    let reply = whole.strip_prefix(&write(json!([user]), true)?)?;
    let dialect = Dialect::new(&format, [], Arc::new(Bytes));
    Some((
        dialect.markup(Opening::Optional, tools.as_ref(), false)?,
        reply.into(),
    ))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = (0..).zip(READERS.iter());
    let seeds = seeds.map(|(index, (_, reply))| [&[index], reply.as_bytes()].concat());
    seeds.filter(|seed| run(seed)).collect()
}

pub fn run(input: &[u8]) -> bool {
    let Some((&index, reply)) = input.split_first() else {
        return false;
    };
    let mut reader = READERS[usize::from(index) % READERS.len()].0.reader(true);
    let read = reply
        .iter()
        .flat_map(|&byte| reader.push(byte.into(), &[byte]));
    let (mut shown, mut called, mut parts) = (0, false, String::new());
    for piece in [read.collect(), reader.finish(index > 127)].concat() {
        match piece {
            Piece::Text(bytes) | Piece::Reasoning(bytes) => shown += bytes.len(),
            Piece::CallPart(part) => parts += &part.arguments,
            Piece::Call(call) => {
                let joined =
                    inferna_core::parse_json::<serde_json::Value>(&std::mem::take(&mut parts));
                assert_eq!(joined.ok().as_ref(), Some(&call.arguments));
                assert!(call.name == "get" && call.arguments.is_object(), "{call:?}");
                called = true;
            }
            Piece::Fault(reason) => panic!("no tool is strict: {reason}"),
        }
    }
    assert!(shown <= reply.len(), "text came out twice");
    called
}
