//! Streams a model's answer: `chat MODEL PROMPT`.

use std::io::Write;
use std::process::ExitCode;

use inferna::{GenerationOptions, Llm};

fn answer(model: &str, prompt: &str) -> Result<(), Box<dyn std::error::Error>> {
    let llm = Llm::load(model)?;
    let mut out = std::io::stdout();
    for chunk in llm.stream(prompt, &GenerationOptions::new())? {
        write!(out, "{}", chunk?)?;
        out.flush()?;
    }
    Ok(writeln!(out)?)
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match &arguments[..] {
        [model, prompt] => answer(model, prompt),
        _ => Err("usage: chat MODEL PROMPT".into()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
