//! Captures a microphone, through the system's sound library.

use std::fmt;
use std::sync::mpsc::{Receiver, Sender, channel};

use cpal::traits::{DeviceTrait, HostTrait, StreamTrait};
use cpal::{FromSample, SampleFormat, SizedSample};
use inferna_core::{Error, Result};

/// A microphone that is recording, until it is dropped.
///
/// As an iterator it gives all that was recorded since the last item, as one channel of samples
/// for [`LiveTranscription::push`](super::LiveTranscription::push). It ends after an error.
pub struct Microphone {
    _stream: cpal::Stream,
    pieces: Receiver<Result<Vec<f32>>>,
    /// One that came behind sound which had yet to be given.
    failure: Option<Error>,
    has_failed: bool,
    rate: u32,
}

fn failure(error: impl fmt::Display) -> Error {
    Error::Io(format!("the microphone cannot be read: {error}"))
}

fn capture<T: SizedSample>(
    device: &cpal::Device,
    config: cpal::StreamConfig,
    sink: Sender<Result<Vec<f32>>>,
) -> Result<cpal::Stream>
where
    f32: FromSample<T>,
{
    let (channels, errors) = (usize::from(config.channels), sink.clone());
    let mix = move |frame: &[T]| {
        frame
            .iter()
            .map(|&sample| f32::from_sample_(sample))
            .sum::<f32>()
            / channels as f32
    };
    // Nobody receives once the microphone is being dropped.
    let on_samples = move |samples: &[T], _: &_| {
        drop(sink.send(Ok(samples.chunks(channels).map(mix).collect())))
    };
    let on_error = move |error: cpal::Error| match error.kind() {
        cpal::ErrorKind::Xrun => tracing::warn!("the microphone lost a moment of sound: {error}"),
        _ => drop(errors.send(Err(failure(error)))),
    };
    device
        .build_input_stream(config, on_samples, on_error, None)
        .map_err(failure)
}

impl Microphone {
    /// Starts to record from the default input, or from the first with `name` in its own.
    pub fn open(name: Option<&str>) -> Result<Self> {
        let host = cpal::default_host();
        let device = match name {
            None => host
                .default_input_device()
                .ok_or_else(|| failure("there is none"))?,
            Some(name) => {
                let is_named = |device: &cpal::Device| {
                    device
                        .to_string()
                        .to_lowercase()
                        .contains(&name.to_lowercase())
                };
                let absent =
                    || Error::argument("name", format!("no input has {name:?} in its name"));
                host.input_devices()
                    .map_err(failure)?
                    .find(is_named)
                    .ok_or_else(absent)?
            }
        };
        let supported = device.default_input_config().map_err(failure)?;
        let (config, (sink, pieces)) = (supported.config(), channel());
        let stream = match supported.sample_format() {
            SampleFormat::F32 => capture::<f32>(&device, config, sink),
            SampleFormat::I16 => capture::<i16>(&device, config, sink),
            SampleFormat::I24 => capture::<cpal::I24>(&device, config, sink),
            SampleFormat::I32 => capture::<i32>(&device, config, sink),
            other => Err(failure(format!("its samples are {other}"))),
        }?;
        stream.play().map_err(failure)?;
        Ok(Self {
            _stream: stream,
            pieces,
            failure: None,
            has_failed: false,
            rate: supported.sample_rate(),
        })
    }

    /// The names of the inputs.
    pub fn names() -> Result<Vec<String>> {
        let devices = cpal::default_host().input_devices().map_err(failure)?;
        Ok(devices.map(|device| device.to_string()).collect())
    }

    /// The rate of its samples, in hertz.
    pub fn sample_rate(&self) -> u32 {
        self.rate
    }
}

impl Iterator for Microphone {
    type Item = Result<Vec<f32>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return self.failure.take().map(Err);
        }
        let mut samples = Vec::new();
        for piece in self
            .pieces
            .recv()
            .ok()
            .into_iter()
            .chain(self.pieces.try_iter())
        {
            match piece {
                Ok(more) => samples.extend(more),
                Err(error) => {
                    (self.failure, self.has_failed) = (Some(error), true);
                    break;
                }
            }
        }
        Some(Ok(samples))
    }
}

impl fmt::Debug for Microphone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Microphone")
            .field("rate", &self.rate)
            .finish_non_exhaustive()
    }
}
