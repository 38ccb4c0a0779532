//! C's types, to and from values, and the functions that are not calls.

#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null;
use std::sync::LazyLock;

use inferna::{Error, Result, Token};

use crate::call::{Body, Value, Work};
use crate::{Code, closing, header};

#[repr(transparent)]
pub(crate) struct Handle(u64);

/// JSON text, or null for JSON's null.
#[repr(transparent)]
pub(crate) struct CJson(*const c_char);

#[repr(C)]
pub(crate) struct Slice<T> {
    data: *const T,
    size: usize,
}

/// Its message follows it, in the same allocation.
#[repr(C)]
pub(crate) struct Failure {
    code: i32,
    message: *const c_char,
}

pub(crate) trait CType {
    /// Its name in the header.
    const NAME: &str;
}

macro_rules! names {
    ($($type:ty: $name:literal,)*) => {$(impl CType for $type { const NAME: &str = $name; })*};
}

names! {
    bool: "bool",
    i64: "int64_t",
    *const c_char: "const char *",
    CJson: "inferna_json",
    Handle: "inferna_handle",
    Slice<Token>: "inferna_tokens",
    Slice<f32>: "inferna_floats",
    Slice<u8>: "inferna_bytes",
    Text: "inferna_text",
}

/// A `Slice<c_char>`, which on Arm would be the type of bytes.
#[repr(transparent)]
pub(crate) struct Text(Slice<u8>);

pub(crate) trait FromC {
    /// Copies the argument of this name.
    ///
    /// # Safety
    /// A pointer is null, or points to a C string or to as many items as its slice says.
    unsafe fn value(self, name: &str) -> Result<Value>;
}

macro_rules! copied {
    ($($type:ty: |$it:ident| $value:expr,)*) => {$(
        impl FromC for $type {
            unsafe fn value(self, _: &str) -> Result<Value> {
                let $it = self;
                Ok($value)
            }
        }
    )*};
}

copied! {
    bool: |flag| Value::Plain(flag.into()),
    i64: |number| Value::Plain(number.into()),
    Handle: |handle| Value::Handle(handle.0),
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const c_char, name: &str) -> Result<Option<String>> {
    // SAFETY: it is not null, and so is a C string.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str());
    let refuse = |error| Error::argument(name, format!("must be UTF-8: {error}"));
    Ok(text.transpose().map_err(refuse)?.map(String::from))
}

impl FromC for *const c_char {
    unsafe fn value(self, name: &str) -> Result<Value> {
        // SAFETY: the caller promises the same.
        let text = unsafe { string(self, name) }?;
        let text = text.ok_or_else(|| Error::argument(name, "must not be NULL"))?;
        Ok(Value::Plain(text.into()))
    }
}

impl FromC for CJson {
    unsafe fn value(self, name: &str) -> Result<Value> {
        // SAFETY: the caller promises the same.
        let text = unsafe { string(self.0, name) }?;
        Ok(Value::Json(text.unwrap_or_else(|| "null".into())))
    }
}

macro_rules! slices {
    ($($item:ty: $wrap:expr,)*) => {$(
        impl FromC for Slice<$item> {
            unsafe fn value(self, name: &str) -> Result<Value> {
                let refuse = |reason| Err(Error::argument(name, reason));
                let items = match self.size {
                    0 => Vec::new(),
                    _ if self.data.is_null() => return refuse("has a size, but its data is NULL"),
                    size if Layout::array::<$item>(size).is_err() => {
                        return refuse("has a size that no array can have");
                    }
                    // SAFETY: it is not null, and so has that many items.
                    size => unsafe { std::slice::from_raw_parts(self.data, size) }.to_vec(),
                };
                Ok($wrap(items))
            }
        }
    )*};
}

slices! {
    Token: |tokens: Vec<_>| Value::Plain(tokens.into()),
    f32: Value::Floats,
    u8: Value::Bytes,
}

pub(crate) trait ToC {
    /// What the result is after an error, or where there is none.
    const EMPTY: Self;

    fn new(value: Value) -> Self;
}

/// Zeroed memory that `inferna_free` frees.
fn allocate(bytes: usize) -> *mut u8 {
    // SAFETY: calloc takes any size.
    let memory = unsafe { libc::calloc(bytes, 1) };
    if memory.is_null() {
        handle_alloc_error(Layout::array::<u8>(bytes).unwrap_or(Layout::new::<u8>()));
    }
    memory.cast()
}

