//! PNG, JPEG, WebP, GIF and BMP files as upright RGB pixels.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageError, ImageReader};
use inferna_core::{Error, Result};

const MAX_PIXELS: u64 = 64 << 20;

/// Rows of 8-bit RGB pixels, from the top.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Picture {
    pub width: u32,
    pub height: u32,
    pub rgb: Vec<u8>,
}

impl Picture {
    /// Decodes a file, turned as its EXIF data says. What is transparent becomes white.
    pub fn decode(file: &[u8]) -> Result<Self> {
        let refuse = |error| match error {
            ImageError::Unsupported(_) => {
                Error::argument("image", "is not a PNG, JPEG, WebP, GIF or BMP file")
            }
            other => Error::argument("image", format!("cannot be read: {other}")),
        };
        let reader = ImageReader::new(Cursor::new(file)).with_guessed_format();
        let reader = reader.map_err(|error| refuse(error.into()))?;
        let mut decoder = reader.into_decoder().map_err(refuse)?;
        let (width, height) = decoder.dimensions();
        if !(1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
            let reason = format!("has {width}×{height} pixels, and the limit is 64 megapixels");
            return Err(Error::argument("image", reason));
        }
        let orientation = decoder.orientation().map_err(refuse)?;
        let mut image = DynamicImage::from_decoder(decoder).map_err(refuse)?;
        image.apply_orientation(orientation);
        let (width, height) = (image.width(), image.height());
        let on_white = |&[r, g, b, alpha]: &[u8; 4]| {
            [r, g, b].map(|c| 255 - (u16::from(255 - c) * u16::from(alpha) / 255) as u8)
        };
        let rgb = match image.color().has_alpha() {
            true => image
                .into_rgba8()
                .as_chunks()
                .0
                .iter()
                .flat_map(on_white)
                .collect(),
            false => image.into_rgb8().into_raw(),
        };
        Ok(Self { width, height, rgb })
    }
}

#[cfg(test)]
mod tests {
    use image::{ImageEncoder, codecs::png::PngEncoder};

    use super::*;

    #[test]
    fn a_picture_comes_upright_and_on_white() {
        // EXIF data whose one entry says to turn the picture a quarter clockwise.
        let exif = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        let mut file = Vec::new();
        let mut encoder = PngEncoder::new(&mut file);
        encoder.set_exif_metadata(exif.into()).unwrap();
        let red_and_clear = [255, 0, 0, 255, 0, 0, 0, 0];
        encoder
            .write_image(&red_and_clear, 2, 1, image::ExtendedColorType::Rgba8)
            .unwrap();
        let expected = Picture {
            width: 1,
            height: 2,
            rgb: vec![255, 0, 0, 255, 255, 255],
        };
        assert_eq!(Picture::decode(&file), Ok(expected));
        assert!(Picture::decode(&file[..50]).is_err());
    }
}
