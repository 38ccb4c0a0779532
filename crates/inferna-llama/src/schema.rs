//! JSON Schema as GBNF, by llama.cpp's converter.

use std::ffi::{CString, c_char};

use inferna_core::{Error, Result};
use inferna_runtime::owned;
use serde_json::Value;

// The receiver is only passed back.
#[allow(improper_ctypes)]
unsafe extern "C" {
    fn inferna_schema_to_gbnf(
        schema: *const c_char,
        receive: unsafe extern "C" fn(&mut String, *const c_char),
        receiver: &mut String,
    ) -> bool;
}

unsafe extern "C" fn receive(receiver: &mut String, text: *const c_char) {
    // SAFETY: the shim passes a C string.
    *receiver = inferna_runtime::catch_panic(|| unsafe { owned(text) }).unwrap_or_default();
}

/// The converter ignores keywords that it does not know, so callers check for those first.
pub fn schema_to_gbnf(schema: &Value) -> Result<String> {
    let schema = CString::new(schema.to_string()).expect("JSON escapes NUL");
    let mut text = String::new();
    // SAFETY: the schema is a C string, and the shim catches every exception.
    match unsafe { inferna_schema_to_gbnf(schema.as_ptr(), receive, &mut text) } {
        true => Ok(text),
        false => Err(Error::argument(
            "schema",
            text.replace(", accepting any string", "")
                .replace('\n', " "),
        )),
    }
}
