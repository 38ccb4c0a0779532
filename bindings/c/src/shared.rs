//! The shared library, which exports the crate's C functions.

use inferna_c as _;
