//! The table of open objects.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use inferna::{Error, Result};
use parking_lot::Mutex;

use crate::call::{Body, Work};
use crate::results::Outcome;

/// What a handle can stand for.
pub(crate) trait Object: Any + Send + Sync {
    /// Ends the calls that are using it. Dropping it frees the rest.
    fn close(&self) {}
}

struct Table {
    open: BTreeMap<u64, Arc<dyn Object>>,
    last: u64,
}

static TABLE: Mutex<Table> = Mutex::new(Table {
    open: BTreeMap::new(),
    last: 0,
});

pub(crate) fn insert(object: Arc<dyn Object>) -> Result<u64> {
    let mut table = TABLE.lock();
    // Under the lock, so that nothing is opened behind `close_all`.
    crate::exit::check()?;
    table.last += 1;
    let handle = table.last;
    table.open.insert(handle, object);
    Ok(handle)
}

pub(crate) fn get<T: Object>(name: &str, handle: u64) -> Result<Arc<T>> {
    let table = TABLE.lock();
    let object: Arc<dyn Any + Send + Sync> = match table.open.get(&handle) {
        Some(object) => object.clone(),
        None if (1..=table.last).contains(&handle) => return Err(Error::Closed),
        None => return Err(Error::argument(name, "is no object's handle")),
    };
    let refuse = |_| Error::argument(name, "is another kind of object");
    object.downcast().map_err(refuse)
}

/// Closes a handle, and gives the work of freeing its object. There is none if it was closed
/// already, or in a fork, or at exit.
pub fn closing(handle: u64) -> Option<Work> {
    let take = || -> Result<Body> {
        let object = TABLE.lock().open.remove(&handle).ok_or(Error::Closed)?;
        Ok(Box::new(move || {
            object.close();
            ().into_value()
        }))
    };
    Work::new(take).ok()
}

pub(crate) fn close_all() {
    let open = std::mem::take(&mut TABLE.lock().open);
    open.into_values().for_each(|object| object.close());
}
