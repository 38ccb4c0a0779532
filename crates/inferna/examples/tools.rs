//! Lets a model call a function: `tools MODEL QUESTION`.

use inferna::{GenerationOptions, Llm, Message};
use schemars::JsonSchema;
use serde::Deserialize;

/// Multiplies two whole numbers.
#[derive(Deserialize, JsonSchema)]
struct Multiply {
    a: i32,
    b: i32,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [model, question] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("usage: tools MODEL QUESTION".into());
    };
    let llm = Llm::load(model)?;
    let options = GenerationOptions::new().temperature(0.0).max_tokens(100);
    let options = options.tool::<Multiply>("multiply");
    let mut messages = vec![Message::user(question)];

    let reply = llm.chat(&messages, &options.clone().tool_choice("required".into()))?;
    messages.push(Message::from(&reply));
    for call in &reply.tool_calls {
        let Multiply { a, b } = call.parsed()?;
        let product = i64::from(a) * i64::from(b);
        println!("multiply({a}, {b}) = {product}");
        messages.push(Message::tool(&call.id, product.to_string()));
    }
    println!(
        "{}",
        llm.chat(&messages, &options.tool_choice("none".into()))?
    );
    Ok(())
}
