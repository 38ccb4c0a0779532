//! Checks each `.jinja` file of a folder, and prints a line of JSON for it. `benches.templates`
//! runs this.

#[path = "../tests/support/mod.rs"]
mod support;

use serde_json::{Value, json};
use support::Model;
use support::checks::{Checked, sample_calls};

fn check(name: &str, source: &str) -> inferna_core::Result<Value> {
    let mut models = Model::both(name, source)?;
    models[0].split_step = 1;
    models[0].prompt(None, true)?;
    let fault = |check: &dyn Fn(&Model) -> Checked| {
        let fault = |model: &Model| Some(format!("{}: {}", model.name, check(model).err()?));
        models.iter().find_map(fault)
    };
    let calls = sample_calls("São \"Paulo\", {a: [1]}\\ <b>\n鬱");
    Ok(json!({
        "name": name,
        "call_format": models[0].format.call_format(),
        "reasoning_format": models[0].format.reasoning_format(),
        "calls": fault(&|model| model.check_calls(&calls)),
        "reasoning": fault(&Model::check_reasoning),
        "messages": fault(&Model::check_messages),
    }))
}

fn main() -> std::io::Result<()> {
    let folder = std::env::args_os()
        .nth(1)
        .expect("give a folder of templates");
    let files = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut files = files.collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|kind| kind == "jinja"));
    files.sort();
    for file in files {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        let row = check(&name, &std::fs::read_to_string(&file)?);
        println!(
            "{}",
            row.unwrap_or_else(|error| json!({"name": name, "refused": error.to_string()}))
        );
    }
    Ok(())
}
