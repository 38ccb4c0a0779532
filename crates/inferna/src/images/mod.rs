//! Pictures and video, from diffusion models.
//!
//! The engine runs in the program `inferna-sd-worker`. Cargo does not build a dependency's
//! programs, so install it from a clone: `cargo install --locked --path crates/inferna-sd-worker`.
//! It is looked for in `INFERNA_SD_WORKER`, then beside your program, then on the path.
//!
//! ```no_run
//! use inferna::images::{DrawOptions, Image, ImageModel, Sources};
//!
//! let model = ImageModel::load("sd-turbo")?;
//! let pictures = model.generate("a lighthouse at dusk", &DrawOptions::new().seed(42))?;
//! pictures[0].save("lighthouse.png")?;
//!
//! let mut sources = Sources::default();
//! sources.init_image = Some(Image::open("lighthouse.png")?);
//! let painted = model.submit("an oil painting", sources, &DrawOptions::new().strength(0.5))?.wait()?;
//!
//! let settings = Image::open("lighthouse.png")?.settings()?;
//! let larger = model.submit_like(&settings, Sources::default(), &DrawOptions::new().hires_scale(2.0))?.wait()?;
//! # Ok::<(), inferna::Error>(())
//! ```

mod control;
mod drawing;
mod files;
mod found;
mod image;
mod inversions;
mod layout;
mod loras;
mod model;
mod pipeline;
mod settings;
mod setup;
mod tools;

pub use drawing::{Drawing, Update};
#[doc(hidden)]
pub use files::resolve_file;
pub(crate) use files::{fetch, is_diffusion};
pub use image::{Image, Video};
pub use inferna_core::{DrawOptions, ImageLoadOptions};
#[doc(hidden)]
pub use inferna_diffusion::set_bundled_worker;
pub use inferna_diffusion::wire::Phase;
pub use model::{ImageModel, ImageModelInfo};
pub use settings::Settings;
pub use tools::{EngineInfo, Upscaler, convert, engine_info};

/// The images that a drawing starts from.
pub type Sources = inferna_diffusion::Sources<Image>;
