//! Generated schemas, against the validator library on the schema as it was written.

use inferna_core::{Grammar, Token, parse_json};
use inferna_grammar::{Rule, Schema};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRng};
use serde_json::{Map, Value, json};

use crate::{COMPILER, END, accepts, allowed, of_schema};

fn keyword<T: Into<Value> + std::fmt::Debug>(
    names: &'static [&'static str],
    value: impl Strategy<Value = T> + 'static,
) -> BoxedStrategy<(String, Value)> {
    (select(names), value)
        .prop_map(|(name, value)| (name.into(), value.into()))
        .boxed()
}

fn schemas() -> impl Strategy<Value = Value> {
    let key = || select(&["a", "b", "c\""][..]);
    let scalar = select(vec![
        json!(null),
        json!(true),
        json!(1),
        json!(2.5),
        json!("a"),
        json!(""),
        json!([1]),
    ]);
    let leaves = prop_oneof![
        3 => keyword(&["type"], select(&["integer", "number", "string", "array", "object", "object", "boolean"][..])),
        1 => keyword(&["enum"], prop::collection::vec(scalar, 1..4)),
        1 => keyword(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], (-12..12).prop_map(|n| f64::from(n) / 4.0)),
        1 => keyword(&["multipleOf"], select(&[0.5, 3.0, 10.0][..])),
        1 => keyword(&["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"], 0..3),
        1 => keyword(&["pattern"], select(&["^a", "b$", "^[a-c]*$", "^(?!a)", "^(?=.*b).{2}$"][..])),
        1 => keyword(&["required"], key().prop_map(|key| vec![key])),
        1 => keyword(&["uniqueItems"], Just(true)),
    ];
    let object = |keywords| prop::collection::vec(keywords, 1..4).prop_map(Value::from_iter);
    object(leaves.clone().boxed()).prop_recursive(3, 12, 3, move |inner| {
        let named = prop::collection::vec((key(), inner.clone()), 1..3).prop_map(|named| Map::from_iter(named.into_iter().map(|(key, value)| (key.into(), value))));
        object(prop_oneof![
            3 => leaves.clone(),
            2 => keyword(&["items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"], inner.clone()),
            2 => keyword(&["allOf", "anyOf", "oneOf", "prefixItems"], prop::collection::vec(inner, 1..3)),
            2 => keyword(&["properties", "properties", "patternProperties", "dependentSchemas"], named),
        ].boxed())
    })
}

/// A model that knows nothing, and likes to close what it has opened.
fn babble(grammar: &dyn Grammar, rng: &mut TestRng) -> Option<String> {
    let (mut constraint, mut text) = (grammar.start().unwrap(), Vec::new());
    while !constraint.is_complete() {
        let allowed = allowed(&mut *constraint);
        let liked = Vec::from_iter(
            allowed
                .iter()
                .copied()
                .filter(|&token| token == END || b"\"]},abc01".contains(&(token as u8))),
        );
        let options = if liked.is_empty() || rng.next_u32().is_multiple_of(4) {
            &allowed
        } else {
            &liked
        };
        let token: Token = options[rng.next_u32() as usize % options.len()];
        if token == END {
            break;
        }
        constraint.accept(token).unwrap();
        text.push(token as u8);
        if text.len() > 400 {
            return None;
        }
    }
    String::from_utf8(text).ok()
}

/// The library keeps the last of two equal keys.
fn repeats_a_key(text: &str, value: &Value) -> bool {
    text.matches("\": ").count() > value.to_string().matches("\":").count()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_reply_is_valid_or_found_not_to_be(schema in schemas(), mut rng in Just(()).prop_perturb(|(), rng| rng)) {
        let (ours, theirs) = (Schema::new(&schema).unwrap(), jsonschema::validator_for(&schema).unwrap());
        let is_exact = COMPILER.compile(Rule::Grammar(&format!("start: %json {schema}"))).is_ok();
        let Ok(grammar) = of_schema(&schema) else {
            return Ok(());
        };
        for text in (0..6).filter_map(|_| babble(&*grammar, &mut rng)) {
            let value: Value = parse_json(&text).unwrap();
            let is_valid = theirs.is_valid(&value);
            prop_assert_eq!(ours.misfit(&value).is_none(), is_valid, "{} {}", &schema, &text);
            prop_assert!(is_valid || !is_exact || repeats_a_key(&text, &value), "{schema} {text}");
        }
    }

    #[test]
    fn every_simple_value_that_fits_is_allowed(schema in schemas()) {
        let (theirs, grammar) = (jsonschema::validator_for(&schema).unwrap(), of_schema(&schema));
        // Properties without a type are taken to mean an object.
        prop_assume!(!schema.to_string().contains("\"properties\""));
        for text in ["null", "true", "0", "-3", "1", "30", "2.5", "-0.5", r#""""#, r#""a""#, r#""cb""#, "[]", "[1]", r#"[1, "a"]"#, "{}"] {
            let fits = theirs.is_valid(&parse_json(text).unwrap());
            prop_assert!(!fits || grammar.as_ref().is_ok_and(|grammar| accepts(&**grammar, text)), "{schema} {text} {grammar:?}");
        }
    }

    #[test]
    fn a_number_is_allowed_if_it_is_in_range(mut ends in [-2000..2000i32, -2000..2000i32], exclusive: [bool; 2], scale in select(&[1.0, 10.0, 1000.0][..])) {
        ends.sort();
        let names = [["minimum", "exclusiveMinimum"], ["maximum", "exclusiveMaximum"]];
        let [min, max] = [0, 1].map(|end| names[end][usize::from(exclusive[end])]);
        let schema = json!({"type": "number", min: f64::from(ends[0]) / scale, max: f64::from(ends[1] + 1) / scale});
        let (grammar, theirs) = (of_schema(&schema).unwrap(), jsonschema::validator_for(&schema).unwrap());
        for near in ends.into_iter().chain([0]).flat_map(|end| [end - 1, end, end + 1, end + 2, end * 10, -end]) {
            let number = f64::from(near) / scale;
            prop_assert_eq!(accepts(&*grammar, &number.to_string()), theirs.is_valid(&number.into()), "{} {}", &schema, number);
        }
    }
}
