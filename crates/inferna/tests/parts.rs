//! The low-level API, in the forms that Mullama's guide gives it, and tools from Rust.

use std::sync::Arc;

use inferna::sampling::{Sampler, SamplerChain};
use inferna::{
    Batch, Context, ContextParams, Delta, GenerationOptions, Llm, Message, Model, ModelBuilder,
    Result,
};
use serde_json::json;

const MODEL: &str = "smollm2:135m";

#[test]
fn models_contexts_samplers_and_batches() -> Result<()> {
    let model = Arc::new(Model::load(MODEL)?);
    assert_eq!((model.vocab_size(), model.n_embd()), (49152, 576));
    let mut context = Context::new(model.clone(), ContextParams::default())?;
    assert!(!context.generate("Hello!", 8)?.is_empty());

    let mut chain = SamplerChain::new()
        .add(Sampler::temperature(0.7)?)
        .add(Sampler::top_k(40)?)
        .add(Sampler::top_p(0.1, 1)?);
    let tokens_a = model.tokenize("Monday, Tuesday,", false, true)?;
    let tokens_b = model.tokenize("January, February, March, April,", false, true)?;
    let mut batch = Batch::new(512, 3);
    batch.add_sequence(0, &tokens_a)?;
    batch.add_sequence(1, &tokens_b)?;
    context.decode_batch(&batch)?;
    let next = [
        context.sample(0, &mut chain)?,
        context.sample(1, &mut chain)?,
    ];
    assert_eq!(model.detokenize(&next)?, " Wednesday May");
    assert!(
        context
            .generate_with("What is the capital of France?", 9, &chain)?
            .contains("Paris")
    );

    let model = ModelBuilder::new(MODEL)
        .with_n_gpu_layers(35)
        .with_use_mmap(true)
        .build()?;
    let mut small = Context::new(
        model,
        ContextParams {
            n_ctx: 4,
            ..Default::default()
        },
    )?;
    assert!(small.decode_batch(&batch).is_err() && small.tokens(0)?.is_empty());
    Ok(())
}

#[test]
fn a_call_is_streamed_and_answered() -> Result<()> {
    let llm = Llm::load(MODEL)?;
    let options = GenerationOptions::new()
        .tools(vec![json!({"name": "now"})])
        .max_tokens(40);
    let mut messages = vec![Message::user("What time is it?")];
    let mut reply = llm.stream(&messages[..], &options.clone().tool_choice("now".into()))?;
    let Some(Delta::ToolCall(call)) = pollster::block_on(reply.next_delta()).transpose()? else {
        panic!("the first delta is not a call")
    };
    let first = reply.wait()?;
    messages.extend([Message::from(&first), Message::tool(&call.id, "09:41")]);
    let second = llm.chat(&messages, &options.tool_choice("none".into()))?;
    assert!(
        second.tool_calls.is_empty() && second.stats.cached_tokens >= first.stats.prompt_tokens
    );
    Ok(())
}