impl<T: Copy> Slice<T> {
    const NONE: Self = Self {
        data: null(),
        size: 0,
    };

    /// A zero follows the items, which ends a text.
    fn of(items: &[T]) -> Self {
        let (data, size) = (allocate(size_of_val(items) + 1).cast::<T>(), items.len());
        // SAFETY: the memory is new, has room for the items, and is aligned for any of C's types.
        unsafe { data.copy_from_nonoverlapping(items.as_ptr(), size) };
        Self { data, size }
    }
}

macro_rules! results {
    ($($type:ty = $empty:expr, { $($pattern:pat => $made:expr,)* })*) => {$(
        impl ToC for $type {
            const EMPTY: Self = $empty;

            fn new(value: Value) -> Self {
                match value {
                    $($pattern => $made,)*
                    _ => Self::EMPTY,
                }
            }
        }
    )*};
}

results! {
    () = (), { Value::Plain(_) => (), }
    bool = false, { Value::Plain(flag) => flag == true, }
    i64 = 0, { Value::Plain(number) => number.as_i64().unwrap_or(i64::MAX), }
    Handle = Self(0), { Value::Handle(handle) => Self(handle), }
    Slice<f32> = Self::NONE, { Value::Floats(floats) => Self::of(&floats), }
    Slice<Token> = Self::NONE, {
        Value::Plain(ids) => Self::of(&serde_json::from_value::<Vec<_>>(ids).unwrap_or_default()),
    }
    Text = Self(Slice::NONE), {
        Value::Json(text) => Self(Slice::of(text.as_bytes())),
        Value::Plain(serde_json::Value::String(text)) => Self(Slice::of(text.as_bytes())),
    }
}

fn failure(error: &Error) -> *mut Failure {
    let message = crate::message(error).replace('\0', "\\0");
    let failure = allocate(size_of::<Failure>() + message.len() + 1).cast::<Failure>();
    // SAFETY: the memory is new and aligned, and has room for the struct, the text and its zero.
    unsafe {
        let text = failure.add(1).cast::<u8>();
        text.copy_from_nonoverlapping(message.as_ptr(), message.len());
        failure.write(Failure {
            code: Code::of(error).number,
            message: text.cast(),
        });
    }
    failure
}

/// Runs a call for C, and gives its error or null.
///
/// # Safety
/// `result` is null, or can be written to.
pub(crate) unsafe fn answer<T: ToC>(
    result: *mut T,
    read: impl FnOnce() -> Result<Body>,
) -> *mut Failure {
    if result.is_null() {
        return failure(&Error::argument("result", "must not be NULL"));
    }
    let (value, error) = match Work::new(read).and_then(Work::run) {
        Ok(value) => (T::new(value), std::ptr::null_mut()),
        Err(error) => (T::EMPTY, failure(&error)),
    };
    // SAFETY: it is not null, and so can be written to.
    unsafe { result.write(value) };
    error
}

#[unsafe(no_mangle)]
extern "C" fn inferna_abi_version() -> u32 {
    header::ABI_VERSION
}

#[unsafe(no_mangle)]
extern "C" fn inferna_header() -> *const c_char {
    static TEXT: LazyLock<CString> =
        LazyLock::new(|| CString::new(header::text()).unwrap_or_default());
    TEXT.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn inferna_close(handle: Handle) {
    closing(handle.0).map(Work::run);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn inferna_free(memory: *const c_void) {
    // SAFETY: the header asks for null, or for what `allocate` gave and nothing has freed.
    unsafe { libc::free(memory.cast_mut()) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_comes_back_as_an_error() {
        let reads: [fn() -> Result<Body>; 2] = [
            || panic!("on purpose"),
            || Ok(Box::new(|| panic!("on purpose"))),
        ];
        for read in reads {
            let mut result = 7_i64;
            // SAFETY: the result can be written to, and the error is freed after its last use.
            unsafe {
                let error = answer(&raw mut result, read);
                let message = CStr::from_ptr((*error).message);
                assert_eq!(message, c"the engine failed: a call panicked: on purpose");
                inferna_free(error.cast());
            }
            assert_eq!(result, 0);
        }
    }
}
