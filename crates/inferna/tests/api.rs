//! The Rust API on a real model. The Python tests cover the engine through the same calls.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::LazyLock;

use futures_core::Stream;
use inferna::{Error, FinishReason, GenerationOptions, Llm, LoadOptions, Message, Stage};

const MODEL: &str = "smollm2:135m";
const QUESTION: &str = "What is the capital of France?";
static LLM: LazyLock<Llm> = LazyLock::new(|| Llm::load(MODEL).unwrap());

fn greedy() -> GenerationOptions {
    GenerationOptions::new().temperature(0.0).max_tokens(7)
}

#[test]
fn every_way_to_ask_gives_the_same_text() {
    let whole = LLM.complete(QUESTION, &greedy()).unwrap();
    assert_eq!(whole.text, "The capital of France is Paris.");
    assert_eq!(whole.finish_reason, FinishReason::Length);
    assert_eq!(
        LLM.chat(&[Message::user(QUESTION)], &greedy())
            .unwrap()
            .text,
        whole.text
    );

    let mut stream = LLM.stream(QUESTION, &greedy()).unwrap();
    assert_eq!(
        stream.by_ref().collect::<Result<String, _>>().unwrap(),
        whole.text
    );
    assert_eq!(stream.wait().unwrap().text, whole.text);

    let mut chunks = LLM.stream(QUESTION, &greedy()).unwrap().into_stream();
    let next = || pollster::block_on(poll_fn(|cx| Pin::new(&mut chunks).poll_next(cx)));
    assert_eq!(
        std::iter::from_fn(next)
            .collect::<Result<String, _>>()
            .unwrap(),
        whole.text
    );

    let batch = LLM.batch([QUESTION, QUESTION], &greedy()).unwrap();
    assert!(batch.len() == 2 && batch.iter().all(|reply| reply.text == whole.text));
}

#[test]
fn a_reply_to_a_schema_parses_as_a_type() {
    let schema = serde_json::json!({"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 2});
    let options = GenerationOptions::new().response_format(schema);
    assert!(
        LLM.complete(QUESTION, &options)
            .unwrap()
            .parsed::<[bool; 2]>()
            .is_ok()
    );
    let cut = LLM.complete(QUESTION, &options.max_tokens(1)).unwrap();
    assert!(matches!(
        cut.parsed::<[bool; 2]>(),
        Err(Error::Unparsable(_))
    ));
}

#[test]
fn futures_can_move_between_threads() {
    let task = async {
        LLM.batch_async(vec![QUESTION.to_owned()], &greedy().stop(" is"))
            .await
    };
    let replies = std::thread::spawn(|| pollster::block_on(task))
        .join()
        .unwrap()
        .unwrap();
    assert_eq!(replies[0].text, "The capital of France");
}

#[test]
fn a_cancelled_reply_ends_with_an_error() {
    let mut stream = LLM
        .stream(QUESTION, &GenerationOptions::new().ignore_eos(true))
        .unwrap();
    assert!(stream.next().unwrap().is_ok());
    stream.cancel();
    assert_eq!(stream.wait(), Err(Error::Cancelled));
}

#[test]
fn a_generation_keeps_its_model_loaded_until_it_is_closed() {
    let small = || {
        Llm::builder(MODEL)
            .options(LoadOptions::new().n_ctx(256))
            .load()
            .unwrap()
    };
    let orphan = small().submit(QUESTION, &greedy()).unwrap();
    assert!(orphan.wait().is_ok());

    let llm = small();
    let endless = llm
        .submit(QUESTION, &GenerationOptions::new().ignore_eos(true))
        .unwrap();
    llm.clone().close();
    assert_eq!(endless.wait(), Err(Error::Closed));
    assert_eq!(llm.tokenize("a", false, true), Err(Error::Closed));
}

#[test]
fn an_error_from_the_progress_callback_ends_the_load() {
    let builder = Llm::builder(MODEL).on_progress(|progress| match progress.stage {
        Stage::Loading => Err(Error::Cancelled),
        _ => Ok(()),
    });
    assert_eq!(builder.load().unwrap_err(), Error::Cancelled);
}

#[test]
fn a_panic_in_a_callback_from_the_engine_is_an_error() {
    let builder = Llm::builder(MODEL).on_progress(|progress| match progress.stage {
        Stage::Loading => panic!("in a callback"),
        _ => Ok(()),
    });
    assert!(matches!(builder.load(), Err(Error::Engine(_))));
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
enum Stop {
    Home,
    Town { name: Town, nights: u8 },
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Town {
    Paris,
    Oslo,
}

/// Books a trip.
#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Trip {
    stops: (Stop, Option<Town>),
}

#[test]
fn a_reply_and_a_call_take_the_shape_of_a_type() {
    let options = greedy().max_tokens(200);
    assert_eq!(LLM.extract(QUESTION, &options), Ok(Town::Paris));
    for seed in 0..4 {
        let options = options.clone().temperature(5.0).seed(seed);
        assert!(LLM.extract::<Trip>(QUESTION, &options).is_ok());
    }

    let options = options.tool::<Trip>("book").tool_choice("book".into());
    let function = &options.tools.as_ref().unwrap()[0]["function"];
    assert_eq!(function["description"], "Books a trip.");
    let reply = LLM
        .complete(QUESTION, &options.parallel_tool_calls(false))
        .unwrap();
    let call = &reply.tool_calls[0];
    let Trip { stops: (_, town) } = call.parsed().unwrap();
    assert_eq!(town.is_none(), call.arguments["stops"][1].is_null());
    assert!(matches!(call.parsed::<Town>(), Err(Error::Unparsable(_))));
}

#[test]
fn a_bad_prompt_stops_no_other_as_they_complete() {
    let replies = LLM.batch_as_completed([QUESTION, "", QUESTION], &greedy());
    let found = Vec::from_iter(replies.unwrap().map(|(at, reply)| (at, reply.is_ok())));
    assert_eq!(found[0], (1, false));
    assert!(found.len() == 3 && found.contains(&(0, true)) && found.contains(&(2, true)));
}
