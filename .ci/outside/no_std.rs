//! A Linux program with no `std` and no allocator. It sends a recording to standard output, or with an argument
//! leaves llmdump to write files.

#![no_std]
#![no_main]

use core::ffi::c_int;
use core::ptr::NonNull;

use llmdump::settings::Key;
use llmdump::{Cause, Error, Kind, Sink, Tensor, dump, global};

#[link(name = "c")]
unsafe extern "C" {
    fn write(descriptor: c_int, bytes: *const u8, length: usize) -> isize;
    safe fn abort() -> !;
}

struct Stdout;

impl Sink for Stdout {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        // SAFETY: the pointer and the length are the slice's.
        let written = unsafe { write(1, bytes.as_ptr(), bytes.len()) };
        written.try_into().map_err(|_| Error::new(Cause::Io, "cannot write to standard output"))
    }
}

#[unsafe(no_mangle)]
extern "C" fn main(argument_count: c_int, _: *const *const u8) -> c_int {
    if argument_count == 1 {
        // SAFETY: `Stdout` has no size, so any aligned pointer that is not null is valid for it.
        global().set_sink(unsafe { NonNull::<Stdout>::dangling().as_mut() }, &mut []);
    }
    global().pin(Key::Level, "1").expect("1 is a level");
    global().set_step(0);
    dump!(Kind::Inputs, "input_tokens", &[1, 15043]);
    dump!(Kind::ChunkOutput, "output", Tensor::new(&[0.5f32, -1.0, 2.0, 4.0, 1.5, 3.0], &[2, 3]));
    global().close().is_err().into()
}

/// It would clash with that of `std`, were `std` linked.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

/// The prebuilt `core` names this, though nothing unwinds.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
