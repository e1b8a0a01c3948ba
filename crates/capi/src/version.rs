//! Which release this is.

use core::ffi::c_char;

/// The header's version, as `major * 1000000 + minor * 1000 + patch`.
pub const LLMDUMP_VERSION_NUMBER: u32 = 2000;

const _: () = {
    const fn part(digits: &str) -> u32 {
        if let Ok(number) = u32::from_str_radix(digits, 10) { number } else { u32::MAX }
    }
    let package = part(env!("CARGO_PKG_VERSION_MAJOR")) * 1_000_000
        + part(env!("CARGO_PKG_VERSION_MINOR")) * 1000
        + part(env!("CARGO_PKG_VERSION_PATCH"));
    assert!(LLMDUMP_VERSION_NUMBER == package, "change LLMDUMP_VERSION_NUMBER, here and in llmdump.h");
};

/// The library's version, such as "0.1.0".
/// cbindgen:postfix=LLMDUMP_STUB("")
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The library's `LLMDUMP_VERSION_NUMBER`, which may differ from that of the header that the program was built with.
/// cbindgen:postfix=LLMDUMP_STUB(LLMDUMP_VERSION_NUMBER)
#[unsafe(no_mangle)]
pub extern "C" fn llmdump_version_number() -> u32 {
    LLMDUMP_VERSION_NUMBER
}
