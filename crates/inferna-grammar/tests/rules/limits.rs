//! Rules that once took the process with them.

use inferna_grammar::{Rule, Schema};
use serde_json::{Map, Value, json};

use crate::{COMPILER, accepts, of_schema};

fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let next = |index: usize| json!({"$ref": format!("#/$defs/{}", index + 1)});
    let mut definitions =
        Map::from_iter((0..length).map(|index| (index.to_string(), link(next(index)))));
    definitions.insert(length.to_string(), json!({"type": "null"}));
    json!({"$ref": "#/$defs/0", "$defs": definitions})
}

#[track_caller]
fn refused(rule: Rule<'_>, says: &str) {
    let error = COMPILER.compile(rule).unwrap_err().to_string();
    assert!(error.contains(says) && error.len() < 2000, "{error}");
}

#[test]
fn long_schemas_are_enforced() {
    let nested = of_schema(&chain(1500, |next| json!({"type": "array", "items": next}))).unwrap();
    assert!(accepts(&*nested, "[[[]], []]") && !accepts(&*nested, "[[1]]"));
    let properties =
        Map::from_iter((0..10_000).map(|index| (format!("p{index}"), json!({"type": "boolean"}))));
    let wide = of_schema(&json!({"properties": properties})).unwrap();
    assert!(
        accepts(&*wide, r#"{"p3": true, "p9999": false}"#) && !accepts(&*wide, r#"{"p9999": 1}"#)
    );
}

#[test]
fn schemas_that_apply_too_much_to_one_value_are_refused() {
    for (schema, says) in [
        (chain(1000, |next| next), "more than 64 schemas"),
        (
            chain(20, |next| json!({"anyOf": [next, next]})),
            "more than 20000 schemas",
        ),
    ] {
        refused(Rule::Json(&Schema::new(&schema).unwrap()), says);
    }
}

#[test]
fn a_check_that_is_exponential_ends() {
    let schema = Schema::new(&chain(
        100,
        |next| json!({"allOf": [{"items": next}, {"items": next, "maxItems": 1}]}),
    ))
    .unwrap();
    let nested = (0..100).fold(Value::Null, |inner, _| json!([inner]));
    assert!(
        schema
            .misfit(&nested)
            .is_none_or(|misfit| misfit.contains("too long"))
    );
    assert_eq!(schema.misfit(&json!([[[]]])), None);
}

#[test]
fn gbnf_that_is_hard_for_some_engine_is_enforced() {
    let sums = "root ::= e\ne ::= t \"+\" e | t \"-\" e | t\nt ::= f \"*\" t | f \"/\" t | f\nf ::= \"(\" e \")\" | [0-9]";
    let long = "ab".repeat(4000);
    for (source, good, bad) in [
        (
            sums,
            &*format!("{}1+2{}*3", "(".repeat(40), ")".repeat(40)),
            "(1",
        ),
        (
            "root ::= ws root \"+\" num | num\nnum ::= [0-9]+\nws ::= \" \"*",
            " 1+23",
            "1+",
        ),
        (
            "root ::= \"a\"{0,2001}",
            &"a".repeat(2001),
            &"a".repeat(2002),
        ),
        (
            "root ::= \"(\" root \")\" | x\nx ::= \"a\" y | \"\"\ny ::= \"b\" x",
            &long,
            "aba",
        ),
        ("root ::= \"a\"\n  | my_b\nmy_b ::= \"b\"", "b", "ab"),
        (
            "root ::= r s?\nr ::= (\"a\" r?)* \"aé\" | \"ab\"\ns ::= \"a\" [(é)] r | \"ab\"",
            "aabaéab",
            "a",
        ),
    ] {
        let grammar = COMPILER.compile(Rule::Grammar(source)).unwrap();
        assert!(
            accepts(&*grammar, good) && !accepts(&*grammar, bad),
            "{source}"
        );
    }
}

#[test]
fn grammars_and_patterns_past_the_limits_are_refused() {
    let lines =
        |count: usize, line: &dyn Fn(usize) -> String| String::from_iter((0..count).map(line));
    let chained = format!(
        "start: r0\n{}r40000: \"a\"",
        lines(40_000, &|n| format!("r{n}: r{}\n", n + 1))
    );
    let doubled = format!(
        "start: T0\n{}T40: /a?/",
        lines(40, &|n| format!("T{n}: T{0} T{0}\n", n + 1))
    );
    for (source, says) in [
        ("root ::= \"a\"{5,2}", "larger count first"),
        (
            &format!("root ::= \"a\"{}", "?".repeat(100_000)),
            "nested more than 64",
        ),
        ("root ::= <[300]>", "no token <[300]>"),
        ("start: <[300]>", "no token <[300]>"),
        (&chained, "more than 15000 rules"),
        (&doubled, "8 MiB"),
        (
            &format!("start: a::0\na::_ : \"a\" %if {}", "not(".repeat(100_000)),
            "nesting",
        ),
        ("start: a::0\na::_ : a::incr(_) \"a\" | \"b\"", "parameter"),
    ] {
        refused(Rule::Grammar(source), says);
    }
    refused(Rule::Regex(&"a?b?".repeat(5000)), "optional parts");
    refused(Rule::Regex(&format!("a{}", "?".repeat(100_000))), "nest");
    refused(
        Rule::Regex(&r"(?i)\p{Any}".repeat(1000)),
        "larger regular expressions",
    );
}
