//! Makes inferna-c's calls for `lib/native.js`.
//!
//! An argument is JSON text, a typed array or a handle. So is a result, or else it is an error.

use std::sync::Arc;
use std::task::{Context, Poll, Wake};

use inferna::Error;
use inferna_c::{Code, Value, Work, closing, poll_stream, prepare};
use napi::bindgen_prelude::{Either4, External, Float32Array, Object, Uint8Array};
use napi::{Either, Env, JsDeferred};
use napi_derive::napi;
use parking_lot::Mutex;

/// A handle that is closed when it is collected, or when its worker ends.
pub struct Owned(u64);

impl Drop for Owned {
    fn drop(&mut self) {
        if let Some(work) = closing(self.0) {
            // A thread that cannot be started drops the object here instead.
            drop(on_thread(move || drop(work.run())));
        }
    }
}

/// An error, for JavaScript to throw as its own class.
#[napi(object, object_from_js = false)]
pub struct Failure {
    /// The name of its kind.
    pub code: &'static str,
    /// What went wrong.
    pub message: String,
}

type Argument<'a> = Either4<String, &'a External<Owned>, Uint8Array, Float32Array>;
type Answer = Either4<String, External<Owned>, Float32Array, Failure>;

fn read(name: &str, arguments: Vec<Argument<'_>>) -> inferna::Result<Work> {
    let value = |argument: Argument<'_>| match argument {
        Either4::A(json) => Value::Json(json),
        Either4::B(owned) => Value::Handle(owned.0),
        Either4::C(bytes) => Value::Bytes(bytes.to_vec()),
        Either4::D(floats) => Value::Floats(floats.to_vec()),
    };
    prepare(name, arguments.into_iter().map(value).collect())
}

fn answer(outcome: inferna::Result<Value>) -> Answer {
    match outcome {
        Ok(Value::Json(json)) => Either4::A(json),
        Ok(Value::Plain(value)) => Either4::A(value.to_string()),
        Ok(Value::Handle(handle)) => Either4::B(External::new(Owned(handle))),
        Ok(Value::Floats(floats)) => Either4::C(floats.into()),
        Ok(Value::Bytes(_)) => answer(Err(Error::Engine("no call gives bytes".into()))),
        Err(error) => Either4::D(Failure {
            code: Code::of(&error).name,
            message: inferna_c::message(&error),
        }),
    }
}

/// Not libuv's pool, whose four threads would bound the batch and hold up the program's files.
fn on_thread(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let thread = std::thread::Builder::new().name("inferna-call".into());
    thread.stack_size(8 << 20).spawn(work).map(drop)
}

/// Makes a call that waits for nothing.
#[napi]
pub fn call(name: String, arguments: Vec<Argument<'_>>) -> Answer {
    answer(read(&name, arguments).and_then(Work::run))
}

/// Starts a call, and gives a promise of its answer. A fault in its arguments comes at once.
#[napi]
pub fn start<'env>(
    env: &'env Env,
    name: String,
    arguments: Vec<Argument<'_>>,
) -> napi::Result<Either<Object<'env>, Answer>> {
    match read(&name, arguments) {
        Ok(work) => promise(env, work).map(Either::A),
        Err(error) => Ok(Either::B(answer(Err(error)))),
    }
}

type Deferred = JsDeferred<(), fn(Env) -> napi::Result<()>>;

/// Whether it has been woken, and the promise to resolve when it is.
#[derive(Default)]
struct Alarm(Mutex<(bool, Option<Deferred>)>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        if let (_, Some(deferred)) = std::mem::replace(&mut *self.0.lock(), (true, None)) {
            deferred.resolve(|_| Ok(()));
        }
    }
}

/// Gives a stream's next part, or else a promise of the time to ask again.
#[napi]
pub fn poll<'env>(
    env: &'env Env,
    stream: &External<Owned>,
) -> napi::Result<Either<Object<'env>, Answer>> {
    let alarm = Arc::<Alarm>::default();
    if let Poll::Ready(part) = poll_stream(stream.0, &Context::from_waker(&alarm.clone().into())) {
        return Ok(Either::B(answer(part)));
    }
    let (deferred, promise): (Deferred, _) = env.create_deferred()?;
    match &mut *alarm.0.lock() {
        (true, _) => deferred.resolve(|_| Ok(())),
        (false, waiting) => *waiting = Some(deferred),
    }
    Ok(Either::A(promise))
}

/// Closes a handle at once. Unless it was closed already, a promise says when its object is freed.
#[napi]
pub fn close<'env>(env: &'env Env, owned: &External<Owned>) -> napi::Result<Option<Object<'env>>> {
    closing(owned.0).map(|work| promise(env, work)).transpose()
}

fn promise(env: &Env, work: Work) -> napi::Result<Object<'_>> {
    let (deferred, promise) = env.create_deferred()?;
    on_thread(move || {
        let answer = answer(work.run());
        deferred.resolve(move |_| Ok(answer));
    })
    .map_err(|error| napi::Error::from_reason(format!("cannot start a thread: {error}")))?;
    Ok(promise)
}
