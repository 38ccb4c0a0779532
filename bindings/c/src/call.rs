//! A call, whatever language it comes from.

use std::panic::{AssertUnwindSafe, catch_unwind};

use inferna::{Error, Result};

use crate::api::CALLS;
use crate::exit::Busy;

/// An argument or a result.
#[derive(Debug)]
pub enum Value {
    /// A flag, a number, text, token ids or nothing.
    Plain(serde_json::Value),
    /// Any of those, or options or a result, as JSON text.
    Json(String),
    /// An object's handle.
    Handle(u64),
    /// The contents of a file.
    Bytes(Vec<u8>),
    /// A vector, logits or samples.
    Floats(Vec<f32>),
}

pub(crate) type Body = Box<dyn FnOnce() -> Result<Value> + Send>;

/// A call whose arguments have been read, and which any thread can run.
pub struct Work(Body, Busy);

impl Work {
    pub(crate) fn new(read: impl FnOnce() -> Result<Body>) -> Result<Self> {
        let busy = Busy::new()?;
        caught(read).map(|body| Self(body, busy))
    }

    /// Blocks until it is done.
    pub fn run(self) -> Result<Value> {
        let Self(body, _busy) = self;
        caught(body)
    }
}

pub(crate) fn caught<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let reason = formatted.or(panic.downcast_ref::<&str>().copied());
        let reason = reason.unwrap_or("it gave no reason");
        Err(Error::Engine(format!("a call panicked: {reason}")))
    })
}

/// Reads the arguments of the call of this name, which is its C function's without `inferna_`.
/// It waits for no engine.
pub fn prepare(name: &str, arguments: Vec<Value>) -> Result<Work> {
    let call = CALLS.iter().find(|call| call.name == name);
    let call = call.ok_or_else(|| Error::argument(name, "no such call"))?;
    Work::new(|| (call.read)(arguments))
}

/// The arguments, if there are as many as the call takes.
pub(crate) fn exactly<const N: usize>(arguments: Vec<Value>) -> Result<[Value; N]> {
    let refuse = |_| Error::argument("arguments", format!("must be {N}"));
    arguments.try_into().map_err(refuse)
}

pub(crate) struct Call {
    pub name: &'static str,
    pub doc: &'static [&'static str],
    /// The C type and the name of each.
    pub parameters: &'static [(&'static str, &'static str)],
    /// The C type of its result.
    pub result: Option<&'static str>,
    pub read: fn(Vec<Value>) -> Result<Body>,
}

/// Declares `CALLS`, and a C function for each. A body gives a `Result` of the type after `->`.
macro_rules! calls {
    ($(
        $(#[doc = $doc:literal])*
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block
    )*) => {
        pub(crate) const CALLS: &[$crate::call::Call] = &[$($name::CALL),*];

        $(mod $name {
            use super::*;
            use $crate::call::{Body, Call, Value, exactly};
            use $crate::ffi::{CType, Failure, answer};

            pub(super) const CALL: Call = Call {
                name: stringify!($name),
                doc: &[$($doc),*],
                parameters: &[$((<$type as Argument>::C::NAME, stringify!($argument))),*],
                result: [$(Some(<$result as Outcome>::C::NAME),)? None][0],
                read,
            };

            fn read(arguments: Vec<Value>) -> Result<Body> {
                fn run($($argument: $type),*) -> Result<calls!(@type $($result)?)> $body

                let [$($argument),*] = exactly(arguments)?;
                $(let $argument = Argument::read(stringify!($argument), $argument)?;)*
                Ok(Box::new(move || run($($argument),*)?.into_value()))
            }

            #[allow(unsafe_code)]
            #[unsafe(export_name = concat!("inferna_", stringify!($name)))]
            unsafe extern "C" fn exported(
                $($argument: <$type as Argument>::C,)*
                $(result: *mut <$result as Outcome>::C,)?
            ) -> *mut Failure {
                // SAFETY: the header asks for pointers that are null or valid for their types.
                unsafe {
                    answer(calls!(@place result $($result)?), || {
                        read(vec![$(FromC::value($argument, stringify!($argument))?),*])
                    })
                }
            }
        })*
    };
    (@type) => { () };
    (@type $result:ty) => { $result };
    (@place $place:ident) => { &mut () };
    (@place $place:ident $result:ty) => { $place };
}
