//! Asks a vision model about a picture: `describe MODEL PICTURE QUESTION`.

use inferna::{GenerationOptions, Llm, Message};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [model, picture, question] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("usage: describe MODEL PICTURE QUESTION".into());
    };
    let message = Message::user(question).with_image(std::fs::read(picture)?);
    let options = GenerationOptions::new().temperature(0.0).max_tokens(64);
    println!("{}", Llm::load(model)?.chat(&[message], &options)?);
    Ok(())
}
