//! Images and animations as files.

use std::io::Cursor;

use image::codecs::gif::{GifEncoder, Repeat};
use image::codecs::jpeg::JpegEncoder;
use image::{Delay, DynamicImage, Frame, ImageFormat};
use inferna_core::{Error, Result};

use crate::Picture;

/// The PNG text chunk in which image generators keep their settings.
const KEYWORD: &str = "parameters";
const JPEG_QUALITY: u8 = 95;

fn failed(error: impl std::fmt::Display) -> Error {
    Error::argument("image", format!("cannot be encoded: {error}"))
}

impl Picture {
    /// A JPEG file, of a quality from 1 to 100.
    pub fn to_jpeg(&self, quality: u8) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        let done = JpegEncoder::new_with_quality(&mut file, quality).encode_image(&self.to_image());
        done.map(|()| file).map_err(failed)
    }

    /// A file in the format that this extension names. Only a PNG keeps `parameters`.
    pub fn encode(&self, extension: &str, parameters: Option<&str>) -> Result<Vec<u8>> {
        let mut file = Cursor::new(Vec::new());
        let is_offered =
            |format: &ImageFormat| format.writing_enabled() && *format != ImageFormat::Tiff;
        match ImageFormat::from_extension(extension).filter(is_offered) {
            Some(ImageFormat::Png) => return png(&[self], None, parameters).map_err(failed),
            Some(ImageFormat::Jpeg) => return self.to_jpeg(JPEG_QUALITY),
            Some(format) => self.to_image().write_to(&mut file, format),
            None => {
                return Err(Error::argument(
                    "format",
                    format!("must be png, jpg, webp, gif or bmp, not {extension:?}"),
                ));
            }
        }
        .map_err(failed)?;
        Ok(file.into_inner())
    }
}

/// An animated GIF or PNG that loops. The frames must be of one size.
pub fn animate(
    frames: &[&Picture],
    fps: u16,
    extension: &str,
    parameters: Option<&str>,
) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    match extension.to_lowercase().as_str() {
        "png" | "apng" => return png(frames, Some(fps), parameters).map_err(failed),
        "gif" => {
            let mut encoder = GifEncoder::new_with_speed(&mut file, 10);
            let delay = Delay::from_numer_denom_ms(1000, fps.into());
            let frames = frames
                .iter()
                .map(|frame| DynamicImage::from(frame.to_image()).into_rgba8());
            encoder.set_repeat(Repeat::Infinite).map_err(failed)?;
            encoder
                .encode_frames(frames.map(|pixels| Frame::from_parts(pixels, 0, 0, delay)))
                .map_err(failed)?;
        }
        _ => {
            let reason = format!(
                "must be gif, png or apng for a video, not {extension:?}; or name a folder for the frames"
            );
            return Err(Error::argument("format", reason));
        }
    }
    Ok(file)
}

fn png(
    frames: &[&Picture],
    fps: Option<u16>,
    parameters: Option<&str>,
) -> Result<Vec<u8>, png::EncodingError> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, frames[0].width, frames[0].height);
    encoder.set_color(png::ColorType::Rgb);
    match parameters {
        // Some readers know only the plain chunk, which cannot hold every script.
        Some(text) if text.is_ascii() => encoder.add_text_chunk(KEYWORD.into(), text.into())?,
        Some(text) => encoder.add_itxt_chunk(KEYWORD.into(), text.into())?,
        None => {}
    }
    if let Some(fps) = fps {
        encoder.set_animated(frames.len() as u32, 0)?;
        encoder.set_frame_delay(1, fps)?;
    }
    let mut writer = encoder.write_header()?;
    frames
        .iter()
        .try_for_each(|frame| writer.write_image_data(&frame.rgb))?;
    writer.finish()?;
    Ok(file)
}

/// The settings that a PNG was drawn with, if it has them.
pub fn parameters(file: &[u8]) -> Option<String> {
    let reader = png::Decoder::new(Cursor::new(file)).read_info().ok()?;
    let info = reader.info();
    let plain = info
        .uncompressed_latin1_text
        .iter()
        .find(|chunk| chunk.keyword == KEYWORD);
    let unicode = || {
        info.utf8_text
            .iter()
            .find(|chunk| chunk.keyword == KEYWORD)?
            .get_text()
            .ok()
    };
    plain.map(|chunk| chunk.text.clone()).or_else(unicode)
}
