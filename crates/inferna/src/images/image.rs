//! Images and videos in memory.

use std::io::Read;
use std::path::Path;
use std::{fmt, fs};

use inferna_core::{Error, Result};
use inferna_hub::write_bytes;
use inferna_media::Picture;

use super::Settings;

const MAX_FILE_BYTES: u64 = 256 << 20;

/// An RGB image.
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    pub(super) picture: Picture,
    pub(super) parameters: Option<String>,
    pub(super) seed: Option<i64>,
    /// How transparent each pixel was, if any was mostly so.
    transparency: Option<Vec<u8>>,
}

impl Image {
    pub(super) fn plain(picture: Picture) -> Self {
        Self {
            picture,
            parameters: None,
            seed: None,
            transparency: None,
        }
    }

    /// Reads a PNG, JPEG, WebP, GIF, BMP or TIFF file, upright. What is transparent becomes white.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut file = Vec::new();
        fs::File::open(path)
            .and_then(|opened| opened.take(MAX_FILE_BYTES).read_to_end(&mut file))
            .map_err(Error::at(path))?;
        Self::from_bytes(&file)
    }

    /// As [`open`](Self::open), from a file's bytes.
    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        let (width, height, pixels) = Picture::decode_pixels(file)?;
        Ok(Self {
            parameters: inferna_media::parameters(file),
            ..Self::from_pixels(width, height, &pixels)?
        })
    }

    /// A mask that is white where it was transparent, if any of it was.
    #[doc(hidden)]
    pub fn transparency(&self) -> Option<Self> {
        let mask = Picture::from_pixels(self.width(), self.height(), self.transparency.as_ref()?);
        mask.ok().map(Self::plain)
    }

    /// What it marks as a mask: its transparency, or else its brightness.
    pub(super) fn into_mask(self) -> Self {
        let Some(mask) = self.transparency() else {
            return self;
        };
        // Black and white on a clear layer may be meant either way.
        let opaque = || {
            (0..mask.pixels().len() / 3)
                .filter(|&at| mask.picture.grey(at) == 0)
                .map(|at| self.picture.grey(at))
        };
        if opaque().all(|level| !(16..240).contains(&level)) && opaque().any(|level| level >= 240) {
            tracing::warn!(
                "mask_image has white on a clear layer, and only what is transparent is redrawn; to redraw the white, put it on black"
            );
        }
        mask
    }

    /// Takes rows of 8-bit pixels from the top, with 1 (grey), 3 (RGB) or 4 (RGBA) channels.
    pub fn from_pixels(width: u32, height: u32, pixels: &[u8]) -> Result<Self> {
        let picture = Picture::from_pixels(width, height, pixels)?;
        let clear = || {
            pixels
                .as_chunks::<4>()
                .0
                .iter()
                .map(|[.., alpha]| 255 - alpha)
        };
        let is_clear = pixels.len() > picture.rgb.len() && clear().any(|level| level > 127);
        Ok(Self {
            transparency: is_clear.then(|| clear().collect()),
            ..Self::plain(picture)
        })
    }

    /// Pixels across.
    pub fn width(&self) -> u32 {
        self.picture.width
    }

    /// Pixels down.
    pub fn height(&self) -> u32 {
        self.picture.height
    }

    /// Rows of RGB pixels, from the top.
    pub fn pixels(&self) -> &[u8] {
        &self.picture.rgb
    }

    /// The prompt and settings that it was drawn with, as a PNG's `parameters` chunk holds them.
    pub fn parameters(&self) -> Option<&str> {
        self.parameters.as_deref()
    }

    /// The same, as a prompt and options.
    pub fn settings(&self) -> Result<Settings> {
        let missing = || {
            Error::argument(
                "like",
                "has no settings; only a PNG from inferna, AUTOMATIC1111 or Forge keeps them",
            )
        };
        Settings::parse(self.parameters().ok_or_else(missing)?)
    }

    /// The seed, if it has just been drawn.
    pub fn seed(&self) -> Option<i64> {
        self.seed
    }

    /// A file's bytes: `png`, `jpg`, `webp`, `gif` or `bmp`. Only a PNG keeps the parameters.
    pub fn encode(&self, format: &str) -> Result<Vec<u8>> {
        self.picture.encode(format, self.parameters())
    }

    /// A JPEG file's bytes, at a quality from 1 to 100.
    #[doc(hidden)]
    pub fn to_jpeg(&self, quality: u8) -> Result<Vec<u8>> {
        self.picture.to_jpeg(quality)
    }

    /// A copy that is stretched to this size.
    #[doc(hidden)]
    pub fn resized(&self, (width, height): (u32, u32)) -> Self {
        Self::plain(self.picture.resized(width, height))
    }

    /// The largest part in its middle that has this shape.
    #[doc(hidden)]
    pub fn cropped_to(&self, (across, down): (u32, u32)) -> Self {
        let fitted = |side: u32, other: u32, over: u32, under: u32| {
            (u64::from(other) * u64::from(over) / u64::from(under.max(1))).clamp(1, side.into())
                as u32
        };
        let width = fitted(self.width(), self.height(), across, down);
        let height = fitted(self.height(), self.width(), down, across);
        let (left, top) = ((self.width() - width) / 2, (self.height() - height) / 2);
        Self::plain(self.picture.cropped([left, top, width, height]))
    }

    /// Its negative.
    #[doc(hidden)]
    pub fn inverted(mut self) -> Self {
        self.picture
            .rgb
            .iter_mut()
            .for_each(|level| *level = !*level);
        Self::plain(self.picture)
    }

    /// Writes a file in the format that its name ends in.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), |format| self.encode(format))
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({}×{})", self.width(), self.height())
    }
}

