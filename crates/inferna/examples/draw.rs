//! Draws a picture: `draw MODEL PROMPT FILE`. It needs the program `inferna-sd-worker`.

use inferna::images::{DrawOptions, ImageModel};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [model, prompt, file] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("usage: draw MODEL PROMPT FILE".into());
    };
    let pictures = ImageModel::load(model)?.generate(prompt, &DrawOptions::new())?;
    Ok(pictures[0].save(file)?)
}
