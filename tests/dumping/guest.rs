//! Free when off, and never harmful when on.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread;

use llmdump::settings::Key;
use llmdump::{Cause, DType, Dumper, Kind, Site, Tensor, TokenAxis, Value};

use crate::allocations;
use crate::support::*;

/// Takes every path that a dump can: opening, each form, strides, caches, errors and closing.
fn dump_everything(dumper: &Dumper, data: &[u8]) {
    dumper.dump(Kind::Prompt, "text", "hello").unwrap();
    for step in 0..3 {
        dumper.set_position(step, 1);
        dumper.dump(Kind::Inputs, "list", &[1.5f32, 2.5]).unwrap();
        dumper.dump(Kind::ChunkOutput, "a/strided", Tensor::strided(DType::F16, data, &[64, 64], &[1, 64])).unwrap();
        let cache = Tensor::from_bytes(DType::I16, data, &[4, 256, 64])
            .and_then(|cache| cache.with_tokens(TokenAxis::new(1, 0)));
        dumper.dump(Kind::Cache, "k", cache).unwrap();
        dumper.dump(Kind::Inputs, "../bad", 1).unwrap_err();
    }
    dumper.close().unwrap();
}

#[test]
fn nothing_on_the_dump_path_uses_the_heap() {
    for (format, data) in [("tree", "full"), ("recording", "full"), ("recording", "nan")] {
        let (fixture, bytes) = (Fixture::new(format).with(Key::Data, data).with(Key::Echo, "3"), noise(1, 128 << 10));
        fixture.dumper.set_model(env!("CARGO_MANIFEST_DIR")).unwrap();
        in_child(|| {
            log::set_max_level(log::LevelFilter::Off); // The tests' logger allocates.
            let before = allocations::count();
            (0..2).for_each(|_| dump_everything(&fixture.dumper, &bytes));
            assert_eq!(allocations::count(), before);
        });
        assert_eq!(fixture.run().dumps.len(), 10);
    }
}

#[test]
fn a_dumper_with_a_trees_32_kib_buffer_fits_in_64_kib() {
    assert!(size_of::<Dumper>() <= 32 << 10, "{}", size_of::<Dumper>());
}

#[test]
fn a_worker_with_a_small_stack_can_dump_every_form() {
    for (format, data) in [("tree", "full"), ("recording", "full"), ("recording", "summary")] {
        let (fixture, bytes) = (Fixture::new(format).with(Key::Data, data).with(Key::Echo, "3"), noise(1, 128 << 10));
        thread::scope(|scope| {
            let work = || dump_everything(&fixture.dumper, &bytes);
            thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, work).unwrap();
        });
        assert_eq!(fixture.run().dumps.len(), 10);
    }
}

#[test]
fn off_evaluates_no_argument_and_makes_no_file_or_thread() {
    let outer = tempfile::tempdir().unwrap();
    in_child(|| {
        set_env("LLMDUMP_DIR", outer.path().join("dump").to_str().unwrap());
        let threads = || std::fs::read_dir("/proc/self/task").map(Iterator::count).ok();
        let (before, evaluated) = (threads(), Cell::new(0));
        let count = |text| {
            evaluated.set(evaluated.get() + 1);
            text
        };
        llmdump::global().set_model("/no/such/model").unwrap();
        llmdump::global().set_step(1);
        for &kind in Kind::ALL {
            llmdump::dump!(kind, count("name"), count("value"));
        }
        assert_eq!((evaluated.get(), threads(), take_log().len()), (0, before, 0));
        assert_eq!(outer.path().read_dir().unwrap().count(), 0);
        llmdump::global().pin(Key::Level, "1").unwrap();
        llmdump::dump!(Kind::Inputs, count("name"), count("value"));
        assert_eq!(
            (evaluated.get(), llmdump::enabled!(Kind::Inputs), llmdump::enabled!(Kind::Cache)),
            (2, true, false)
        );
    });
}

