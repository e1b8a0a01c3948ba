//! `cargo test --features disable --test disabled`: no setting can switch dumping on.

#![cfg(feature = "disable")]

use llmdump::settings::Key;
use llmdump::{Dumper, Kind};

#[test]
fn nothing_is_evaluated_or_written() {
    let (folder, dumper) = (tempfile::tempdir().unwrap(), Dumper::new());
    dumper.pin(Key::Level, "2").unwrap();
    dumper.pin(Key::Dir, folder.path().to_str().unwrap()).unwrap();
    dumper.set_step(1);
    let value = || -> i32 { panic!("evaluated") };
    for &kind in Kind::ALL {
        llmdump::dump!(dumper: dumper, kind, "x", value());
        dumper.dump(kind, "x", 1).unwrap();
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
