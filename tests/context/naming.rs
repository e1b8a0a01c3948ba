//! Ids, parents, path names and locations.

use llmdump::context::{Context, Format, Info, Location, MAX_PATH, NameAndId, Streamer};
use llmdump::{Cause, Origin, context};

use crate::{names, records};

#[test]
fn locations_come_from_the_call_site() {
    let (info, handle) = (Info::new(context!(), "test"), NameAndId::default());
    let line = line!() + 1;
    let plain = [Context::new("a"), Context::default(), "a".into(), info.context("a"), handle.context("a")];
    assert_eq!(plain.map(|context| context.location()), [Location::new("", file!(), line); 5]);

    let in_closure = std::iter::once_with(|| context!("a")).next().unwrap();
    let function = concat!(module_path!(), "::locations_come_from_the_call_site");
    assert_eq!(in_closure.location(), Location::new(function, file!(), line + 3));
    assert_eq!(context!(info, "a").location(), Location::new(function, file!(), line!()));
}

#[test]
fn a_copy_keeps_its_parent_and_paths_skip_empty_names() {
    let root = Info::new(context!("model"), "test");
    let unnamed = Info::new(context!(root, ""), "test");
    let [copy, _] = [context!(unnamed, "attention"); 2];
    assert_eq!((copy.parent_id(), copy.path().unwrap().to_string().as_str()), (unnamed.id(), "model/attention"));
    assert_eq!(unnamed.path(), Ok("model"));
    assert_eq!(Info::new(context!(Info::new(context!(), "test"), "leaf"), "test").path(), Ok("leaf"));
    assert!(root.parent_id() == 0 && 0 < root.id() && root.id() < unnamed.id());
}

#[test]
fn a_name_and_id_is_made_in_five_ways() {
    fn parts(handle: &NameAndId) -> (&str, u64, &str, &str) {
        (handle.name(), handle.id(), handle.parent_path(), handle.path())
    }
    assert_eq!(parts(&NameAndId::from_name("q").unwrap()), ("q", 0, "", "q"));
    assert_eq!(parts(&NameAndId::from_id(9)), ("", 9, "", ""));
    let whole = NameAndId::new("层", 9, "a/b").unwrap();
    assert_eq!(parts(&whole), ("层", 9, "a/b", "a/b/层"));
    assert_eq!(parts(&whole.name_and_id("d").unwrap()), ("d", 9, "a/b/层", "a/b/层/d"));
    let info = Info::new(context!("model"), "test");
    assert_eq!(parts(&info.name_and_id("").unwrap()), ("", info.id(), "model", "model"));
    assert_eq!((size_of::<NameAndId>(), align_of::<NameAndId>()), (512, align_of::<u64>()));
}

#[test]
fn a_name_and_id_outlives_its_info_on_another_thread() {
    let handle = Info::new(context!("model"), "test").name_and_id("queue").unwrap();
    let worker = std::thread::spawn(move || {
        let job = Info::new(context!(handle, "job"), "test");
        (job.parent_id(), job.path().unwrap().to_owned())
    });
    assert_eq!(worker.join().unwrap(), (handle.id(), "model/queue/job".into()));
}

#[test]
fn an_origin_is_whole_while_nothing_records() {
    let closed = Streamer::new();
    let root = closed.info(context!("model"), "test");
    let info = closed.info(root.context("mlp").at(Location::new("forward", "model.py", 12)), "test");
    let (id, path) = (info.id(), "model/mlp");
    assert_eq!(Origin::from(&info), Origin::new(id, path).at("forward", "model.py", 12));
    assert_eq!(Origin::from(&info.name_and_id("").unwrap()), Origin::new(id, path));
}

#[test]
fn a_path_over_the_limit_is_an_error_and_never_cut() {
    let long = "n".repeat(MAX_PATH - 2);
    let found = records(Format::Cbor, |streamer| {
        let root = streamer.info(context!(&long), "test");
        assert_eq!(streamer.info(context!(root, "a"), "test").path().unwrap().len(), MAX_PATH);
        assert_eq!(root.name_and_id("a").unwrap().path().len(), MAX_PATH);
        assert_eq!(root.name_and_id("ab").unwrap_err().cause(), Cause::TooLong);
        let over = streamer.info(context!(root, "ab"), "test");
        let below = streamer.info(context!(over, "c"), "test");
        assert!(over.path().is_err() && over.context("").path().is_err() && below.path().is_err());
        let origin = Origin::from(&below);
        assert_eq!((origin.id, origin.path, origin.file), (below.id(), "<path too long>", file!()));
    });
    assert_eq!(names(&found), ["a", "c", "ab", &long]);
}
