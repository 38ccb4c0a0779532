//! The state that every handler shares.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Config;
use crate::conversations::Conversations;
use crate::jobs::Jobs;
use crate::limits::Limits;
use crate::media::Sources;
use crate::metrics::Metrics;
use crate::pool::Pool;

pub(crate) struct Shared {
    pub config: Config,
    pub pool: Arc<Pool>,
    pub conversations: Conversations,
    pub jobs: Jobs,
    pub media: Sources,
    pub limits: Limits,
    pub metrics: Metrics,
    pub is_loopback: bool,
    /// Whether its callers are in this process, and so wait for room instead of being refused.
    pub in_process: bool,
    /// What a drain waits for.
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
}

pub(crate) type App = Arc<Shared>;
