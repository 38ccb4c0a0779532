//! What every handle to one loaded text model shares.

use std::fmt;
use std::sync::Arc;

use inferna_core::{Engine, GenerationOptions};
use parking_lot::Mutex;

use crate::ModelInfo;
use crate::preprocessor::Preprocessor;
use crate::response_cache::ResponseCache;

pub(crate) struct RunningModel {
    pub engine: Engine,
    /// Holds the weights, so closing takes it away.
    pub preprocessor: Mutex<Option<Arc<Preprocessor>>>,
    pub context: usize,
    pub model_defaults: GenerationOptions,
    pub responses: ResponseCache,
    pub info: Arc<ModelInfo>,
    pub fingerprint: String,
    pub state_format: String,
    pub prefix_caching: bool,
}

impl fmt::Debug for RunningModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info.path.fmt(f)
    }
}
