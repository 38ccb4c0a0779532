//! A GGUF file's metadata and list of tensors, to read, to edit and to write back.

use std::ffi::{CString, c_void};
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use inferna_core::{Error, Result};
use inferna_runtime::{c_path, owned};
use llama_cpp_sys_2 as sys;
use serde_json::{Map, Value, json};

use crate::ffi::inferna_read_header;

/// One tensor of a GGUF file.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name.
    pub name: String,
    /// Its sizes, the length of a row first.
    pub shape: Vec<u64>,
    /// ggml's name for its number format, such as `q8_0`.
    pub format: String,
    /// Its size in bytes.
    pub size: u64,
    /// Where its data starts in the file.
    pub offset: u64,
}

/// The header of one GGUF file.
pub struct Gguf {
    pub(crate) raw: NonNull<sys::gguf_context>,
    path: PathBuf,
}

// SAFETY: it is plain data, which changes only through `&mut`.
unsafe impl Send for Gguf {}
// SAFETY: as above.
unsafe impl Sync for Gguf {}

/// A type of number or truth value in a GGUF file.
trait Scalar: Copy + serde::de::DeserializeOwned + ToString {
    /// Through its shortest decimal, so that 0.7 does not become 0.699999988.
    fn json(self) -> Value {
        serde_json::from_str(&self.to_string()).map_or(Value::Null, |value: Value| {
            match value.as_f64() {
                Some(number) if Self::IS_FLOAT => number.into(),
                _ => value,
            }
        })
    }
    const IS_FLOAT: bool;
    const SET: unsafe extern "C" fn(*mut sys::gguf_context, *const std::ffi::c_char, Self);
}

macro_rules! scalars {
    ($($id:ident $type:ident $set:ident),*) => {
        $(impl Scalar for $type {
            const IS_FLOAT: bool = matches!(sys::$id, sys::GGUF_TYPE_FLOAT32 | sys::GGUF_TYPE_FLOAT64);
            const SET: unsafe extern "C" fn(*mut sys::gguf_context, *const std::ffi::c_char, Self) = sys::$set;
        })*

        /// # Safety
        /// `data` points to `count` values of this type, which is not text.
        unsafe fn read_scalars(kind: sys::gguf_type, data: *const c_void, count: usize) -> Vec<Value> {
            // SAFETY: the caller's promise. ggml stores a truth value as 0 or 1.
            let read = |i| unsafe {
                match kind {
                    $(sys::$id => data.cast::<$type>().add(i).read_unaligned().json(),)*
                    _ => Value::Null,
                }
            };
            (0..count).map(read).collect()
        }

        impl Gguf {
            fn set_scalars_as(&mut self, kind: sys::gguf_type, key: &CString, value: &Value) -> bool {
                match kind {
                    $(sys::$id => self.set_scalars::<$type>(kind, key, value),)*
                    _ => false,
                }
            }
        }
    };
}

scalars!(
    GGUF_TYPE_UINT8 u8 gguf_set_val_u8, GGUF_TYPE_INT8 i8 gguf_set_val_i8,
    GGUF_TYPE_UINT16 u16 gguf_set_val_u16, GGUF_TYPE_INT16 i16 gguf_set_val_i16,
    GGUF_TYPE_UINT32 u32 gguf_set_val_u32, GGUF_TYPE_INT32 i32 gguf_set_val_i32,
    GGUF_TYPE_UINT64 u64 gguf_set_val_u64, GGUF_TYPE_INT64 i64 gguf_set_val_i64,
    GGUF_TYPE_FLOAT32 f32 gguf_set_val_f32, GGUF_TYPE_FLOAT64 f64 gguf_set_val_f64,
    GGUF_TYPE_BOOL bool gguf_set_val_bool
);

/// What a new key's type is: the first of these that holds its value.
const USUAL: [sys::gguf_type; 6] = [
    sys::GGUF_TYPE_UINT32,
    sys::GGUF_TYPE_INT32,
    sys::GGUF_TYPE_UINT64,
    sys::GGUF_TYPE_INT64,
    sys::GGUF_TYPE_FLOAT32,
    sys::GGUF_TYPE_BOOL,
];

impl Gguf {
    /// Refuses a file that is not GGUF, or not whole, and says what it is.
    pub fn open(path: &Path) -> Result<Self> {
        inferna_runtime::enter()?;
        let bytes = crate::signature::check_signature(path)?;
        let refuse = |what| Error::InvalidModel(format!("{} {what}", path.display()));
        // SAFETY: the path is a C string.
        let raw = NonNull::new(unsafe { inferna_read_header(c_path(path)?.as_ptr()) });
        let raw = raw.ok_or_else(|| {
            refuse(format!(
                "is truncated or damaged ({})",
                inferna_runtime::take_error()
            ))
        })?;
        let file = Self {
            raw,
            path: std::path::absolute(path).map_err(Error::at(path))?,
        };
        match file
            .tensors()
            .iter()
            .map(|tensor| tensor.offset.saturating_add(tensor.size))
            .max()
        {
            Some(needed) if bytes < needed => Err(refuse(format!(
                "is truncated, at {bytes} of {needed} bytes; download it again"
            ))),
            _ => Ok(file),
        }
    }