#[test]
fn a_name_is_evaluated_once_and_a_value_only_if_its_name_passes() {
    let (fixture, evaluated) = (Fixture::new("tree").with(Key::Names, "kept*"), Cell::new((0, 0)));
    let name = |text: &str| {
        evaluated.update(|(names, values)| (names + 1, values));
        text.to_owned()
    };
    let value = || {
        evaluated.update(|(names, values)| (names, values + 1));
        vec![1]
    };
    llmdump::dump!(dumper: fixture.dumper, Kind::Inputs, &name("rejected"), &value());
    assert_eq!(evaluated.get(), (1, 0));
    llmdump::dump!(dumper: fixture.dumper, Kind::Inputs, name("kept").as_ref(), &value());
    assert_eq!(evaluated.get(), (2, 1));
    let owned = name("kept_too");
    llmdump::dump!(dumper: fixture.dumper, Kind::Inputs, if owned.is_empty() { "none" } else { &owned }, 1);
    assert_eq!(fixture.run().paths(), ["inference/0/kept", "inference/0/kept_too"]);
}

#[test]
fn the_buffer_may_be_overwritten_as_soon_as_the_call_returns() {
    for format in FORMATS {
        let (fixture, mut buffer) = (Fixture::new(format), vec![1; 1000]);
        fixture.dumper.dump(Kind::Inputs, "x", Value::bytes(&buffer)).unwrap();
        buffer.fill(2);
        fixture.dumper.close().unwrap();
        assert_eq!(fixture.run().dumps[0].bytes(), [1; 1000]);
    }
}

#[test]
fn workers_keep_their_own_kind_and_see_step_and_chunk_as_one_pair() {
    let (fixture, done) = (Fixture::new("recording"), AtomicBool::new(false));
    let dumper = &fixture.dumper;
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..).take_while(|_| !done.load(Ordering::Relaxed)).for_each(|step| dumper.set_position(step, step))
        });
        let workers = [(Kind::ChunkOutput, "output"), (Kind::Cache, "k")].repeat(2).into_iter();
        let workers: Vec<_> = workers
            .map(|(kind, name)| scope.spawn(move || (0..500).all(|_| dumper.dump(kind, name, 1).is_ok())))
            .collect();
        let all_stored = workers.into_iter().all(|worker| worker.join().unwrap());
        done.store(true, Ordering::Relaxed);
        assert!(all_stored);
    });
    let run = fixture.run();
    assert_eq!(run.dumps.len(), 2000);
    for path in run.paths() {
        let step = path.split('/').nth(1).unwrap();
        assert!(
            ["output", "cache_outputs/k"]
                .map(|name| format!("inference/{step}/chunk_{step}/{name}"))
                .contains(&path.into()),
            "{path}"
        );
    }
}

#[test]
fn queued_work_dumps_where_it_was_queued() {
    let fixture = Fixture::new("tree").with(Key::Steps, "3");
    fixture.dumper.set_position(3, 7);
    let queued_at = fixture.dumper.position();
    fixture.dumper.set_position(4, 0);
    llmdump::dump!(dumper: fixture.dumper, Site::from(Kind::ChunkOutput).at(queued_at), "x", 1);
    assert_eq!(fixture.run().paths(), ["inference/3/chunk_7/x"]);
}

#[test]
fn a_logger_may_dump_even_with_echo_on() {
    let fixture: &'static Fixture = Box::leak(Box::new(Fixture::new("recording").with(Key::Echo, "3")));
    ON_LOG.set(Some(Box::new(|| fixture.dumper.dump(Kind::Inputs, "from_logger", 1).unwrap())));
    fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
    ON_LOG.set(None);
    let run = fixture.run();
    std::fs::remove_dir_all(fixture.outer.path()).unwrap();
    assert_eq!((run.dumps.len(), run.drops()), (1 + take_log().len(), vec![]));
}

