//! The crate's types as objects that any thread may use or close.

use std::sync::Arc;

use inferna::embedding::Embedder;
use inferna::sampling::SamplerChain;
use inferna::speech::Transcriber;
use inferna::{Batch, ContextParams, Error, Llm, Model, Progress, Result};
use parking_lot::Mutex;

use crate::exit::{self, Busy};
use crate::handles::Object;
use crate::signal::Signal;

impl Object for Llm {
    fn close(&self) {
        Llm::close(self);
    }
}

impl Object for Embedder {
    fn close(&self) {
        Embedder::close(self);
    }
}

impl Object for Transcriber {
    fn close(&self) {
        Transcriber::close(self);
    }
}

impl Object for Model {}
impl Object for Mutex<SamplerChain> {}
impl Object for Mutex<Batch> {}

/// A context whose calls take turns.
pub(crate) struct Context {
    context: Mutex<Option<inferna::Context>>,
    /// Its replies are awaited outside the turns, so that they share a batch.
    llm: Mutex<Option<Llm>>,
}

impl Context {
    pub fn new(model: &Model, params: ContextParams) -> Result<Self> {
        Ok(Self {
            context: Some(inferna::Context::new(model, params)?).into(),
            llm: None.into(),
        })
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut inferna::Context) -> Result<T>) -> Result<T> {
        work(self.context.lock().as_mut().ok_or(Error::Closed)?)
    }

    pub fn llm(&self) -> Result<Llm> {
        self.with(|context| Ok(self.llm.lock().insert(context.llm()?.clone()).clone()))
    }
}

impl Object for Context {
    fn close(&self) {
        self.context.lock().take();
        self.llm.lock().take().inspect(Llm::close);
    }
}

pub(crate) type OnProgress = Box<dyn FnMut(Progress) -> Result<()> + Send>;

/// Loads on a thread of its own, so that cancelling need not wait for the hub.
pub(crate) fn load<T: Object>(
    signal: &Signal,
    load: impl FnOnce(OnProgress) -> Result<T> + Send + 'static,
) -> Result<Arc<T>> {
    let waiting = Arc::new(());
    let caller = Arc::downgrade(&waiting);
    let go_on = move |_| match caller.strong_count() {
        0 => Err(Error::Cancelled),
        _ => exit::check(),
    };
    let busy = Busy::new()?;
    let work = move || {
        let _busy = busy;
        // ggml makes some globals as it starts, and more as it loads.
        inferna::system_info()?;
        exit::close_all_first();
        let loaded = load(Box::new(go_on));
        exit::close_all_first();
        loaded.map(Arc::new)
    };
    signal.run(|| Ok(inferna::on_thread(work)))
}
