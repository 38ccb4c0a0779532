//! An HTTP server for text, speech and image models, in OpenAI's, Anthropic's and Ollama's dialects.
//!
//! The program `inferna-server` is this with a command line. In a program of your own, it can share
//! a model that is already loaded:
//!
//! ```
//! use inferna_server::{Config, ModelConfig, Server};
//!
//! let llm = inferna::Llm::load("smollm2:135m")?;
//! let mut config = Config::default();
//! config.port = 0;
//! config.models.push(ModelConfig::shared("small", llm.clone()));
//! let server = Server::start(config)?;
//! println!("{}/v1/chat/completions", server.url());
//! server.stop();
//! # Ok::<(), inferna::Error>(())
//! ```

#![forbid(unsafe_code)]

mod app;
mod args;
mod blocking;
mod catalog;
mod config;
mod conversations;
mod discovery;
mod facts;
mod gpus;
mod guard;
mod intake;
mod jobs;
mod limits;
mod listen;
mod media;
mod metrics;
mod modelfile;
mod openapi;
mod pool;
mod refusal;
mod routes;
mod served;
mod server;
mod variants;
mod voices;

#[doc(hidden)]
pub use args::{Invocation, parse_args};
pub use config::{Config, ModelConfig};
#[doc(hidden)]
pub use media::Sources as MediaSources;
#[doc(hidden)]
pub use server::Exchange;
pub use server::Server;
#[doc(hidden)]
pub use voices::{Speak, VoiceLoader};
