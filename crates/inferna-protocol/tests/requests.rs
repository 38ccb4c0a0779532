//! Each dialect's body becomes the same request, or is refused by the name of a field.

use inferna_core::{Error, GenerationOptions, Result};
use inferna_protocol::anthropic::MessagesRequest;
use inferna_protocol::batch::BatchRequest;
use inferna_protocol::openai::audio::TranscriptionRequest;
use inferna_protocol::openai::chat::ChatRequest;
use inferna_protocol::openai::completions::CompletionRequest;
use inferna_protocol::openai::images::ImageRequest;
use inferna_protocol::openai::responses::ResponseRequest;
use inferna_protocol::text::EmbeddingRequest;
use inferna_protocol::{ApiError, Dialect, Prompt, TextRequest, Translate, read};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn parse<R: serde::de::DeserializeOwned>(body: &Value) -> Result<R> {
    read(body.to_string().as_bytes())
}

fn translate<R: Translate>(body: &Value) -> Result<TextRequest> {
    parse::<R>(body)?.translate()
}

fn with(mut body: Value, more: &Value) -> Value {
    let fields = more.as_object().cloned().unwrap();
    body.as_object_mut().unwrap().extend(fields);
    body
}

fn hello() -> Value {
    json!([{"role": "user", "content": "Hello"}])
}

/// The same fields, added to a small request in each dialect.
fn in_every_dialect(more: &Value) -> [Result<TextRequest>; 5] {
    [
        translate::<ChatRequest>(&with(json!({"messages": hello()}), more)),
        translate::<CompletionRequest>(&with(json!({"prompt": "Hello"}), more)),
        translate::<ResponseRequest>(&with(json!({"input": "Hello"}), more)),
        translate::<MessagesRequest>(&with(json!({"messages": hello()}), more)),
        translate::<BatchRequest>(&with(json!({"prompts": ["Hello"]}), more)),
    ]
}

fn blamed<T>(result: Result<T>) -> String {
    match result.map(drop) {
        Err(Error::InvalidArgument { name, .. }) => name,
        other => panic!("expected a refusal, and got {other:?}"),
    }
}

#[test]
fn options_and_their_aliases_mean_the_same_in_every_dialect() {
    let fields = json!({"n_predict": 7, "stop": "x", "seed": -1, "top_k": -1, "user": "harmless"});
    for request in in_every_dialect(&fields) {
        let options = request.unwrap().options;
        assert_eq!((options.max_tokens, options.top_k), (Some(7), Some(0)));
        assert_eq!(options.stop_sequences.unwrap(), ["x"]);
        assert_eq!(options.seed, Some(GenerationOptions::RANDOM_SEED));
    }
}

#[test]
fn an_unknown_or_mistyped_field_is_named_in_every_dialect() {
    for (name, value) in [("temprature", json!(1)), ("top_k", json!("many"))] {
        for request in in_every_dialect(&json!({name: value})) {
            assert_eq!(blamed(request), name);
        }
    }
    assert_eq!(blamed(read::<ChatRequest>(b"{\"messages\": []} x")), "body");
    let nested = json!({"messages": hello(), "stream_options": {"include_usage": 1}});
    assert_eq!(
        blamed(parse::<ChatRequest>(&nested)),
        "stream_options.include_usage"
    );
}

#[test]
fn a_completion_is_raw_and_has_openais_default_limit() {
    let request =
        |more| translate::<CompletionRequest>(&with(json!({"prompt": ["a", "b"]}), &more));
    let plain = request(json!({})).unwrap();
    assert_eq!(
        plain.prompts,
        ["a", "b"].map(|text| Prompt::Text(text.into()))
    );
    assert_eq!(
        (plain.options.raw, plain.options.max_tokens),
        (Some(true), Some(16))
    );
    assert_eq!(
        request(json!({"max_tokens": null}))
            .unwrap()
            .options
            .max_tokens,
        None
    );
    assert_eq!(
        blamed(request(
            json!({"echo": true, "logprobs": 1, "stream": true})
        )),
        "stream"
    );
}

