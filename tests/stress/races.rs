//! Threads in every part of the library that they share, for ThreadSanitizer to watch. `.ci/steps/25-races.sh` builds
//! this file as a program. The sanitizer cannot see into a prebuilt `std`, so the threads come straight from libc.

use std::ffi::{c_int, c_void};
use std::{env, fs, process, ptr};

use llmdump::settings::Key;
use llmdump::{Cause, Dumper, Kind, Site, Value};

const THREADS: usize = 4;
const STEPS: u64 = 60;

static DUMPER: Dumper = Dumper::new();

type Start = extern "C" fn(*mut c_void) -> *mut c_void;

unsafe extern "C" {
    fn pthread_create(thread: *mut usize, attributes: *const c_void, start: Start, argument: *mut c_void) -> c_int;
    fn pthread_join(thread: usize, result: *mut *mut c_void) -> c_int;
}

extern "C" fn call_every_method(number: *mut c_void) -> *mut c_void {
    let (dumper, thread) = (&DUMPER, number.addr() as u64);
    for step in 0..STEPS {
        dumper.set_position(step, thread);
        let site = Site::from(Kind::Cache).at(dumper.position()).chunk(thread);
        assert!(dumper.wants(site, "k"));
        dumper.dump(site, "k", Value::bytes(&[step as u8; 64])).unwrap();
        dumper.dump(Kind::Inputs, "../bad", 1).unwrap_err();
        match (step + thread) % 20 {
            0 => dumper.pin(Key::Format, "recording").unwrap(),
            10 => dumper.unpin(Key::Format),
            3 => dumper.set_fact("thread", &thread.to_string()).unwrap(),
            5 => dumper.close().unwrap(),
            7 => dumper.next_sequence(),
            9 => _ = dumper.folder(&mut [0; 1024]),
            _ => dumper.set_chunk(u64::MAX - step % 2),
        }
    }
    ptr::null_mut()
}

#[cfg_attr(test, test)]
fn main() {
    let folder = env::temp_dir().join(format!("llmdump-races-{}", process::id()));
    let template = format!("{}/%pid%-%tag%", folder.display());
    for (key, value) in [(Key::Level, "2"), (Key::Dir, &template), (Key::Kv, "1x8"), (Key::Echo, "1")] {
        DUMPER.pin(key, value).unwrap();
    }
    let mut threads = [0; THREADS];
    for (number, thread) in threads.iter_mut().enumerate() {
        // SAFETY: a `pthread_t` is as wide as a `usize`, and the argument is only a number.
        let result =
            unsafe { pthread_create(thread, ptr::null(), call_every_method, ptr::without_provenance_mut(number)) };
        assert_eq!(result, 0);
    }
    // SAFETY: each was started above, and is joined once.
    threads.into_iter().for_each(|thread| assert_eq!(unsafe { pthread_join(thread, ptr::null_mut()) }, 0));
    let (status, calls) = (DUMPER.status(), THREADS as u64 * STEPS);
    assert_eq!((status.dumps, status.drops.get(Cause::BadName)), (calls, calls));
    DUMPER.close().unwrap();
    fs::remove_dir_all(folder).unwrap();
}
