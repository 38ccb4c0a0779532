//! The input images of a request.

use serde::{Deserialize, Serialize};

/// The images that a drawing starts from. All but the references are resized to the result's size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sources<P> {
    /// The image to redraw, or a video's first frame.
    pub init_image: Option<P>,
    /// White where `init_image` is to be redrawn, and black where it is kept. Grey blends the two.
    /// If part of it is transparent, that part is redrawn.
    pub mask_image: Option<P>,
    /// The hint for a ControlNet, such as edges or depth.
    pub control_image: Option<P>,
    /// A video's last frame.
    pub end_image: Option<P>,
    /// The images that an editing model works from.
    pub ref_images: Vec<P>,
}

impl<P> Default for Sources<P> {
    fn default() -> Self {
        Self {
            init_image: None,
            mask_image: None,
            control_image: None,
            end_image: None,
            ref_images: Vec::new(),
        }
    }
}

impl<P> Sources<P> {
    /// The image whose shape the result takes.
    #[doc(hidden)]
    pub fn guide(&self) -> Option<&P> {
        self.init_image
            .as_ref()
            .or(self.control_image.as_ref())
            .or(self.ref_images.first())
    }

    /// The names of those that are there.
    #[doc(hidden)]
    pub fn names(&self) -> Vec<&'static str> {
        let all = [
            ("init_image", self.init_image.as_ref()),
            ("mask_image", self.mask_image.as_ref()),
            ("control_image", self.control_image.as_ref()),
            ("end_image", self.end_image.as_ref()),
            ("ref_images", self.ref_images.first()),
        ];
        all.into_iter()
            .filter_map(|(name, image)| image.map(|_| name))
            .collect()
    }

    #[doc(hidden)]
    pub fn map<Q>(self, mut change: impl FnMut(P) -> Q) -> Sources<Q> {
        Sources {
            init_image: self.init_image.map(&mut change),
            mask_image: self.mask_image.map(&mut change),
            control_image: self.control_image.map(&mut change),
            end_image: self.end_image.map(&mut change),
            ref_images: self.ref_images.into_iter().map(change).collect(),
        }
    }
}
