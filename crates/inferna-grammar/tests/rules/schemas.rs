//! What the grammar of a schema allows, and what the check finds.

use inferna_core::Check;
use inferna_grammar::{Rule, Schema};
use serde_json::{Value, json};

use crate::{COMPILER, accepts, of_schema};

/// The texts are divided by `;`.
#[track_caller]
fn enforces(schema: Value, good: &str, bad: &str) {
    let (grammar, check) = (of_schema(&schema).unwrap(), Schema::new(&schema).unwrap());
    for text in good.split(';') {
        assert!(accepts(&*grammar, text), "{schema} should allow {text}");
        assert_eq!(check.fault_in(text), None, "{schema}");
    }
    for text in bad.split(';') {
        assert!(
            !accepts(&*grammar, text),
            "{schema} should not allow {text}"
        );
    }
}

#[test]
fn numbers() {
    enforces(
        json!({"type": "integer"}),
        "0;-0;-12;9223372036854775807",
        "01;1.0;1e3;10000000000000000000",
    );
    enforces(
        json!({"type": "number"}),
        "0.5;-1.5e-7;1E+100",
        "1e999;0.100000000000000000;.5",
    );
    enforces(
        json!({"type": "number", "minimum": -f64::MAX, "maximum": f64::MAX}),
        "-3.25;1e10",
        "1e400",
    );
    enforces(
        json!({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}),
        "0.5;0.001",
        "0;0.0;1;0.99999999999999999;-0.5",
    );
    enforces(
        json!({"type": "number", "minimum": 0, "exclusiveMinimum": true}),
        "1e-9;2",
        "0;-0",
    );
    enforces(
        json!({"type": "number", "exclusiveMinimum": 0, "maximum": 1e-20}),
        "0.00000000000000000001",
        "0.1",
    );
    enforces(
        json!({"type": "integer", "minimum": 1e21}),
        "1000000000000000000000",
        "999999999999999999999",
    );
    enforces(
        json!({"type": "integer", "maximum": u64::MAX}),
        "18446744073709551615",
        "18446744073709551616",
    );
    enforces(
        json!({"type": "number", "multipleOf": 0.01}),
        "1.07;-3",
        "1.071",
    );
    enforces(
        json!({"type": "number", "multipleOf": 0.25, "maximum": 9}),
        "0.25;-8.5;9;1.0",
        "0.3;9.25",
    );
    enforces(
        json!({"type": "number", "multipleOf": 0.3, "minimum": 0, "maximum": 1}),
        "0;0.9",
        "1;1.2",
    );
    enforces(
        json!({"type": "integer", "multipleOf": 1024, "minimum": 1}),
        "1024;1048576",
        "0;1000",
    );
    enforces(
        json!({"enum": [1, 5, "a"], "type": "number", "minimum": 2}),
        "5",
        r#"1;"a""#,
    );
}

