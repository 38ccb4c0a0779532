//! A running server: its thread, and how it stops.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use http_body_util::BodyExt;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use inferna::{Error, Progress, Result};
use inferna_core::{check_process, claim_process};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::app::{App, Shared};
use crate::conversations::Conversations;
use crate::discovery::Discovery;
use crate::jobs::Jobs;
use crate::limits::Limits;
use crate::media::Sources;
use crate::metrics::Metrics;
use crate::pool::Pool;
use crate::routes;
use crate::{Config, catalog, listen};

/// A server on a thread of its own. Dropping it ends the requests in progress.
pub struct Server {
    address: SocketAddr,
    runtime: Handle,
    /// Weak, so that the models are freed when the thread ends.
    router: std::sync::Weak<Router>,
    stopping: CancellationToken,
    aborted: CancellationToken,
    stopped: CancellationToken,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Server {
    /// Checks the models, fetching any that are not cached, and starts to listen.
    pub fn start(config: Config) -> Result<Self> {
        Self::start_with(config, |_| Ok(()))
    }

    /// As [`start`](Self::start). An error from `on_progress` ends it.
    pub fn start_with(
        config: Config,
        on_progress: impl FnMut(Progress) -> Result<()>,
    ) -> Result<Self> {
        config.validate()?;
        // First, so that a port which is taken does not wait for a download.
        let listener = TcpListener::bind((config.host.trim_matches(['[', ']']), config.port));
        let listener = listener.map_err(|error| {
            Error::Io(format!(
                "cannot listen on {} port {}: {error}",
                config.host, config.port
            ))
        })?;
        Self::launch(config, Some(listener), on_progress)
    }

    /// A server with no socket, for [`exchange`](Self::exchange).
    #[doc(hidden)]
    pub fn in_process(config: Config) -> Result<Self> {
        Self::launch(config, None, |_| Ok(()))
    }

    fn launch(
        config: Config,
        listener: Option<TcpListener>,
        mut on_progress: impl FnMut(Progress) -> Result<()>,
    ) -> Result<Self> {
        claim_process()?;
        let failed = |error: std::io::Error| Error::Io(error.to_string());
        let address = listener
            .as_ref()
            .map_or(Ok(([127, 0, 0, 1], 0).into()), TcpListener::local_addr)
            .map_err(failed)?;
        if !address.ip().is_loopback() && config.api_key.is_none() {
            tracing::warn!(
                "listening on {} with no --api-key: anyone who can reach this machine can use its models",
                address.ip()
            );
        }
        let [stopping, aborted, stopped] = [(); 3].map(|()| CancellationToken::new());
        let budget = config.memory_budget.map_or_else(
            || inferna::diagnostics::available_memory() as u64 / 4 * 3,
            |mib| mib.saturating_mul(1 << 20),
        );
        let pool = Pool::new(
            catalog::read(&config, &mut on_progress)?,
            Discovery::new(&config),
            budget,
            Box::new(inferna::Device::free_now),
            aborted.clone(),
        );
        for variant in &config.variants {
            pool.add_variant(variant.clone())?;
        }
        if config.preload {
            pool.preload()?;
        }
        let app = App::new(Shared {
            pool: pool.into(),
            conversations: Conversations::new(),
            jobs: Jobs::new(),
            media: Sources::new(&config.allow_media)?,
            limits: Limits::new(&config),
            metrics: Metrics::new(),
            is_loopback: address.ip().is_loopback(),
            in_process: listener.is_none(),
            tasks: Default::default(),
            stopping: stopping.clone(),
            config,
        });
        // One thread is enough, since its tasks only wait for the engines.
        let runtime = Builder::new_current_thread()
            .enable_all()
            .thread_name("inferna-server")
            .thread_stack_size(8 << 20)
            .build()
            .map_err(failed)?;
        let register = |listener: TcpListener| {
            let _inside = runtime.enter();
            listener
                .set_nonblocking(true)
                .and_then(|()| tokio::net::TcpListener::from_std(listener))
        };
        let listener = listener.map(register).transpose().map_err(failed)?;
        let router = Arc::new(routes::router(&app));
        let handle = runtime.handle().clone();
        let weak = Arc::downgrade(&router);
        let ended = stopped.clone().drop_guard();
        let serve = serve(app, router, listener, aborted.clone());
        let thread = std::thread::Builder::new()
            .name("inferna-server".into())
            .spawn(move || {
                runtime.block_on(serve);
                drop((runtime, ended));
            });
        Ok(Self {
            address,
            runtime: handle,
            router: weak,
            stopping,
            aborted,
            stopped,
            thread: Some(thread.map_err(failed)?).into(),
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its URL on this machine, with no path.
    pub fn url(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => format!("http://localhost:{}", self.address.port()),
            false => format!("http://{}", self.address),
        }
    }

    /// Takes no more connections, and gives requests `drain_timeout` to finish. It returns at once.
    pub fn drain(&self) {
        self.stopping.cancel();
    }

    /// Completes once it has stopped and freed its models.
    pub fn stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        self.stopped.clone().cancelled_owned()
    }

    /// Drains, and blocks until it has stopped.
    pub fn stop(&self) {
        if check_process().is_ok() {
            self.drain();
            drop(self.thread.lock().take().map(JoinHandle::join));
        }
    }

    /// Ends the requests in progress, and blocks until it has stopped.
    pub fn abort(&self) {
        if check_process().is_ok() {
            self.aborted.cancel();
            self.stop();
        }
    }

    /// Posts JSON to a route, without a socket.
    #[doc(hidden)]
    pub fn exchange(&self, path: &str, body: Vec<u8>) -> Result<Exchange> {
        check_process()?;
        let router = self.router.upgrade().ok_or(Error::Closed)?;
        let request = axum::http::Request::post(path)
            .body(Body::from(body))
            .map_err(|error| Error::argument("path", error))?;
        let (sender, pieces) = unbounded_channel();
        self.runtime.spawn(async move {
            let relay = async {
                let Ok(mut response) = TowerToHyperService::new(Router::clone(&router))
                    .call(request)
                    .await;
                while let Some(Ok(frame)) = response.frame().await {
                    let _ = sender.send(frame.into_data().unwrap_or_default());
                }
            };
            tokio::select!(() = relay => {}, () = sender.closed() => {});
        });
        Ok(Exchange(pieces))
    }
}

/// The pieces of an answer's body. Closing or dropping it cancels the request.
pub struct Exchange(pub UnboundedReceiver<Bytes>);

async fn serve(
    app: App,
    router: Arc<Router>,
    listener: Option<tokio::net::TcpListener>,
    aborted: CancellationToken,
) {
    let run = async {
        match listener {
            Some(listener) => listen::accept(app.clone(), Router::clone(&router), listener).await,
            None => app.stopping.cancelled().await,
        }
        app.tasks.close();
        if tokio::time::timeout(
            Duration::from_secs_f64(app.config.drain_timeout),
            app.tasks.wait(),
        )
        .await
        .is_err()
        {
            tracing::warn!(
                "{} connections did not finish within --drain-timeout",
                app.tasks.len()
            );
        }
    };
    let sweep = app.pool.sweep(app.config.idle());
    tokio::select!(() = run => {}, () = sweep => {}, () = aborted.cancelled() => {});
    aborted.cancel();
}

impl Drop for Server {
    fn drop(&mut self) {
        match check_process() {
            Ok(()) => self.aborted.cancel(),
            // In a fork the thread does not exist, and cannot be detached.
            Err(_) => std::mem::forget(self.thread.get_mut().take()),
        }
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Server").field(&self.address).finish()
    }
}
