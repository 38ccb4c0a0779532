//! Opens a picture's file: whole, upright, and within the limits.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};
use inferna_core::{Error, Result};

use crate::picture::area;

const FORMATS: &str = "PNG, JPEG, WebP, GIF, BMP or TIFF";
/// What people bring that cannot be read, by the bytes at an offset.
const REFUSED: [(usize, &[u8], &str); 12] = [
    (4, b"ftypavi", "AVIF"),
    (4, b"ftyphei", "HEIC"),
    (4, b"ftypmif1", "HEIF or AVIF"),
    (0, b"\xFF\x0A", "JPEG XL"),
    (4, b"JXL ", "JPEG XL"),
    (4, b"jP  ", "JPEG 2000"),
    (0, b"8BPS", "Photoshop"),
    (0, b"\x76\x2F\x31\x01", "OpenEXR"),
    (0, b"\0\0\x01\0", "ICO"),
    (0, b"<svg", "SVG"),
    (0, b"<?xml", "SVG or other XML"),
    (0, b"%PDF-", "PDF"),
];

/// Whether a JPEG file reaches the marker that ends it. Its decoder paints a missing part grey.
fn is_whole_jpeg(mut rest: &[u8]) -> bool {
    loop {
        rest = match rest {
            [0xFF, 0xD9, ..] => return true,
            // A segment has a length, and may hold a thumbnail with an end of its own.
            [0xFF, 0xC0..=0xCF | 0xDA..=0xFE, high, low, ..] => rest
                .get(2 + usize::from(u16::from_be_bytes([*high, *low]))..)
                .unwrap_or_default(),
            [_, after @ ..] => after,
            [] => return false,
        };
    }
}

fn has_more_pages(tiff: &[u8]) -> bool {
    tiff::decoder::Decoder::new(Cursor::new(tiff)).is_ok_and(|decoder| decoder.more_images())
}

pub(crate) fn upright(file: &[u8]) -> Result<DynamicImage> {
    let refuse = |reason: String| Error::argument("image", reason);
    let unreadable = |error: ImageError| refuse(format!("cannot be read: {error}"));
    let Some(format) = image::guess_format(file)
        .ok()
        .filter(ImageFormat::reading_enabled)
    else {
        let known = REFUSED
            .iter()
            .find(|(at, mark, _)| file.get(*at..).is_some_and(|rest| rest.starts_with(mark)));
        let but = known.map_or_else(String::new, |(.., name)| {
            format!(", but {name}; convert it to one")
        });
        return Err(refuse(format!("is not a {FORMATS} file{but}")));
    };
    if format == ImageFormat::Jpeg && !is_whole_jpeg(file) {
        return Err(refuse("cannot be read: the JPEG file is cut off".into()));
    }
    let mut decoder = ImageReader::with_format(Cursor::new(file), format)
        .into_decoder()
        .map_err(unreadable)?;
    area(decoder.dimensions().0, decoder.dimensions().1)?;
    let orientation = decoder.orientation().map_err(unreadable)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(unreadable)?;
    image.apply_orientation(orientation);
    if format == ImageFormat::Tiff && has_more_pages(file) {
        tracing::warn!("a TIFF file has several pages, and only its first is read");
    }
    Ok(image)
}

#[cfg(test)]
mod tests {
    use image::RgbImage;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn a_jpeg_file_is_read_only_if_it_is_whole(
            pixels in prop::collection::vec(any::<u8>(), 3 * 256),
            trailer in prop::collection::vec(any::<u8>(), 0..20),
            cut: prop::sample::Index,
        ) {
            let mut file = Cursor::new(Vec::new());
            RgbImage::from_raw(16, 16, pixels).unwrap().write_to(&mut file, ImageFormat::Jpeg).unwrap();
            let mut file = file.into_inner();
            file.splice(2..2, *b"\xFF\xE5\0\x06\xFF\xD8\xFF\xD9");
            prop_assert!(upright(&[&file[..], &trailer].concat()).is_ok());
            prop_assert!(upright(&file[..cut.index(file.len())]).is_err());
        }
    }
}
