//! Reads a sentence into a struct: `extract MODEL SENTENCE`.

use inferna::{GenerationOptions, Llm};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Person {
    #[schemars(length(max = 40))]
    name: String,
    age: u8,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [model, sentence] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("usage: extract MODEL SENTENCE".into());
    };
    let prompt = format!("{sentence}\n\nGive this person's name and age as JSON.");
    let options = GenerationOptions::new().temperature(0.0);
    let Person { name, age } = Llm::load(model)?.extract(prompt, &options)?;
    println!("{name} is {age}");
    Ok(())
}