#[test]
fn a_bias_of_minus_100_bans_a_token() {
    let body = json!({"messages": hello(), "logit_bias": {"1": -100, "2": -99}});
    let biases = translate::<ChatRequest>(&body).unwrap().options.logit_bias;
    assert_eq!(biases, Some([(1, f32::NEG_INFINITY), (2, -99.0)].into()));
}

#[test]
fn a_tools_call_and_result_become_turns() {
    let responses = json!({"input": [
        {"type": "function_call", "call_id": "c1", "name": "add", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "3"},
    ]});
    let anthropic = json!({"messages": [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "add", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "3"}]},
    ]});
    for request in [
        translate::<ResponseRequest>(&responses),
        translate::<MessagesRequest>(&anthropic),
    ] {
        let [Prompt::Messages(turns)] = &request.unwrap().prompts[..] else {
            panic!("expected one conversation");
        };
        assert_eq!(turns[0]["tool_calls"][0]["name"], "add");
        assert_eq!(
            (&turns[1]["role"], &turns[1]["tool_call_id"]),
            (&json!("tool"), &json!("c1"))
        );
    }
}

#[test]
fn the_other_routes_refuse_what_they_cannot_honour() {
    let image = |more| parse::<ImageRequest>(&with(json!({"prompt": "a"}), &more))?.options();
    let sized = image(json!({"size": "64 X 128", "n": 2})).unwrap();
    assert_eq!(
        [sized.width, sized.height, sized.batch_count],
        [64, 128, 2].map(Some)
    );
    assert_eq!(blamed(image(json!({"lora": "a.safetensors"}))), "lora");
    assert_eq!(blamed(image(json!({"size": "large"}))), "size");
    let tokens = parse::<EmbeddingRequest>(&json!({"input": [[1, 2]]}));
    assert_eq!(blamed(tokens.unwrap().parts()), "input");
    let subtitles =
        parse::<TranscriptionRequest>(&json!({"response_format": "srt", "stream": true}));
    assert_eq!(blamed(subtitles.unwrap().options()), "stream");
}

#[test]
fn an_overflow_has_its_counts_as_fields() {
    let cause = Error::ContextOverflow {
        prompt: 70,
        limit: 64,
    }
    .into();
    let error = ApiError::from(Error::InBatch { index: 3, cause });
    let body = &error.body(Dialect::OpenAi)["error"];
    assert_eq!(
        (error.status, &body["code"]),
        (400, &json!("context_length_exceeded"))
    );
    assert_eq!([&body["n_prompt_tokens"], &body["n_ctx"]], [70, 64]);
    let busy = ApiError::from(Error::Closed).body(Dialect::Anthropic);
    assert_eq!(busy["error"]["type"], "overloaded_error");
}

/// JSON made of the protocols' own words, so that it reaches past the first check.
fn fields() -> impl Strategy<Value = Value> {
    const WORDS: &str = "messages input prompt prompts system tools tool_choice n stop stream type role \
        content text user assistant tool function name arguments image source tool_use tool_result \
        function_call reasoning thinking id max_tokens logprobs response_format";
    let word = || prop::sample::select(Vec::from_iter(WORDS.split(' ')));
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-2..20).prop_map(Value::from),
        word().prop_map(Value::from),
    ];
    let object =
        move |value| prop::collection::vec((word(), value), 0..3).prop_map(Value::from_iter);
    let value = leaf.prop_recursive(4, 24, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            object(inner)
        ]
    });
    object(value.boxed())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 3000,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_body_is_translated_or_blamed_on_the_client(more in fields()) {
        for request in in_every_dialect(&more) {
            match request {
                Ok(request) => prop_assert!((1..=256).contains(&(request.n * request.prompts.len()))),
                Err(error) => prop_assert_eq!(ApiError::from(error).status, 400),
            }
        }
    }
}