#[test]
fn strings() {
    let string = |more: Value| json!({"type": "string", "allOf": [more]});
    let pattern = |pattern: &str| string(json!({"pattern": pattern}));
    enforces(
        string(json!({"maxLength": 2})),
        r#""\n\"";"é🦀";"\u0001""#,
        r#""abc";"\x""#,
    );
    enforces(
        pattern(r"^(?!\.)(?!.*\.\.)[a-z.]+@[a-z]+$"),
        r#""a.b@c""#,
        r#"".a@c";"a..b@c""#,
    );
    enforces(
        pattern(r"^(?=.*\d)(?=.*[A-Z]).{3,}$"),
        r#""aB1""#,
        r#""ab1";"aBc";"B1""#,
    );
    enforces(pattern(r"^a|b$"), r#""ax";"xb""#, r#""xa";"bx""#);
    enforces(pattern(r"(^|,)a(,|$)"), r#""a";"b,a,c""#, r#""ba";"ab""#);
    enforces(pattern(r"\bab\b"), r#""ab";"x ab.""#, r#""xab";"abx""#);
    enforces(pattern(r#"^["\\\t]$"#), r#""\"";"\\";"\t""#, r#""t""#);
    enforces(pattern(r"^[\s\S]{2,65535}$"), r#""ab""#, r#""a""#);
    enforces(
        string(json!({"format": "date"})),
        r#""2024-02-29";"2000-02-29""#,
        r#""2023-02-29";"1900-02-29";"0000-01-01""#,
    );
    enforces(
        string(json!({"format": "colour", "x-a": 1, "maxLength": null})),
        r#""anything""#,
        "1",
    );
    enforces(
        string(json!({"not": {"enum": ["", "a"]}})),
        r#""b";"aa""#,
        r#""";"a""#,
    );
}

#[test]
fn arrays() {
    enforces(
        json!({"anyOf": [{"const": [1]}, {"type": "array", "minItems": 2}]}),
        "[1];[1, 2]",
        "[2]",
    );
    let unique = |items: Value| json!({"type": "array", "items": items, "uniqueItems": true});
    enforces(
        unique(json!({"enum": ["a", "b"]})),
        r#"[];["b", "a"];["a"]"#,
        r#"["a", "a"];["a", "b", ]"#,
    );
    enforces(
        unique(json!({"type": "integer", "minimum": 1, "maximum": 12})),
        "[12, 1, 2]",
        "[1, 12, 1];[13]",
    );
    enforces(
        json!({"type": "array", "items": [{"type": "null"}], "additionalItems": {"type": "boolean"}, "minItems": 2, "maxItems": 3}),
        "[null, true];[null, true, false]",
        "[null];[true, true];[null, true, true, true]",
    );
    enforces(
        json!({"type": "array", "contains": {"const": 1}}),
        "[1];[12, 1, 3]",
        "[];[12]",
    );
}

#[test]
fn objects() {
    let ab = json!({"a": {"type": "integer"}, "b": {"type": "integer"}});
    let with =
        |keyword: &str, value: Value| json!({"type": "object", "properties": ab, keyword: value});
    let [none, a, b, both] = ["{}", r#"{"a": 1}"#, r#"{"b": 1}"#, r#"{"a": 1, "b": 1}"#];
    let either = json!([{"required": ["a"]}, {"required": ["b"]}]);
    enforces(
        with("title", "t".into()),
        &[none, a, b, both].join(";"),
        r#"{"c": 1};{"a": 1, "a": 1}"#,
    );
    enforces(with("anyOf", either.clone()), &[a, b, both].join(";"), none);
    enforces(
        with("oneOf", either),
        &[a, b].join(";"),
        &[none, both].join(";"),
    );
    enforces(
        with("minProperties", 1.into()),
        &[a, b, both].join(";"),
        none,
    );
    enforces(
        with("maxProperties", 1.into()),
        &[none, a, b].join(";"),
        both,
    );
    enforces(
        with("dependentRequired", json!({"a": ["b"]})),
        &[none, b, both].join(";"),
        a,
    );
    enforces(
        with("additionalProperties", json!({"type": "null"})),
        r#"{"a": 1, "c": null}"#,
        r#"{"a": null};{"c": 1}"#,
    );
    enforces(
        with("patternProperties", json!({"^[ax]": {"minimum": 5}})),
        r#"{"a": 5, "xy": 6}"#,
        r#"{"a": 1};{"x": 1};{"y": 6}"#,
    );
    enforces(
        json!({"type": "object", "propertyNames": {"enum": ["a", "b"]}}),
        both,
        r#"{"c": 1};{"a": 1, "a": 1}"#,
    );
    enforces(
        json!({"type": "object", "propertyNames": {"pattern": "^[ab]$"}}),
        both,
        r#"{"c": 1}"#,
    );
    let conditional = json!({"properties": ab, "required": ["a"], "if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["b"]}});
    enforces(conditional, r#"{"a": 2};{"a": 1, "b": 1};{"a": 11}"#, a);
    let merged =
        json!({"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}, "required": ["b"]}]});
    enforces(merged, &[b, both].join(";"), a);
    enforces(
        json!({"oneOf": [{"type": "integer"}, {"type": "number"}]}),
        "1.5",
        "1;1.0",
    );
}

#[test]
fn references() {
    let refer = |reference: &str| {
        let target = json!({"$id": "https://example.org/n", "$anchor": "here", "type": "null"});
        json!({"properties": {"a b/c": target, "z": {"$ref": reference}}, "required": ["z"]})
    };
    for reference in [
        "#/properties/a%20b~1c",
        "https://example.org/n",
        "https://example.org/n#here",
    ] {
        enforces(refer(reference), r#"{"z": null}"#, r#"{"z": 1}"#);
    }
    enforces(
        json!({"type": "array", "items": {"$ref": "#"}, "maxItems": 1}),
        "[[[]]]",
        "[[], []]",
    );
}

#[test]
fn an_optional_part_that_nothing_fits_is_never_started() {
    let never = json!({"type": "object", "properties": {"x": {"$ref": "#/properties/a"}}, "required": ["x"]});
    let grammar = of_schema(&json!({"properties": {"a": never}})).unwrap();
    let mut reply = grammar.start().unwrap();
    assert_eq!(reply.forced(), [b'{'.into(), u32::from(b'}')]);
}

#[test]
fn a_refusal_names_the_place() {
    for (field, says) in [
        (
            json!({"type": "integer", "minimum": 2, "maximum": 1}),
            "at #/properties/a: no value can fit its minimum and maximum",
        ),
        (
            json!({"$ref": "#/$defs/gone"}),
            "at #/properties/a/$ref: #/$defs/gone is not in this schema",
        ),
        (
            json!({"$ref": "https://example.org/s.json"}),
            "is not in this schema",
        ),
        (
            json!({"pattern": "("}),
            "at #/properties/a/pattern: ( is not a valid pattern",
        ),
        (
            json!({"type": "str"}),
            r#"at #/properties/a/type: "str" is not a type"#,
        ),
        (
            json!({"anyOf": [{"$ref": "#/properties/a"}]}),
            "refers to itself",
        ),
        (json!({"$ref": "#"}), "never ends"),
    ] {
        let error = of_schema(&json!({"properties": {"a": field}, "required": ["a"]}))
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("response_format: ") && error.contains(says),
            "{error}"
        );
    }
}

#[test]
fn what_no_grammar_enforces_is_checked() {
    for (field, text, says) in [
        (json!({"uniqueItems": true}), r#"["x", "x"]"#, "non-unique"),
        (json!({"pattern": r"^(.)\1$"}), r#""xy""#, "does not match"),
        (json!({"pattern": "(?<!x)y"}), r#""xy""#, "does not match"),
        (
            json!({"not": {"items": {"type": "null"}}}),
            "[null]",
            "not allowed",
        ),
    ] {
        let (schema, text) = (
            json!({"properties": {"a": field}}),
            format!(r#"{{"a": {text}}}"#),
        );
        assert!(accepts(&*of_schema(&schema).unwrap(), &text), "{schema}");
        let fault = Schema::new(&schema).unwrap().fault_in(&text).unwrap();
        assert!(
            fault.contains("schema: a: ") && fault.contains(says),
            "{fault}"
        );
    }
}

#[test]
fn a_schema_in_lark_is_exact_or_refused() {
    let compile = |schema: Value| {
        COMPILER.compile(Rule::Grammar(&format!("start: \"<\" %json {schema} \">\"")))
    };
    let schema = json!({"type": "object", "properties": {"a": {"type": "integer", "multipleOf": 7}}, "required": ["a"]});
    let grammar = compile(schema.clone()).unwrap();
    assert!(
        accepts(&*grammar, "<{ \"a\":14,\n\"b\": [] }>") && !accepts(&*grammar, r#"<{"a": 15}>"#)
    );
    let fixed = json!({"allOf": [schema], "x-guidance": {"whitespace_flexible": false, "key_separator": " = "}});
    let grammar = compile(fixed).unwrap();
    assert!(accepts(&*grammar, r#"<{"a" = 7}>"#) && !accepts(&*grammar, r#"<{ "a" = 7}>"#));
    assert!(
        compile(json!({"uniqueItems": true}))
            .unwrap_err()
            .to_string()
            .contains("uniqueItems")
    );
}