fn write(path: &Path, encode: impl FnOnce(&str) -> Result<Vec<u8>>) -> Result<()> {
    let file = encode(&path.extension().unwrap_or_default().to_string_lossy())?;
    write_bytes(path, file)
}

/// Frames of one size.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Video {
    frames: Vec<Image>,
    fps: u16,
}

impl Video {
    /// Puts frames together, to be shown at 1 to 100 a second.
    pub fn new(frames: Vec<Image>, fps: u32) -> Result<Self> {
        let size = |frame: &Image| (frame.width(), frame.height());
        if frames.is_empty() || frames.iter().any(|frame| size(frame) != size(&frames[0])) {
            return Err(Error::argument(
                "frames",
                "must be one or more pictures of one size",
            ));
        }
        let fps = (1..=100)
            .contains(&fps)
            .then_some(fps as u16)
            .ok_or_else(|| Error::argument("fps", "must be from 1 to 100"))?;
        Ok(Self { frames, fps })
    }

    /// The frames, in order.
    pub fn frames(&self) -> &[Image] {
        &self.frames
    }

    /// Frames per second.
    pub fn fps(&self) -> u32 {
        self.fps.into()
    }

    /// An animated `gif`, or a `png` or `apng`, which loses nothing.
    pub fn encode(&self, format: &str) -> Result<Vec<u8>> {
        let frames = Vec::from_iter(self.frames.iter().map(|frame| &frame.picture));
        inferna_media::animate(&frames, self.fps, format, self.frames[0].parameters())
    }

    /// Writes an animated file or, into a folder or a name with no extension, a PNG for each frame.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        match path.as_ref() {
            folder if folder.is_dir() || folder.extension().is_none() => self.save_frames(folder),
            file => write(file, |format| self.encode(format)),
        }
    }

    fn save_frames(&self, folder: &Path) -> Result<()> {
        let name = |index: usize| format!("frame-{index:04}.png");
        (0..)
            .zip(&self.frames)
            .try_for_each(|(index, frame)| frame.save(folder.join(name(index))))?;
        // The end of a longer video would pass for the end of this one.
        for entry in fs::read_dir(folder).map_err(Error::at(folder))?.flatten() {
            let own = entry.file_name().to_string_lossy().into_owned();
            let index = own.trim_matches(|c: char| !c.is_ascii_digit()).parse();
            if index.is_ok_and(|index| index >= self.frames.len() && own == name(index)) {
                fs::remove_file(entry.path()).map_err(Error::at(&entry.path()))?;
            }
        }
        Ok(())
    }
}