#[test]
fn a_dump_from_inside_a_dump_is_refused_and_counted() {
    static DUMPER: OnceLock<Dumper> = OnceLock::new();
    static INNER: Mutex<Option<Cause>> = Mutex::new(None);
    let (dumper, bytes) = on_sink(0, |length| {
        INNER
            .lock()
            .unwrap()
            .get_or_insert_with(|| DUMPER.get().unwrap().dump(Kind::Inputs, "inner", 1).unwrap_err().cause());
        Ok(length)
    });
    DUMPER.get_or_init(|| dumper).dump(Kind::Inputs, "outer", 1).unwrap();
    let run = Run::of_recording(&bytes.lock().unwrap(), None);
    assert_eq!((run.paths(), run.drops()), (vec!["inference/0/outer"], vec![(Cause::Reentered, 1)]));
}

#[test]
fn a_position_that_is_set_during_a_dump_holds_for_the_next() {
    static DUMPER: OnceLock<Dumper> = OnceLock::new();
    // On bare metal, another task's call fares as this one does.
    let (dumper, bytes) = on_sink(0, |length| {
        DUMPER.get().unwrap().set_position(5, 2);
        Ok(length)
    });
    let dumper = DUMPER.get_or_init(|| dumper);
    (0..2).for_each(|_| dumper.dump(Kind::ChunkOutput, "x", 1).unwrap());
    dumper.set_step(6);
    dumper.dump(Kind::ChunkOutput, "x", 1).unwrap();
    let expected = ["inference/0/chunk_0/x", "inference/5/chunk_2/x", "inference/6/chunk_2/x"];
    assert_eq!(Run::of_recording(&bytes.lock().unwrap(), None).paths(), expected);
}

#[test]
fn slow_storage_makes_the_caller_wait_instead_of_queueing() {
    let (dumper, bytes) = on_sink(0, |length| Ok(length.min(7)));
    dumper.dump(Kind::Inputs, "x", Value::bytes(&noise(1, 100_000))).unwrap();
    assert_eq!(Run::of_recording(&bytes.lock().unwrap(), None).dumps[0].bytes(), noise(1, 100_000));
}

#[test]
fn a_signal_handler_may_call_in_at_any_moment() {
    static HANDLED: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    extern "C" fn handler(_: i32) {
        llmdump::dump!(Kind::Prompt, "x", 1);
        HANDLED.fetch_add(1, Ordering::Relaxed);
    }
    extern "C" fn give_up_later(_: *mut libc::c_void) -> *mut libc::c_void {
        thread::sleep(std::time::Duration::from_secs(120));
        // SAFETY: it ends this child, which has hung.
        unsafe { libc::_exit(42) }
    }
    // SAFETY: each pointer is to a whole struct, and the handler only calls the library.
    in_child(|| unsafe {
        let mut alarm = std::mem::zeroed();
        libc::sigaddset(&mut alarm, libc::SIGALRM);
        libc::pthread_sigmask(libc::SIG_BLOCK, &alarm, std::ptr::null_mut());
        // Not through `std`, whose lock another test's thread may have held at the fork.
        libc::pthread_create(&mut std::mem::zeroed(), std::ptr::null(), give_up_later, std::ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &alarm, std::ptr::null_mut());
        llmdump::global().set_step(0);
        libc::signal(libc::SIGALRM, handler as *const () as usize);
        let every = libc::timeval { tv_sec: 0, tv_usec: 1000 };
        libc::setitimer(
            libc::ITIMER_REAL,
            &libc::itimerval { it_interval: every, it_value: every },
            std::ptr::null_mut(),
        );
        while HANDLED.load(Ordering::Relaxed) < 300 {
            llmdump::global().set_step(0);
        }
    });
}

#[test]
fn a_run_never_takes_the_place_of_stdout_or_stderr() {
    let fixture = Fixture::new("recording");
    in_child(|| {
        // SAFETY: nothing in this child uses them.
        (0..3).for_each(|fd| _ = unsafe { libc::close(fd) });
        fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
        let line = b"llmdump: dumping to /somewhere\n"; // What the C library itself writes next.
        // SAFETY: the pointer and length are the line's.
        unsafe { libc::write(2, line.as_ptr().cast(), line.len()) };
        fixture.dumper.close().unwrap();
    });
    assert_eq!((fixture.run().paths(), fixture.run().damage), (vec!["inference/0/x"], vec![]));
}
