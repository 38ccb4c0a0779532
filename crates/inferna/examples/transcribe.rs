//! Prints a recording's subtitles: `transcribe MODEL RECORDING`.

use inferna::speech::{TranscribeOptions, Transcriber};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [model, recording] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("usage: transcribe MODEL RECORDING".into());
    };
    let transcriber = Transcriber::load(model)?;
    let transcript = transcriber.transcribe(recording.as_str(), &TranscribeOptions::new())?;
    print!("{}", transcript.to_srt());
    Ok(())
}
