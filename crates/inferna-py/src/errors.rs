//! Maps our errors to the classes in `inferna.errors`.

use inferna::Error;
use pyo3::exceptions::PySystemExit;
use pyo3::{PyErr, PyResult, import_exception};

import_exception!(inferna.errors, CancelledError);
import_exception!(inferna.errors, ClosedError);
import_exception!(inferna.errors, ContextOverflowError);
import_exception!(inferna.errors, DownloadError);
import_exception!(inferna.errors, EngineError);
import_exception!(inferna.errors, FileError);
import_exception!(inferna.errors, ForkError);
import_exception!(inferna.errors, InvalidArgumentError);
import_exception!(inferna.errors, InvalidModelError);
import_exception!(inferna.errors, ModelNotFoundError);
import_exception!(inferna.errors, OutOfMemoryError);
import_exception!(inferna.errors, ParseError);
import_exception!(inferna.errors, QueueFullError);
import_exception!(inferna.errors, TemplateError);
import_exception!(inferna.errors, UnsupportedCpuError);

fn exception(error: &Error, message: String) -> PyErr {
    match error {
        Error::InBatch { cause, .. } => exception(cause, message),
        Error::ContextOverflow { prompt, limit } => {
            ContextOverflowError::new_err((message, *prompt, *limit))
        }
        Error::InvalidArgument { .. } | Error::TooLarge { .. } => {
            InvalidArgumentError::new_err(message)
        }
        Error::ModelNotFound(_) => ModelNotFoundError::new_err(message),
        Error::InvalidModel(_) => InvalidModelError::new_err(message),
        Error::Download(_) => DownloadError::new_err(message),
        Error::Unparsable(_) => ParseError::new_err(message),
        Error::Template(_) => TemplateError::new_err(message),
        Error::UnsupportedCpu(_) => UnsupportedCpuError::new_err(message),
        Error::OutOfMemory(_) => OutOfMemoryError::new_err(message),
        Error::QueueFull { .. } => QueueFullError::new_err(message),
        // The one exception that ends a daemon thread without a traceback.
        Error::Closed if crate::exit::is_under_way_elsewhere() => PySystemExit::new_err(message),
        Error::Closed => ClosedError::new_err(message),
        Error::Cancelled => CancelledError::new_err(message),
        Error::Forked => ForkError::new_err(message),
        Error::Io(_) => FileError::new_err(message),
        _ => EngineError::new_err(message),
    }
}

/// Needs no GIL, so it works on any thread.
pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for inferna::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(&error, error.to_string()))
    }
}
