//! Pictures as RGB pixels.

use base64::prelude::{BASE64_STANDARD, Engine};
use image::imageops::{FilterType, fast_blur, replace, resize, thumbnail};
use image::{Rgb, RgbImage};
use inferna_core::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::picture_file::upright;

const MAX_PIXELS: u64 = 64 << 20;
/// The most that a JPEG or a GIF can have.
const MAX_SIDE: u32 = u16::MAX as u32;

/// Rows of 8-bit RGB pixels, from the top.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Picture {
    pub width: u32,
    pub height: u32,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub rgb: Vec<u8>,
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD
        .decode(<&str>::deserialize(deserializer)?)
        .map_err(serde::de::Error::custom)
}

pub(crate) fn area(width: u32, height: u32) -> Result<usize> {
    match u64::from(width) * u64::from(height) {
        1..=MAX_PIXELS if width.max(height) > MAX_SIDE => Err(Error::too_large(
            "image",
            format!("has {width}×{height} pixels, and the limit for a side is {MAX_SIDE}"),
        )),
        area @ 1..=MAX_PIXELS => Ok(area as usize),
        0 => Err(Error::argument("image", "has no pixels")),
        _ => Err(Error::too_large(
            "image",
            format!("has {width}×{height} pixels, and the limit is 64 megapixels"),
        )),
    }
}

impl Picture {
    /// Decodes a file, turned as its EXIF data says. What is transparent becomes white.
    pub fn decode(file: &[u8]) -> Result<Self> {
        let (width, height, pixels) = Self::decode_pixels(file)?;
        Self::from_pixels(width, height, &pixels)
    }

    /// A file's width, height, and upright RGB or RGBA pixels.
    pub fn decode_pixels(file: &[u8]) -> Result<(u32, u32, Vec<u8>)> {
        let image = upright(file)?;
        let (width, height) = (image.width(), image.height());
        Ok(match image.color().has_alpha() {
            true => (width, height, image.into_rgba8().into_raw()),
            false => (width, height, image.into_rgb8().into_raw()),
        })
    }

    /// Takes grey, RGB or RGBA pixels.
    pub fn from_pixels(width: u32, height: u32, pixels: &[u8]) -> Result<Self> {
        let on_white = |&[r, g, b, alpha]: &[u8; 4]| {
            [r, g, b].map(|c| 255 - (u16::from(255 - c) * u16::from(alpha) / 255) as u8)
        };
        let area = area(width, height)?;
        let rgb = match (pixels.len() / area, pixels.len() % area) {
            (1, 0) => pixels.iter().flat_map(|&grey| [grey; 3]).collect(),
            (3, 0) => pixels.into(),
            (4, 0) => pixels.as_chunks().0.iter().flat_map(on_white).collect(),
            _ => return Err(Error::argument("image", "must have 1, 3 or 4 channels")),
        };
        Ok(Self { width, height, rgb })
    }

    /// The brightness of the pixel at `index`.
    pub fn grey(&self, index: usize) -> u8 {
        (self.rgb[index * 3..][..3]
            .iter()
            .map(|&level| u16::from(level))
            .sum::<u16>()
            / 3) as u8
    }

    /// A copy that is stretched to this size.
    pub fn resized(&self, width: u32, height: u32) -> Self {
        if (width, height) == (self.width, self.height) {
            return self.clone();
        }
        // The filter holds the old width by the new height in floats, so a very wide image is
        // first narrowed by averaging.
        let image = match width.saturating_mul(8) {
            narrow if narrow < self.width => thumbnail(&self.to_image(), narrow, self.height),
            _ => self.to_image(),
        };
        Self {
            width,
            height,
            rgb: resize(&image, width, height, FilterType::CatmullRom).into_raw(),
        }
    }

    /// Blurs it nearly as a Gaussian of this deviation does.
    #[must_use]
    pub fn blurred(mut self, sigma: f32) -> Self {
        if sigma > 0.0 {
            self.rgb = fast_blur(&self.to_image(), sigma).into_raw();
        }
        self
    }

    /// A copy of the part with this left, top, width and height, which must lie inside it.
    pub fn cropped(&self, [left, top, width, height]: [u32; 4]) -> Self {
        let rows = self
            .rgb
            .chunks(3 * self.width as usize)
            .skip(top as usize)
            .take(height as usize);
        let rgb = rows
            .flat_map(|row| &row[3 * left as usize..][..3 * width as usize])
            .copied()
            .collect();
        Self { width, height, rgb }
    }

    /// Adds white to an image that is more than `aspect` times as long as it is broad.
    #[must_use]
    pub fn padded_to(self, aspect: u32) -> Self {
        let (long, short) = (self.width.max(self.height), self.width.min(self.height));
        if long <= short.saturating_mul(aspect) {
            return self;
        }
        let fitted = long.min((MAX_PIXELS / 4 * u64::from(aspect)).isqrt() as u32);
        let size = |short| match self.width > self.height {
            true => (fitted, short),
            false => (short, fitted),
        };
        let (width, height) = size((u64::from(short * fitted).div_ceil(long.into())) as u32);
        let strip = thumbnail(&self.to_image(), width, height);
        let (width, height) = size(fitted.div_ceil(aspect));
        let mut page = RgbImage::from_pixel(width, height, Rgb([255; 3]));
        replace(&mut page, &strip, 0, 0);
        let rgb = page.into_raw();
        Self { width, height, rgb }
    }

    pub(crate) fn to_image(&self) -> RgbImage {
        RgbImage::from_raw(self.width, self.height, self.rgb.clone())
            .expect("three bytes for each pixel")
    }
}

#[cfg(test)]
mod tests {
    use image::{ImageEncoder, codecs::png::PngEncoder};

    use super::*;

    #[test]
    fn a_picture_comes_upright_and_on_white() {
        // EXIF data whose one entry says to turn the image a quarter clockwise.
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

    #[test]
    fn a_thin_picture_is_padded_and_keeps_its_pixels() {
        let black = |w, h| Picture::from_pixels(w, h, &vec![0; (w * h) as usize]).unwrap();
        assert_eq!(black(32, 2).padded_to(16), black(32, 2));
        let padded = black(1, 64).padded_to(16);
        assert_eq!((padded.width, padded.height), (4, 64));
        assert_eq!([0, 1, 252, 253].map(|at| padded.grey(at)), [0, 255, 0, 255]);
        assert!(Picture::from_pixels(70_000, 1, &[0; 70_000]).is_err());
    }
}
