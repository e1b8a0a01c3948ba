//! The deepest calls, on a thread with 64 KiB of stack.

use std::ffi::c_void;
use std::{fs, ptr, thread};

use llmdump::Kind;
use llmdump::settings::Key;

use crate::harness::isolated;
use crate::logger::Player;
use crate::script::{PER_STEP, dumper_in};
use crate::support::{FORMATS, set_env};

const STACK_BYTES: usize = 64 << 10;
const PAINT: u8 = 0xa5;

/// How much stack a thread needs for `work`, libc's share included. It is measured because glibc on aarch64 makes no
/// stack smaller than 128 KiB.
fn stack_used_by(mut work: &mut dyn FnMut()) -> usize {
    extern "C" fn start(work: *mut c_void) -> *mut c_void {
        // SAFETY: it is the argument below, whose owner waits for this thread.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        ptr::null_mut()
    }
    let mut stack = vec![PAINT; 1 << 20];
    // SAFETY: each pointer is to a whole value, and the stack outlives the thread.
    unsafe {
        let (mut attributes, mut thread) = std::mem::zeroed();
        assert_eq!(libc::pthread_attr_init(&mut attributes), 0);
        assert_eq!(libc::pthread_attr_setstack(&mut attributes, stack.as_mut_ptr().cast(), stack.len()), 0);
        assert_eq!(libc::pthread_create(&mut thread, &attributes, start, (&raw mut work).cast()), 0);
        assert_eq!(libc::pthread_join(thread, ptr::null_mut()), 0);
    }
    stack.len() - stack.iter().position(|&byte| byte != PAINT).unwrap()
}

/// Has `run` make the deepest calls: a run opens from inside the logger, with a template, a model, a properties file,
/// and an earlier tree to look through that is as deep as any that is moved.
fn with_deepest_calls<T>(folder: &str, format: &str, run: impl FnOnce(&mut (dyn FnMut() + Send)) -> T) -> T {
    dumper_in(folder, "tree").dump(Kind::Prompt, &format!("{}x", "in/".repeat(15)), 1).unwrap();
    let player = Player::new(&format!("{folder}%env{{LLMDUMP_NOT_SET}}%"), format, 4 * PER_STEP);
    player.dumper.set_model("model").unwrap();
    let result = run(&mut || {
        player.play(|_| {});
        player.dumper.close().unwrap();
    });
    fs::remove_dir_all(format!("{folder}/runs")).unwrap();
    player.audit(folder);
    result
}

#[test]
fn giving_up_the_deepest_folders_fits_64_kib() {
    isolated(|| {
        for format in FORMATS {
            let dumper = dumper_in(format, format);
            for (key, value) in [(Key::Keep, "last"), (Key::Budget, "256K"), (Key::Until, "nan,loop")] {
                dumper.pin(key, value).unwrap();
            }
            let used = stack_used_by(&mut || {
                for step in 0..20 {
                    dumper.set_step(step);
                    dumper.dump(Kind::Inputs, "input_tokens", &[step; 2]).unwrap();
                    dumper.dump(Kind::Cache, &format!("{}k", "in/".repeat(8)), &[0.5f32; 5000]).unwrap();
                }
                dumper.close().unwrap();
            });
            eprintln!("stack: {} KiB for the last steps of a {format}", used.div_ceil(1024));
            assert!(used < STACK_BYTES && !fs::exists(format!("{format}/kept.llmdump/steps-0")).unwrap());
        }
    });
}

#[test]
fn the_deepest_calls_fit_64_kib() {
    isolated(|| {
        fs::create_dir("model").unwrap();
        fs::write("model/tiny.gguf", "GGUF1234").unwrap();
        fs::write("properties", "debug.llm.dumpsteps=0-\n").unwrap();
        set_env("LLMDUMP_PROPS", "properties");
        for format in FORMATS {
            let used = with_deepest_calls(&format!("measured-{format}"), format, |work| stack_used_by(work));
            eprintln!("stack: {} KiB for a {format}", used.div_ceil(1024));
            assert!(used < STACK_BYTES);
            with_deepest_calls(format, format, |work| {
                thread::scope(|scope| {
                    _ = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).unwrap()
                });
            });
        }
    });
}
