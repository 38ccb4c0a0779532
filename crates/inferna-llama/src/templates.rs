//! llama.cpp's built-in chat formats.

use std::ffi::CString;

use inferna_core::{Error, Result};
use inferna_runtime::owned;
use llama_cpp_sys_2 as sys;

/// The names of the built-in formats.
pub fn builtin_templates() -> Vec<String> {
    // SAFETY: the first call only counts. The second fills that many slots with static strings.
    unsafe {
        let count = sys::llama_chat_builtin_templates(std::ptr::null_mut(), 0) as usize;
        let mut names = vec![std::ptr::null(); count];
        sys::llama_chat_builtin_templates(names.as_mut_ptr(), count);
        names.into_iter().map(|name| owned(name)).collect()
    }
}

/// Formats pairs of role and content. `open_reply` adds the start of the assistant's turn.
pub fn render_builtin(name: &str, turns: &[(&str, &str)], open_reply: bool) -> Result<String> {
    let c = |text: &str| {
        CString::new(text).map_err(|_| {
            Error::Template(format!(
                "the built-in template {name} cannot hold a NUL character"
            ))
        })
    };
    let format = c(name)?;
    let turns = turns
        .iter()
        .map(|(role, content)| Ok((c(role)?, c(content)?)));
    let turns = turns.collect::<Result<Vec<_>>>()?;
    let message = |(role, content): &(CString, CString)| sys::llama_chat_message {
        role: role.as_ptr(),
        content: content.as_ptr(),
    };
    let messages: Vec<_> = turns.iter().map(message).collect();
    // SAFETY: the strings outlive the call, and no more than the buffer's length is written.
    let apply = |out: &mut [u8]| unsafe {
        let chat = messages.as_ptr();
        let count = messages.len();
        let room = out.len() as i32;
        let out = out.as_mut_ptr().cast();
        sys::llama_chat_apply_template(format.as_ptr(), chat, count, open_reply, out, room)
    };
    let size = usize::try_from(apply(&mut []))
        .map_err(|_| Error::Template(format!("there is no built-in template {name}")))?;
    let mut text = vec![0; size];
    apply(&mut text);
    Ok(String::from_utf8_lossy(&text).into_owned())
}
