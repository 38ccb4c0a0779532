//! No template overflows the stack, eats memory or runs for long, and large conversations render.

use inferna_chat::{Jinja, Renderer};
use inferna_core::{Error, Result};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const STACK_BYTES: usize = 1 << 20;

fn render(source: &str, variables: &Value) -> Result<String> {
    std::thread::scope(|scope| {
        let work = || Jinja::new(source)?.render(variables.as_object().unwrap());
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        thread.spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}

/// Its size buys time, so that a busy machine meets the other limits first.
fn padding() -> Value {
    json!({"padding": " ".repeat(1 << 20)})
}

#[track_caller]
fn assert_refused(source: &str, variables: &Value, limit: &str) {
    match render(source, variables) {
        Err(Error::Template(reason)) => assert!(reason.contains(limit), "{source:.300}: {reason}"),
        other => panic!("{source:.300}: {:.100?}", other.map(|text| text.len())),
    }
}

/// Replaces `x` by `step`, `count` times.
fn iterated(start: &str, step: &str, count: usize) -> String {
    format!(
        "{{% set n = namespace(x={start}) %}}{{% for i in range({count}) %}}\
         {{% set x = n.x %}}{{% set n.x = {step} %}}{{% endfor %}}"
    )
}

const LINKS: [(&str, &str); 11] = [
    ("not ", ""),
    ("- ", ""),
    ("", " + 'a'"),
    ("", " * 1"),
    ("", " and x"),
    ("", " | d"),
    ("", " is none"),
    ("", ".a"),
    ("", "[0]"),
    ("", "()"),
    ("1 if x else ", ""),
];

fn chain((before, after): (&str, &str), count: usize) -> String {
    format!("{{{{ {}x{} }}}}", before.repeat(count), after.repeat(count))
}

#[test]
fn long_chains_and_deep_nesting_do_not_compile() {
    let refused = |source: String, limit| assert_refused(&source, &json!({}), limit);
    for link in LINKS {
        refused(chain(link, 50_000), "1024 tokens in a tag");
    }
    for brackets in [("(", ")"), ("[", "]"), ("f(", ")"), ("{1:", "} ")] {
        refused(chain(brackets, 200), "recursion limit");
    }
    refused("{% if x %}".repeat(10_000), "recursion limit");
    refused(
        format!("{{% set {} %}}", "(".repeat(9999)),
        "tokens in a tag",
    );
    refused(
        format!("{{% if x %}}{}", "{% elif x %}".repeat(9999)),
        "elif",
    );
    refused("{{ x }}".repeat(100_000), "100000 tokens");
    refused(
        (0..2000).map(|i| format!("{{{{ x{i} }}}}")).collect(),
        "names",
    );
    refused(format!("{{{{ {} }}}}", "x".repeat(9999)), "bytes in a name");
    let folded = format!(
        "{{{{ ['{}'] {} }}}}",
        "a".repeat(900_000),
        "~ x ".repeat(400)
    );
    refused(folded, "tokens times bytes");
}

#[test]
fn the_deepest_source_that_compiles_fits_the_stack() {
    for link in LINKS {
        let nested = |count| {
            format!(
                "{}{{% if x %}}{}{}{{% endif %}}{}",
                "{% macro m() %}".repeat(140),
                "{% elif x %}".repeat(512),
                chain(link, count),
                "{% endmacro %}".repeat(140)
            )
        };
        let renders = |count| render(&nested(count), &json!({})).is_ok();
        assert!([1020, 510, 340, 255].into_iter().any(renders), "{link:?}");
    }
}

#[test]
fn recursion_ends() {
    let deep = iterated("[]", "[x]", 190);
    for source in [
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
        "{% macro f(g) %}{{ n.x|tojson }}{{ n.x == [n.x] }}{{ g.f(g) }}{% endmacro %}{{ f({'f': f}) }}",
        "{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}",
    ] {
        assert_refused(&format!("{deep}{source}"), &padding(), "recursion limit");
    }
    assert_refused(
        "{{ 'a'|map(*['map'] * 9999) }}",
        &padding(),
        "128 arguments",
    );
    assert_refused("{{ 'a'|map(*['map'] * 127) }}", &padding(), "filter name");
}

#[test]
fn values_stay_shallow() {
    for step in [
        "[x]",
        "(x,)",
        "{'a': x}",
        "{x: 1}",
        "dict(a=x)",
        "x|batch(1)",
        "x|zip",
        "x|groupby('a')",
        "loop.cycle(a=x)",
    ] {
        assert_refused(&iterated("[1]", step, 99_999), &padding(), "nested deeper");
    }
    for step in ["x[:]", "x|reverse", "x|chain([])", "x + []", "x * 1"] {
        let source = iterated("[1]", step, 20_000) + "{{ n.x }}";
        assert_eq!(render(&source, &padding()).unwrap(), "[1]", "{step}");
    }
    let source = iterated("[]", "x + x", 99) + "{{ n.x }}";
    assert_eq!(render(&source, &padding()).unwrap(), "[]");
}

#[test]
fn no_value_can_hold_itself() {
    for step in [
        "n",
        "[n]",
        "namespace(x=x)",
        "loop",
        "{'a': loop}",
        "loop.changed(loop)",
    ] {
        assert_refused(&iterated("1", step, 9), &padding(), "cannot be stored");
    }
}

#[test]
fn values_stay_small() {
    for step in [
        "x ~ x",
        "x + x",
        "[x, x]",
        "(x, x)",
        "{1: x, 2: x}",
        "[x]|tojson",
        "x|list + x|list",
    ] {
        assert_refused(&iterated("'ab'", step, 60), &padding(), "size limit");
    }
    for expression in [
        "'a' * 10**9",
        "10**8 * (1,)",
        "[1] * 10**8 ~ ''",
        "2 in [1] * 10**8",
        "range(99999)|join(s)",
        "s.join(s)",
        "s|replace('', s)",
        "s.replace('a', s)",
        "[s]|map('replace', 'a', s)",
        "'a'|indent(width=10**12)",
        "'%999999999999d'|format(1)",
        "'{:.999999999999f}'.format(1.0)",
        "('{0}' * 9999).format(s)",
        "[1]|batch(10**12, 0)",
        "[1]|slice(10**12)",
        "s|list",
        "s.split('')",
        "('\n' * 10**6).splitlines()",
        "dict(*s)",
        "([s] * 3)|sort(attribute='a,' * 999)",
        "range(99999)|tojson(separators=(s, s))",
    ] {
        let source = format!("{{% set s = 'a' * 10**6 %}}{{{{ {expression} }}}}");
        assert_refused(&source, &padding(), "size limit");
    }
    let fields: String = (0..99)
        .map(|i| format!("{{% set n.a{i} = padding %}}"))
        .collect();
    assert_refused(
        &format!("{{% set n = namespace() %}}{fields}"),
        &padding(),
        "size limit",
    );
    assert_refused(
        "{{ strftime_now('%255Y' * 9999) }}",
        &padding(),
        "limit of 1 KiB",
    );
    assert_refused("{{ range(10**9) }}", &padding(), "too many");
}

#[test]
fn output_stays_small_wherever_it_goes() {
    let raw = "a".repeat(999);
    for text in ["{{ padding }}", "{{ [padding] }}", &raw] {
        for (open, close) in [
            ("", ""),
            ("{% set x %}", "{% endset %}"),
            ("{% filter length %}", "{% endfilter %}"),
            ("{% macro f() %}", "{% endmacro %}{% do f() %}"),
        ] {
            let source = format!("{open}{{% for i in range(99999) %}}{text}{{% endfor %}}{close}");
            assert_refused(&source, &padding(), "size limit");
        }
    }
    assert_refused("{{ [1]|map('<captured>') }}", &padding(), "is unknown");
}

#[test]
fn memory_is_limited_in_total_and_given_back() {
    for value in [
        "padding ~ 1",
        "range(99999)",
        "(padding ~ ',').split(',')[0]",
    ] {
        let kept: String = (0..99)
            .map(|i| format!("{{% set x{i} = {value} %}}"))
            .collect();
        assert_refused(&kept, &padding(), "memory limit");
        render(&iterated("1", value, 99), &padding()).unwrap();
    }
    let closures = "{% macro f(x) %}{% macro g() %}{{ x }}{% endmacro %}{% endmacro %}\
        {% for i in range(999) %}{{ f(padding ~ i) }}{% endfor %}";
    assert_refused(closures, &padding(), "memory limit");
}

#[test]
fn time_is_limited() {
    for source in [
        "{% for a in range(99999) %}{% for b in 'a' * 99999 %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
        "{% set a, b = range(50000), range(50000) %}{% for i in a %}{{ '' if a == b }}{% endfor %}",
        "{{ ('a' * 10**6).strip('b' * 10**6 ~ 'a') }}",
        "{{ range(50000)|select('in', range(50000)) }}",
        "{{ (['a' * 10**6] + ['b'] * 50000)|min }}",
        "{{ (['a' * 40] * 50000)|sum(start='') }}",
    ] {
        assert_refused(source, &json!({}), "time limit");
    }
}

#[test]
fn what_minijinja_mishandles_is_refused() {
    let source = "{% for i in [] %}{% else %}{% break %}{% endfor %}";
    assert_refused(source, &json!({}), "outside a loop");
    let source = "{% for i in [1] %}{{ loop.cycle() }}{% endfor %}";
    assert_refused(source, &json!({}), "cannot run");
}

#[test]
fn large_conversations_can_be_accumulated() {
    let conversation = |count, bytes| {
        let message = json!({"role": "user", "content": "a".repeat(bytes / count)});
        json!({"messages": vec![message; count]})
    };
    for (count, bytes, start, step) in [
        (64, 8 << 20, "''", "{% set n.x = n.x + m.content %}"),
        (
            64,
            8 << 20,
            "''",
            "{% set n.x %}{{ n.x }}{{ m.content }}{% endset %}",
        ),
        (10_000, 100_000, "''", "{% set n.x = n.x ~ m.content %}"),
        (2_000, 8_000_000, "[]", "{% set n.x = n.x + [m.content] %}"),
    ] {
        let source = format!(
            "{{% set n = namespace(x={start}) %}}{{% for m in messages %}}{step}{{% endfor %}}\
             {{{{ n.x if n.x is string else n.x|join }}}}"
        );
        assert_eq!(
            render(&source, &conversation(count, bytes)).unwrap().len(),
            bytes
        );
    }
}

#[test]
fn deep_json_renders() {
    let nested = |depth| json!({"x": (0..depth).fold(json!(1), |inner, _| json!([inner]))});
    assert_eq!(render("{{ [x]|tojson }}", &nested(128)).unwrap().len(), 259);
    assert_refused("", &nested(300), "nested deeper");
}

fn expressions() -> impl Strategy<Value = String> {
    let leaves = prop::sample::select(vec![
        "x", "x", "x", "n", "i", "loop", "'a,b'", "10**9", "[]",
    ]);
    let forms = vec![
        "[A, B]",
        "(A, B)",
        "{A: B}",
        "A + B",
        "A ~ B",
        "A * B",
        "A == B",
        "A in B",
        "A[B]",
        "A[::-1]",
        "dict(a=A)",
        "namespace(a=A)",
        "A|list",
        "A|items",
        "A|sort",
        "A|tojson",
        "A|pprint",
        "A|chain(B)",
        "A|zip(B)",
        "A|join(B)",
        "A|batch(B)",
        "A|indent(B)",
        "A|replace('', B)",
        "A|map('string')",
        "A|default(B)",
    ];
    leaves
        .prop_map(String::from)
        .prop_recursive(3, 8, 2, move |inner| {
            (prop::sample::select(forms.clone()), inner.clone(), inner)
                .prop_map(|(form, a, b)| format!("({})", form.replace('A', &a).replace('B', &b)))
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_growth_ends_in_bounded_text_or_a_refusal(start in r"'ab'|\[1, 2\]|\{1: 2\}", step in expressions()) {
        match render(&(iterated(&start, &step, 5000) + "{{ n.x }}"), &json!({})) {
            Ok(text) => prop_assert!(text.len() < 5 << 20),
            Err(error) => prop_assert!(error.to_string().contains("refuses this conversation")),
        }
    }
}