    /// One with no keys and no tensors.
    pub(crate) fn empty() -> Result<Self> {
        inferna_runtime::enter()?;
        Ok(Self {
            // SAFETY: it takes nothing.
            raw: NonNull::new(unsafe { sys::gguf_init_empty() }).expect("it is allocated"),
            path: PathBuf::new(),
        })
    }

    /// All that comes before the tensors' data.
    pub(crate) fn header(&self) -> Vec<u8> {
        // SAFETY: the context is live, and the buffer has the size that it asked for.
        unsafe {
            let mut header = vec![0u8; sys::gguf_get_meta_size(self.raw.as_ptr())];
            sys::gguf_get_meta_data(self.raw.as_ptr(), header.as_mut_ptr().cast());
            header
        }
    }

    fn data_offset(&self) -> u64 {
        // SAFETY: the context is live.
        unsafe { sys::gguf_get_data_offset(self.raw.as_ptr()) as u64 }
    }

    /// Its tensors, with their places in the file that was opened.
    pub fn tensors(&self) -> Vec<TensorInfo> {
        let file = self.raw.as_ptr();
        // SAFETY: the context is live, ids are below its count, and a shape has four entries.
        unsafe {
            let tensor = |id| {
                let shape = std::slice::from_raw_parts(sys::gguf_get_tensor_ne(file, id), 4);
                let rank = shape.iter().rposition(|&size| size != 1).unwrap_or(0) + 1;
                TensorInfo {
                    name: owned(sys::gguf_get_tensor_name(file, id)),
                    shape: shape[..rank].iter().map(|&size| size as u64).collect(),
                    format: owned(sys::ggml_type_name(sys::gguf_get_tensor_type(file, id))),
                    size: sys::gguf_get_tensor_size(file, id) as u64,
                    offset: self
                        .data_offset()
                        .saturating_add(sys::gguf_get_tensor_offset(file, id) as u64),
                }
            };
            (0..sys::gguf_get_n_tensors(file)).map(tensor).collect()
        }
    }

    /// Every key. Unless it is `whole`, an array is given as `{"length": n}`.
    pub fn metadata(&self, whole: bool) -> Map<String, Value> {
        let file = self.raw.as_ptr();
        // SAFETY: the context is live, and ids are below its count.
        unsafe {
            (0..sys::gguf_get_n_kv(file))
                .map(|id| (owned(sys::gguf_get_key(file, id)), self.value(id, whole)))
                .collect()
        }
    }

    /// One key's value.
    pub fn get(&self, key: &str) -> Option<Value> {
        // SAFETY: the id was found in this context.
        self.find(&CString::new(key).ok()?)
            .map(|id| unsafe { self.value(id, true) })
    }

    /// A key's array of 32-bit floats.
    pub(crate) fn floats(&self, key: &str) -> Option<&[f32]> {
        let (file, id) = (self.raw.as_ptr(), self.find(&CString::new(key).ok()?)?);
        // SAFETY: the id was found in this context, which owns the array. An empty one may be null.
        unsafe {
            let is_floats = self.kind(id) == (sys::GGUF_TYPE_FLOAT32, true);
            let count = is_floats.then(|| sys::gguf_get_arr_n(file, id))?;
            (count > 0)
                .then(|| std::slice::from_raw_parts(sys::gguf_get_arr_data(file, id).cast(), count))
        }
    }

    fn find(&self, key: &CString) -> Option<i64> {
        // SAFETY: the context is live, and the key is a C string.
        Some(unsafe { sys::gguf_find_key(self.raw.as_ptr(), key.as_ptr()) }).filter(|&id| id >= 0)
    }

    /// The type of a key's value or of its items, and whether it is an array.
    unsafe fn kind(&self, id: i64) -> (sys::gguf_type, bool) {
        // SAFETY: the caller has a valid id.
        unsafe {
            match sys::gguf_get_kv_type(self.raw.as_ptr(), id) {
                sys::GGUF_TYPE_ARRAY => (sys::gguf_get_arr_type(self.raw.as_ptr(), id), true),
                kind => (kind, false),
            }
        }
    }

    unsafe fn value(&self, id: i64, whole: bool) -> Value {
        let file = self.raw.as_ptr();
        // SAFETY: the caller has a valid id, and each getter matches the type.
        unsafe {
            let count = || sys::gguf_get_arr_n(file, id);
            match self.kind(id) {
                (_, true) if !whole => json!({"length": count()}),
                (sys::GGUF_TYPE_STRING, true) => (0..count())
                    .map(|i| owned(sys::gguf_get_arr_str(file, id, i)))
                    .collect(),
                (kind, true) => {
                    read_scalars(kind, sys::gguf_get_arr_data(file, id), count()).into()
                }
                (sys::GGUF_TYPE_STRING, false) => owned(sys::gguf_get_val_str(file, id)).into(),
                (kind, false) => read_scalars(kind, sys::gguf_get_val_data(file, id), 1).remove(0),
            }
        }
    }

