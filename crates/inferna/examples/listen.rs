//! Writes down what the microphone hears: `cargo run --release --features streaming-audio --example listen [MODEL]`.

use inferna::speech::{DEFAULT_MODEL, Microphone, TranscribeOptions, Transcriber};

fn main() -> inferna::Result<()> {
    let model = std::env::args().nth(1).unwrap_or(DEFAULT_MODEL.into());
    let transcriber = Transcriber::load(model)?;
    let microphone = Microphone::open(None)?;
    let options = TranscribeOptions::new().provisional(true);
    let mut live = transcriber.live(microphone.sample_rate(), &options)?;
    for samples in microphone {
        for segment in live.push(&samples?)? {
            match segment.provisional {
                true => eprintln!("({})", segment.text),
                false => println!("{}", segment.text),
            }
        }
    }
    Ok(())
}
