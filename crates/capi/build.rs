//! Names the shared library. Without a SONAME, a program that links it by its path would load it from that very path,
//! and a process could end up with two copies, each with a run of its own.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if matches!(std::env::var("CARGO_CFG_TARGET_OS").as_deref(), Ok("linux" | "android")) {
        // With no version: no release breaks the ABI, and Android installs only files called lib*.so.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libllmdump.so");
    }
}
