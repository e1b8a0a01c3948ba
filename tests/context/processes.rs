//! The process's own streamer through exits, deaths and forks. Each scene runs in a process of its own.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use llmdump::context;
use llmdump::context::{Format, Info, streamer};

use crate::{decode, names, resolve};

/// Runs this test again in a new process, where it opens the streamer, plays `scene` and exits. Returns the file.
fn in_new_process(format: Format, scene: fn(&str)) -> Vec<u8> {
    if let Ok(path) = std::env::var("CONTEXT_TEST_FILE") {
        assert_eq!(streamer().open_file(&path, format), Ok(true));
        scene(&path);
        std::process::exit(0);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("contexts");
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .env("CONTEXT_TEST_FILE", &path)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(path).unwrap()
}

fn die() -> ! {
    // SAFETY: `_exit` has no preconditions. It runs no exit handler, as a kill does not.
    unsafe { libc::_exit(0) }
}

#[test]
fn an_exit_closes_it_and_opening_again_does_not_empty_the_file() {
    let bytes = in_new_process(Format::Cbor, |path| {
        drop(Info::new(context!("first"), "test"));
        assert_eq!(streamer().open_file(path, Format::Json), Ok(false));
    });
    let found = resolve(Format::Cbor, &bytes);
    assert_eq!((names(&found), found[0]["id"].as_u64()), (vec!["first"], Some(1)));
}

fn check_never_closed(format: Format, ending: &[u8]) {
    let bytes = in_new_process(format, |_| {
        let root = Info::new(context!("root"), "test");
        Info::new(context!(root, "ended"), "test").set("step", 7).unwrap();
        die();
    });
    assert_eq!(decode(format, &bytes), None);
    let mended = decode(format, &[&bytes, ending].concat()).unwrap();
    assert_eq!((mended["contexts"].as_array().unwrap().len(), mended["contexts"][0]["step"].as_u64()), (1, Some(7)));
}

#[test]
fn json_that_was_never_closed_has_the_records_that_ended() {
    check_never_closed(Format::Json, b"]}");
}

#[test]
fn cbor_that_was_never_closed_has_the_records_that_ended() {
    check_never_closed(Format::Cbor, b"\xff\x60\x80");
}

#[test]
fn forked_children_leave_the_parents_stream_alone_and_can_open_their_own() {
    static DONE: AtomicBool = AtomicBool::new(false);
    let bytes = in_new_process(Format::Json, |path| {
        // So that some forks happen while the lock is held.
        let busy =
            std::thread::spawn(
                || while Info::new(context!("parent"), "test").finish().is_ok() && !DONE.load(Relaxed) {},
            );
        let own = format!("{path}.child");
        for round in 0..20 {
            // SAFETY: the child calls only the streamer, which does not use the heap, and `_exit`.
            let child = unsafe { libc::fork() };
            if child == 0 {
                drop(Info::new(context!("lost"), "test"));
                let _ = (round % 2 == 0).then(|| streamer().close());
                let _ = streamer().open_file(&own, Format::Cbor);
                drop(Info::new(context!("child"), "test"));
                let _ = streamer().close();
                die();
            }
            // SAFETY: a null status is allowed.
            assert_eq!(unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) }, child);
            assert_eq!(names(&resolve(Format::Cbor, &std::fs::read(&own).unwrap())), ["child"]);
            std::fs::remove_file(&own).unwrap();
        }
        DONE.store(true, Relaxed);
        busy.join().unwrap();
    });
    let found = resolve(Format::Json, &bytes);
    assert!(!found.is_empty() && names(&found).iter().all(|name| *name == "parent"));
}

#[test]
fn the_file_size_limit_is_an_error_and_not_a_signal() {
    let bytes = in_new_process(Format::Json, |path| {
        streamer().close().unwrap();
        // SAFETY: the pointer is to a whole `rlimit`.
        unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 1000, rlim_max: 1000 }) };
        streamer().open_file(path, Format::Json).unwrap();
        (0..100).for_each(|_| drop(Info::new(context!(), "test")));
        assert!(streamer().close().is_err());
    });
    assert!((800..=1000).contains(&bytes.len()));
}
