//! stable-diffusion.cpp as a program that takes orders on stdin, and ends when that closes.
//!
//! The engine has its own ggml, keeps its callbacks in globals, cannot be cancelled and aborts on
//! bad input. A process of its own contains all four.

#![allow(unsafe_code)]

mod engine;
#[cfg(target_os = "linux")]
mod graphs;
mod kernels;
mod listener;
mod pipe;
mod request;
mod verdict;

use std::io::{BufRead, IsTerminal};
use std::process::{ExitCode, exit};
use std::sync::mpsc::channel;

use inferna_diffusion::wire::{Failure, Greeting, Order, Outcome, Report, VERSION};

use crate::engine::{Model, Upscaler};

unsafe extern "C" {
    fn inferna_withdraw_buffer_type(name: *const std::ffi::c_char);
}

fn main() -> ExitCode {
    if std::env::args_os().len() > 1 || std::io::stdin().is_terminal() {
        println!("inferna-sd-worker {VERSION}\ninferna starts this program to draw pictures.");
        return ExitCode::SUCCESS;
    }
    // The end of stdin is not seen while this process is paused, or while a fork holds the pipe.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    pipe::send(&Greeting {
        inferna_sd_worker: VERSION.into(),
    });
    let (sender, orders) = channel();
    std::thread::spawn(move || {
        let _ = std::io::stdin()
            .lock()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line));
        exit(0);
    });
    listener::install();
    // SAFETY: nothing is loaded yet. ggml's AMX kernels crash when GCC 12 builds them.
    unsafe { inferna_withdraw_buffer_type(c"AMX".as_ptr()) };
    let mut loaded = Resident::Nothing;
    for line in orders {
        let order = serde_json::from_str(&line).map_err(|error| Failure::Engine(error.to_string()));
        pipe::send(
            &order
                .and_then(|order| loaded.obey(order))
                .map_or_else(Report::Failed, Report::Done),
        );
    }
    ExitCode::SUCCESS
}

enum Resident {
    Nothing,
    Model(Box<Model>),
    Upscaler(Upscaler),
}

impl Resident {
    fn obey(&mut self, order: Order) -> Result<Outcome, Failure> {
        match &order {
            Order::Load(checkpoint) => kernels::install(checkpoint.options.kernels)?,
            Order::LoadUpscaler { .. } => kernels::install(None)?,
            _ => {}
        }
        match &order {
            Order::Load(checkpoint) if checkpoint.options.devices.is_none() => engine::expect_gpu(),
            Order::LoadUpscaler { .. } => engine::expect_gpu(),
            _ => {}
        }
        Ok(match (order, &mut *self) {
            (Order::Describe, _) => engine::describe(),
            (Order::Load(checkpoint), _) => {
                let model = Model::load(*checkpoint)?;
                let identity = model.identity.clone();
                *self = Self::Model(model.into());
                Outcome::Model(identity)
            }
            (Order::LoadUpscaler { path, n_threads }, _) => {
                let upscaler = Upscaler::load(&path, n_threads)?;
                let factor = upscaler.factor();
                *self = Self::Upscaler(upscaler);
                Outcome::Upscaler { factor }
            }
            (
                Order::Convert {
                    input,
                    vae,
                    output,
                    wtype,
                },
                _,
            ) => engine::convert(&input, vae.as_deref(), &output, &wtype)?,
            (Order::Draw(draw), Self::Model(model)) => Outcome::Pictures(model.draw(&draw)?),
            (Order::Upscale(picture), Self::Upscaler(upscaler)) => {
                Outcome::Pictures(upscaler.upscale(&picture)?)
            }
            _ => return Err(Failure::Engine("no model is loaded for this order".into())),
        })
    }
}
