//! Stands a note in for what a model cannot read. Clients send their whole history each time, so a
//! refusal of any part of it would end the conversation for good.

use serde_json::Value;

use crate::fields::text_part;

pub(crate) fn note(kind: &str) -> Value {
    let kind = &kind[..kind.floor_char_boundary(64)];
    tracing::warn!("a note stands in for {kind:?}, which the model cannot read");
    text_part(format!(
        "[Left out, since this model cannot read it: {kind}]"
    ))
}

/// Replaces each part that is not text, and that `reads` says no to. What the user has just sent is
/// left as it is, to be refused by name.
pub fn note_unreadable(messages: &mut [Value], reads: impl Fn(&Value) -> bool) {
    let is_new = match &*messages {
        [.., before, last] => last["role"] == "user" && before["role"] != "tool",
        _ => true,
    };
    let history = messages.len().saturating_sub(usize::from(is_new));
    let contents = messages[..history]
        .iter_mut()
        .filter_map(|message| message["content"].as_array_mut());
    for part in contents.flatten() {
        if let Some(kind) = part["type"]
            .as_str()
            .filter(|&kind| kind != "text" && !reads(part))
        {
            *part = note(kind.trim_start_matches("input_").trim_end_matches("_url"));
        }
    }
}
