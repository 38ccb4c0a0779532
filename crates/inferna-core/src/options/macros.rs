//! The macros that declare options.

/// Declares a set of options in which every field may be left unset.
///
/// The keys in `#[option(...)]` are the builder methods of [`OptionSpec`](crate::OptionSpec). After
/// `where` comes a method that checks the rules which a range cannot state.
macro_rules! options {
    (
        $(#[$meta:meta])*
        $name:ident $(where $check:ident)? {
            $(
                $(#[doc = $doc:literal])*
                $(#[option($($key:ident $(($($argument:expr),*))?),*)])?
                $field:ident: $type:ty $(= $default:expr)?,
            )*
        }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {
            $(
                $(#[doc = $doc])*
                $(#[doc = concat!("Default: `", stringify!($default), "`.")])?
                pub $field: Option<$type>,
            )*
        }

        impl $name {
            /// Leaves every option at its default.
            pub fn new() -> Self {
                Self::default()
            }

            $(
                $(#[doc = $doc])*
                #[must_use]
                pub fn $field(mut self, value: $type) -> Self {
                    self.$field = Some(value);
                    self
                }
            )*

            /// Fills the options that are unset from `defaults`.
            #[must_use]
            pub fn or(&self, defaults: &Self) -> Self {
                Self { $($field: self.$field.as_ref().or(defaults.$field.as_ref()).cloned(),)* }
            }
        }

        const _: () = {
            #[doc(hidden)]
            pub struct Effective {
                $($(#[doc = stringify!($default)] pub $field: $type,)?)*
            }

            impl $name {
                /// The options that have a declared default, each as it is set or else as that.
                #[doc(hidden)]
                pub fn effective(&self) -> Effective {
                    Effective { $($($field: self.$field.clone().unwrap_or_else(|| $default),)?)* }
                }
            }
        };

        impl $crate::Options for $name {
            fn specs() -> &'static [$crate::OptionSpec] {
                static SPECS: std::sync::LazyLock<Vec<$crate::OptionSpec>> =
                    std::sync::LazyLock::new(|| vec![$(
                        $crate::OptionSpec::new::<$type>(stringify!($field), concat!($($doc),*))
                            $($(.$key($($($argument),*)?))*)?
                            $(.default::<$type>($default))?
                    ),*]);
                &SPECS
            }

            fn set(&mut self, spec: &$crate::OptionSpec, value: serde_json::Value) -> $crate::Result<()> {
                match spec.name {
                    $(stringify!($field) => self.$field = spec.read(value)?,)*
                    name => return Err($crate::unknown_option(name, [])),
                }
                Ok(())
            }

            fn validate(&self) -> $crate::Result<()> {
                let values: &[&dyn $crate::OptionValue] = &[$(&self.$field),*];
                for (spec, value) in Self::specs().iter().zip(values) {
                    spec.check(*value)?;
                }
                $(self.$check()?;)?
                Ok(())
            }
        }
    };
}

/// As `options!`, with the options of every model that runs on the shared CPU runtime.
macro_rules! load_options {
    ($(#[$meta:meta])* $name:ident $(where $check:ident)? { $($fields:tt)* }) => {
        options! {
            $(#[$meta])*
            $name $(where $check)? {
                /// The most CPU threads. The default is the least of physical cores, affinity mask
                /// and quota.
                #[option(range(1.0, 512.0), flags(&["-t", "--threads"]))]
                n_threads: usize,
                /// Whether to use fewer threads while other programs keep the CPU busy.
                adaptive_threads: bool = true,
                /// Whether to use inferna's CPU kernels in place of ggml's. By default they are
                /// used on every x86-64 CPU with AVX2.
                kernels: bool,
                /// The devices to use, named as `inferna info` lists them, such as `CUDA1` or
                /// `CPU`. By default, every GPU. A speech model takes the first.
                #[option(one_or_more, flags(&["--device"]))]
                devices: Vec<String>,
                $($fields)*
            }
        }
    };
}

/// Declares an enum that callers name by a word.
macro_rules! word_enum {
    (
        $(#[$meta:meta])*
        $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)* }
    ) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)*
        }

        impl $crate::OptionValue for $name {
            fn value_type() -> $crate::ValueType {
                $crate::ValueType::Word(&[$($word),*])
            }
        }
    };
}
