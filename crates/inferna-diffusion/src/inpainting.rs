//! Which part of a picture the model is shown, and how its drawing goes back in.

use inferna_media::Picture;

/// A mask marks a pixel above this level. JPEG leaves a little noise in black.
pub const MARKED: u8 = 8;

/// The source and its mask at the result's size.
#[derive(Debug, Clone)]
pub(crate) struct Inpainting {
    source: Picture,
    mask: Picture,
    /// The left, top, width and height of what the model sees.
    region: [u32; 4],
}

/// The left, top, right and bottom of what is marked, inclusive.
fn bounds(mask: &Picture) -> Option<[u32; 4]> {
    let marked = (0..mask.width * mask.height).filter(|&index| mask.grey(index as usize) > MARKED);
    let points = marked.map(|index| [index % mask.width, index / mask.width]);
    points.map(|[x, y]| [x, y, x, y]).reduce(|a, b| {
        [
            a[0].min(b[0]),
            a[1].min(b[1]),
            a[2].max(b[2]),
            a[3].max(b[3]),
        ]
    })
}

/// The start and length of a stretch of `wanted` around `low..=high`, moved or cut to lie in `0..limit`.
fn around(low: u32, high: u32, wanted: f64, limit: u32) -> (u32, u32) {
    let length = (wanted.round() as u32).clamp(high - low + 1, limit);
    (
        low.saturating_sub((length - (high - low + 1)) / 2)
            .min(limit - length),
        length,
    )
}

/// The source, with each marked pixel taken from the smallest square around it that has others.
pub(crate) fn filled(source: &Picture, mask: &Picture) -> Picture {
    let (width, height) = (source.width as usize, source.height as usize);
    let mut holes = Vec::from_iter((0..width * height).filter(|&at| mask.grey(at) > MARKED));
    let mut result = source.clone();
    let mut side = 2;
    while !holes.is_empty() && side < 2 * width.max(height) {
        let square = |at: usize| at / width / side * width.div_ceil(side) + at % width / side;
        // The sums of red, green and blue in each square, and the count.
        let mut sums = vec![[0u64; 4]; width.div_ceil(side) * height.div_ceil(side)];
        for (at, &[r, g, b]) in source
            .rgb
            .as_chunks()
            .0
            .iter()
            .enumerate()
            .filter(|(at, _)| mask.grey(*at) <= MARKED)
        {
            for (sum, level) in sums[square(at)].iter_mut().zip([r, g, b, 1]) {
                *sum += u64::from(level);
            }
        }
        holes.retain(|&at| {
            let [r, g, b, count] = sums[square(at)];
            if count > 0 {
                result.rgb[3 * at..][..3]
                    .copy_from_slice(&[r, g, b].map(|sum| (sum / count) as u8));
            }
            count == 0
        });
        side *= 2;
    }
    // The model would draw the squares' edges.
    let smooth = result.clone().blurred(width.max(height) as f32 / 32.0);
    for at in (0..width * height).filter(|&at| mask.grey(at) > MARKED) {
        result.rgb[3 * at..][..3].copy_from_slice(&smooth.rgb[3 * at..][..3]);
    }
    result
}

impl Inpainting {
    /// With `crop`, the model sees only what is marked, so many pixels more on each side, and as much
    /// as it takes to have that ratio of width to height.
    pub fn new(
        source: &Picture,
        mask: &Picture,
        (width, height): (u32, u32),
        blur: u32,
        crop: Option<(u32, f64)>,
    ) -> Self {
        let mut mask = mask.clone();
        // A mask of 0 and 1 is not a black one.
        if mask.rgb.iter().all(|&level| level <= 1) {
            mask.rgb.iter_mut().for_each(|level| *level *= 255);
        }
        let mask = mask.resized(width, height).blurred(blur as f32);
        let marked = bounds(&mask);
        if marked.is_none() && mask.rgb.iter().any(|&level| level > 0) {
            tracing::warn!("mask_image is so dark that nothing is redrawn");
        }
        let region = marked
            .zip(crop)
            .map(|([left, top, right, bottom], (padding, aspect))| {
                let [across, down] =
                    [right - left, bottom - top].map(|span| f64::from(span + 1 + 2 * padding));
                let (x, across_fitted) = around(left, right, across.max(down * aspect), width);
                let (y, down_fitted) = around(top, bottom, down.max(across / aspect), height);
                [x, y, across_fitted, down_fitted]
            });
        Self {
            source: source.resized(width, height),
            mask,
            region: region.unwrap_or([0, 0, width, height]),
        }
    }

    /// The source, the mask and any hint, as the model sees them.
    pub fn shown(&self, hint: Option<&Picture>) -> (Picture, Picture, Option<Picture>) {
        let hint = hint.map(|hint| {
            hint.resized(self.source.width, self.source.height)
                .cropped(self.region)
        });
        (
            self.source.cropped(self.region),
            self.mask.cropped(self.region),
            hint,
        )
    }

    /// The source, with the drawing where the mask says. The autoencoder has blurred the rest of it.
    pub fn blend(&self, drawn: &Picture) -> Picture {
        let [left, top, width, height] = self.region;
        let mut result = self.source.clone();
        for (index, new) in (0..).zip(drawn.resized(width, height).rgb.chunks(3)) {
            let at = ((top + index / width) * result.width + left + index % width) as usize;
            let share = Some(self.mask.grey(at))
                .filter(|&level| level > MARKED)
                .map_or(0, u32::from);
            for (old, &new) in result.rgb[3 * at..].iter_mut().zip(new) {
                *old =
                    ((u32::from(new) * share + u32::from(*old) * (255 - share) + 127) / 255) as u8;
            }
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filled_hole_keeps_nothing_of_what_was_there() {
        let hole = |inside, outside| {
            let level = |at: u32| {
                if (20..50).contains(&(at % 64)) && (10..40).contains(&(at / 64)) {
                    inside
                } else {
                    outside
                }
            };
            Picture::from_pixels(64, 48, &Vec::from_iter((0..64 * 48).map(level))).unwrap()
        };
        assert_eq!(filled(&hole(0, 200), &hole(255, 0)), hole(200, 200));
    }

    #[test]
    fn the_model_sees_the_masks_surroundings_in_its_own_shape() {
        let grey = |level: &dyn Fn(u32, u32) -> u8| {
            Picture::from_pixels(
                200,
                100,
                &Vec::from_iter((0..20_000).map(|at| level(at % 200, at / 200))),
            )
            .unwrap()
        };
        let (source, mask) = (
            grey(&|x, _| x as u8),
            grey(&|x, y| u8::from(x >= 190 && (40..60).contains(&y))),
        );
        let region = |crop| Inpainting::new(&source, &mask, (200, 100), 0, crop).region;
        assert_eq!(region(None), [0, 0, 200, 100]);
        assert_eq!(region(Some((5, 1.0))), [170, 35, 30, 30]);
        assert_eq!(region(Some((500, 1.0))), [0, 0, 200, 100]);
        let black = Picture::from_pixels(64, 64, &[0; 4096]).unwrap();
        let result = Inpainting::new(&source, &mask, (200, 100), 0, Some((5, 1.0))).blend(&black);
        assert_eq!(
            result,
            grey(&|x, y| if x >= 190 && (40..60).contains(&y) {
                0
            } else {
                x as u8
            })
        );
    }
}
