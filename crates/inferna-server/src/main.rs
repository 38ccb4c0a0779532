//! The server as a program that needs no Python.

use std::io::Write;
use std::process::ExitCode;

use inferna::{Error, Result};
use inferna_server::{Invocation, Server, parse_args};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("inferna-server: {error}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let (config, verbose) = match parse_args("inferna-server", std::env::args_os().skip(1))? {
        Invocation::Serve { config, verbose } => (*config, verbose),
        Invocation::Exit(text, code) => {
            // A reader that has gone, such as `head`, is no failure.
            let _ = if code == 0 {
                write!(std::io::stdout(), "{text}")
            } else {
                write!(std::io::stderr(), "{text}")
            };
            return Ok(code.into());
        }
    };
    let filter = match verbose {
        true => Targets::new().with_target("inferna", Level::DEBUG),
        false => Targets::new()
            .with_target("inferna", Level::INFO)
            .with_target("inferna::llama", LevelFilter::OFF),
    };
    tracing_subscriber::registry()
        .with(
            tracing_subscriber::fmt::layer()
                .with_writer(std::io::stderr)
                .with_target(false),
        )
        .with(filter)
        .init();
    let mut last = None;
    let server = Server::start_with(config, |progress| {
        let now = Some((
            progress.stage,
            progress.name.clone(),
            progress.done * 10 / progress.total.max(1),
        ));
        if std::mem::replace(&mut last, now.clone()) != now {
            tracing::info!(
                "{:?} {} {}%",
                progress.stage,
                progress.name,
                progress.done * 100 / progress.total.max(1)
            );
        }
        Ok(())
    })?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime
        .and_then(|runtime| runtime.block_on(until_signals(&server)))
        .map_err(|error| Error::Io(error.to_string()))?;
    server.abort();
    Ok(ExitCode::SUCCESS)
}

/// The first signal drains the server, and a second does not wait for that.
async fn until_signals(server: &Server) -> std::io::Result<()> {
    #[cfg(unix)]
    let [mut interrupt, mut terminate] = {
        use tokio::signal::unix::{SignalKind, signal};
        [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]
    };
    #[cfg(windows)]
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_close()?;
    println!("Listening on {}", server.url());
    for _ in 0..2 {
        tokio::select!(_ = interrupt.recv() => server.drain(), _ = terminate.recv() => server.drain(), () = server.stopped() => break);
    }
    Ok(())
}