    fn editable(key: &str) -> Result<CString> {
        match CString::new(key) {
            _ if key == "general.alignment" => Err(Error::argument(
                key,
                "cannot change, since the tensors would have to move",
            )),
            Ok(name) if !key.is_empty() => Ok(name),
            _ => Err(Error::argument("key", "must not be empty, nor hold a NUL")),
        }
    }

    /// Sets a key to text, a number, a truth value or a list of one of those. A key that is there
    /// keeps its type, since llama.cpp refuses any other.
    pub fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        let name = Self::editable(key)?;
        // SAFETY: the id was found in this context.
        let old = self.find(&name).map(|id| unsafe { self.kind(id) });
        let done = match old {
            Some((_, array)) if array != value.is_array() => false,
            Some((sys::GGUF_TYPE_STRING, _)) => self.set_text(&name, value),
            Some((kind, _)) => self.set_scalars_as(kind, &name, value),
            None => {
                self.set_text(&name, value)
                    || USUAL
                        .iter()
                        .any(|&kind| self.set_scalars_as(kind, &name, value))
            }
        };
        match (done, old) {
            (true, _) => Ok(()),
            (false, Some(_)) => Err(Error::argument(
                key,
                "the value does not fit the type that this key has; to change the type, remove the key first",
            )),
            (false, None) => Err(Error::argument(
                key,
                "must be text without NUL, a number, a truth value or a list of one of those",
            )),
        }
    }

    fn set_text(&mut self, key: &CString, value: &Value) -> bool {
        let items = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        let texts: Option<Vec<_>> = items
            .iter()
            .map(|item| CString::new(item.as_str()?).ok())
            .collect();
        let Some(texts) = texts else { return false };
        let mut pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
        // SAFETY: the context is live, the key may be edited, and the strings are copied.
        unsafe {
            match value.is_array() {
                true => sys::gguf_set_arr_str(
                    self.raw.as_ptr(),
                    key.as_ptr(),
                    pointers.as_mut_ptr(),
                    pointers.len(),
                ),
                false => sys::gguf_set_val_str(self.raw.as_ptr(), key.as_ptr(), pointers[0]),
            }
        }
        true
    }

    fn set_scalars<T: Scalar>(
        &mut self,
        kind: sys::gguf_type,
        key: &CString,
        value: &Value,
    ) -> bool {
        let file = self.raw.as_ptr();
        let key = key.as_ptr();
        // SAFETY: the context is live, the key may be edited, and `kind` is `T`'s.
        unsafe {
            match value.is_array() {
                true => serde_json::from_value(value.clone()).map(|items: Vec<T>| {
                    sys::gguf_set_arr_data(file, key, kind, items.as_ptr().cast(), items.len())
                }),
                false => T::deserialize(value).map(|item| T::SET(file, key, item)),
            }
        }
        .is_ok()
    }

    /// Returns whether the key was there.
    pub fn remove(&mut self, key: &str) -> Result<bool> {
        // SAFETY: the context is live, and the key is a C string.
        Ok(unsafe { sys::gguf_remove_key(self.raw.as_ptr(), Self::editable(key)?.as_ptr()) } >= 0)
    }

    /// Writes the metadata as it is now, and the tensors from the file that was opened.
    pub fn write(&self, path: &Path) -> Result<()> {
        // That file may since have been replaced, by an earlier write for one.
        let source = Self::open(&self.path)?;
        let layout = |file: &Self| {
            let relative = |tensor: TensorInfo| TensorInfo {
                offset: tensor.offset - file.data_offset(),
                ..tensor
            };
            file.tensors().into_iter().map(relative).collect::<Vec<_>>()
        };
        if layout(&source) != layout(self) {
            return Err(Error::InvalidModel(format!(
                "{} has changed since it was opened",
                self.path.display()
            )));
        }
        // ggml would drop its last dimensions, and so give it a size.
        if let Some(empty) = self.tensors().iter().find(|tensor| tensor.size == 0) {
            return Err(Error::InvalidModel(format!(
                "{} cannot be written, since its tensor {} is empty",
                self.path.display(),
                empty.name
            )));
        }
        let mut data = File::open(&self.path).map_err(Error::at(&self.path))?;
        data.seek(SeekFrom::Start(source.data_offset()))
            .map_err(Error::at(&self.path))?;
        let mut out = File::create(path).map_err(Error::at(path))?;
        out.write_all(&self.header())
            .and_then(|()| std::io::copy(&mut data, &mut out))
            .map(drop)
            .map_err(Error::at(path))
    }
}

impl Drop for Gguf {
    fn drop(&mut self) {
        // SAFETY: the context is ours.
        unsafe { sys::gguf_free(self.raw.as_ptr()) }
    }
}
