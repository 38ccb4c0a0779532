//! Says how to link the shared library, which is named for the version of its ABI.

/// Raise it when a function is removed, or changes its signature or its meaning.
const ABI_VERSION: u32 = 1;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=INFERNA_ABI_VERSION={ABI_VERSION}");
    let flags = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        // PHP unloads a library whether or not its threads have ended. src/exit.rs has the wrapper.
        Ok("linux") => {
            format!("-soname,libinferna.so.{ABI_VERSION},-z,nodelete,--wrap=__cxa_atexit")
        }
        Ok("macos") => format!("-install_name,@rpath/libinferna.{ABI_VERSION}.dylib"),
        _ => return,
    };
    // `rustc-link-arg-examples` passes over an example that is a library.
    println!("cargo::rustc-link-arg=-Wl,{flags}");
}
