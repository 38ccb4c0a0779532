//! Answers each line of the input, and prints the replies as they finish: `batch MODEL < FILE`.

use inferna::{GenerationOptions, Llm};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = std::env::args().nth(1).ok_or("usage: batch MODEL < FILE")?;
    let prompts = std::io::stdin().lines().collect::<Result<Vec<_>, _>>()?;
    let options = GenerationOptions::new().temperature(0.0).max_tokens(32);
    for (index, reply) in Llm::load(model)?.batch_as_completed(prompts, &options)? {
        match reply {
            Ok(reply) => println!("{}: {:?}", index + 1, reply.text),
            Err(error) => eprintln!("{}: {error}", index + 1),
        }
    }
    Ok(())
}
