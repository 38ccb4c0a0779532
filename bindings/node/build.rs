//! Says how to link the module.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux") {
        // Node.js unloads a module when the worker that loaded it ends, while our threads go on.
        println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
        // See inferna-c's src/exit.rs.
        println!("cargo::rustc-link-arg=-Wl,--wrap=__cxa_atexit");
    }
}
