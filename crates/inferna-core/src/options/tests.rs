use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::Result;

fn read<O: Options>(given: Value) -> Result<O> {
    let options = O::from_named(given.as_object().cloned().unwrap())?;
    options.validate().map(|()| options)
}

fn refusal<O: Options>(given: Value) -> String {
    read::<O>(given).map(drop).unwrap_err().to_string()
}

#[test]
fn a_refusal_names_the_option() {
    for (name, value) in [
        ("top_p", json!(1.5)),
        ("temperature", json!(-1)),
        ("temperature", json!(1e300)),
        ("max_tokens", json!(0)),
        ("max_tokens", json!(-2)),
        ("max_tokens", json!("many")),
        ("mirostat", json!(3)),
        ("stop_sequences", json!([""])),
        ("choices", json!("one")),
        ("adapters", json!({"a": 101})),
        ("logit_bias", json!({"word": 1})),
        ("top_logprobs", json!(1000)),
    ] {
        assert!(refusal::<GenerationOptions>(json!({name: value})).starts_with(name));
    }
    for (name, value) in [
        ("n_ctx", json!(0)),
        ("n_parallel", json!(257)),
        ("split_mode", json!(4)),
        ("tensor_split", json!([0, 0])),
        ("tensor_split", json!([2, -1])),
        ("cache_type", json!("q3")),
        ("cache_ttl", json!(0)),
    ] {
        assert!(refusal::<LoadOptions>(json!({name: value})).starts_with(name));
    }
}

#[test]
fn a_refusal_says_what_would_do() {
    assert_eq!(
        refusal::<GenerationOptions>(json!({"temprature": null})),
        "temprature: no such option; did you mean temperature?"
    );
    assert_eq!(
        refusal::<DrawOptions>(json!({"strength": 0})),
        "strength: must be above 0 and at most 1, not 0.0"
    );
    assert_eq!(
        refusal::<ImageLoadOptions>(json!({"prediction": "x0"})),
        "prediction: must be one of eps, v, not \"x0\""
    );
}

#[test]
fn a_hint_knows_the_names_of_other_libraries() {
    let text = |name: &str| refusal::<GenerationOptions>(json!({name: 1}));
    assert!(text("max_new_tokens").ends_with("did you mean max_tokens?"));
    assert!(text("num_predcit").ends_with("did you mean max_tokens?"));
    assert!(text("images").contains("a part of a message"));
    assert!(text("guidance_scale").ends_with("no such option"));
    assert!(refusal::<DrawOptions>(json!({"cfg": 1})).ends_with("cfg_scale?"));
}

#[test]
fn a_bound_that_is_no_exact_float_is_in_its_range() {
    let options = read::<GenerationOptions>(json!({"repeat_penalty": 0.01}));
    assert_eq!(options, Ok(GenerationOptions::new().repeat_penalty(0.01)));
}

#[test]
fn aliases_and_short_forms_give_the_same_options() {
    let short = json!({"n_predict": 3, "stop": "x", "logprobs": 2, "adapters": "a", "top_k": -1});
    let long = json!({
        "max_tokens": 3,
        "stop_sequences": ["x"],
        "logprobs": true,
        "top_logprobs": 2,
        "adapters": {"a": 1},
        "top_k": 0,
    });
    assert_eq!(read::<GenerationOptions>(short), Ok(read(long).unwrap()));
}

#[test]
fn two_names_for_one_option_must_agree() {
    for (given, blamed) in [
        (json!({"stop": "a", "stop_sequences": "b"}), "stop: "),
        (json!({"logprobs": 1, "top_logprobs": 2}), "logprobs: "),
    ] {
        assert!(refusal::<GenerationOptions>(given).starts_with(blamed));
    }
    let agreed = json!({"stop": "a", "stop_sequences": ["a"], "max_tokens": null, "n_predict": 2});
    assert_eq!(
        read(agreed),
        Ok(GenerationOptions::new().stop("a").max_tokens(2))
    );
}

#[test]
fn set_options_win_over_defaults() {
    let defaults = GenerationOptions::new().top_k(5).temperature(0.1);
    let merged = GenerationOptions::new().temperature(1.0).or(&defaults);
    assert_eq!(merged, GenerationOptions::new().top_k(5).temperature(1.0));
    assert_eq!(merged.effective().top_k, 5);
    assert_eq!(merged.effective().top_p, 0.95);
}

#[test]
fn a_seed_of_minus_one_is_random_despite_a_default() {
    let defaults = GenerationOptions::new().seed(7);
    let seed = |given| {
        read::<GenerationOptions>(given)
            .unwrap()
            .or(&defaults)
            .fixed_seed()
    };
    assert_eq!(seed(json!({})), Some(7));
    assert_eq!(seed(json!({"seed": -1})), None);
    assert_eq!(seed(json!({"seed": -2})), Some(u64::MAX - 1));
}

#[test]
fn help_and_schema_come_from_the_declaration() {
    let spec = find_option(GenerationOptions::specs(), "repetition_penalty").unwrap();
    assert!(
        spec.help()
            .ends_with("`repeat_last_n`. From 0.01 to 100. Default 1.")
    );
    assert_eq!(
        spec.all_flags(),
        ["--repeat-penalty", "--repetition-penalty"]
    );
    assert_eq!(
        spec.schema(),
        json!({"type": "number", "minimum": 0.01, "maximum": 100, "description": spec.help()})
    );
}

#[test]
fn declared_defaults_are_valid_and_no_flag_is_taken_twice() {
    fn check<Load: Options, Call: Options>() {
        fn defaults<O: Options>() -> Value {
            let named = O::specs()
                .iter()
                .map(|spec| (spec.name, spec.default.clone()));
            named.collect()
        }
        read::<Load>(defaults::<Load>()).map(drop).unwrap();
        read::<Call>(defaults::<Call>()).map(drop).unwrap();
        let mut taken = std::collections::HashSet::new();
        let specs = Load::specs().iter().chain(Call::specs());
        for flag in specs.flat_map(OptionSpec::all_flags) {
            assert!(taken.insert(flag.clone()), "{flag}");
        }
    }
    check::<LoadOptions, GenerationOptions>();
    check::<EncoderOptions, EmbedOptions>();
    check::<SpeechLoadOptions, TranscribeOptions>();
    check::<ImageLoadOptions, DrawOptions>();
}

fn named_values() -> impl Strategy<Value = Value> {
    let names = Vec::from_iter(
        GenerationOptions::specs()
            .iter()
            .flat_map(OptionSpec::names),
    );
    let values = json!([null, true, -2, -1, 0, 1, 0.5, 1e300, "A", ["a"], [1], {"1": 2}]);
    let values = values.as_array().cloned().unwrap();
    let pair = (prop::sample::select(names), prop::sample::select(values));
    prop::collection::vec(pair, 0..4).prop_map(Value::from_iter)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 2000,
        ..Default::default()
    })]

    /// Python normalizes options to merge them, and then hands them over again.
    #[test]
    fn normalizing_first_changes_nothing(given in named_values()) {
        let fields = given.as_object().cloned().unwrap();
        let normalized = normalize_options(GenerationOptions::specs(), fields);
        let twice = normalized.and_then(|fields| read::<GenerationOptions>(fields.into()));
        prop_assert_eq!(twice, read(given));
    }
}
