//! Accepts connections, and drops those that stall.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;

use crate::app::App;

/// Runs until the server is told to stop.
pub(crate) async fn accept(app: App, router: Router, listener: TcpListener) {
    // Beyond these, connections wait in the system's backlog.
    let places = Arc::new(Semaphore::new(app.config.max_requests * 2 + 256));
    let forever = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let connection = converse(app.clone(), router.clone(), stream, peer.ip());
                    app.tasks.spawn(async move { (connection.await, place) });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    app.stopping.run_until_cancelled(forever).await;
}

async fn converse(app: App, router: Router, stream: TcpStream, peer: IpAddr) {
    // Without it tokens are only late.
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(app.config.patience()));
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(app.config.patience());
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer);
        routes.call(request)
    });
    let mut connection = pin!(
        builder
            .serve_connection(TokioIo::new(Box::pin(stream)), service)
            .with_upgrades()
    );
    // A connection that fails is its client's affair.
    if app
        .stopping
        .run_until_cancelled(connection.as_mut())
        .await
        .is_none()
    {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
