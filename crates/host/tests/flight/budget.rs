//! The budget counts blocks on disk, whichever steps are kept.

use llmdump::settings::Key;
use llmdump::{Kind, Site};

use crate::model::*;

#[test]
fn small_dumps_fill_most_of_the_budget_and_no_more() {
    for (format, keep) in [("tree", "first"), ("tree", "last"), ("recording", "first"), ("recording", "last")] {
        let model = Model::new(format, "256K").with(Key::Keep, keep);
        for step in 0..if format == "tree" { 12 } else { 400 } {
            model.dumper.set_step(step);
            for (chunk, name) in (0..).zip(["a", "b/c", &"d".repeat(200), "e/f/g/h"]) {
                _ = model.dumper.dump(Site::from(Kind::Cache).chunk(chunk), name, &[step; 16]);
            }
            assert!(on_disk(&model.folder) <= 256 << 10, "{format}, {keep}, step {step}");
        }
        // Where folders take no blocks, as on tmpfs, they are charged all the same.
        let least = if format == "tree" { 32 << 10 } else { 160 << 10 };
        assert!(on_disk(&model.folder) > least, "{format}, {keep}: {}", on_disk(&model.folder));
    }
}

#[test]
fn a_folder_of_many_long_names_is_paid_for() {
    let model = Model::new("tree", "2M").with(Key::Keep, "first");
    let stored = (0..).take_while(|number| model.dumper.dump(Kind::Inputs, &format!("{number:0240}"), 1).is_ok());
    assert!(stored.count() > 300 && on_disk(&model.folder) <= 2 << 20);
}

#[test]
fn a_file_that_was_replaced_is_no_longer_charged() {
    let model = Model::new("tree", "1M").with(Key::Keep, "first").sized(20_000, 0);
    (0..40).for_each(|sequence| model.generate(sequence, 0..2));
    let run = model.open();
    model.audit(&run, 39).assert_has(2, 2);
    assert_eq!(drops(&run), ["replaced"]);
    assert!(model.dumper.status().bytes < 600 << 10);
}
