use std::os::unix::fs::{PermissionsExt, symlink};

use llmdump::{Cause, DType, Kind, Quantization, Tensor, TokenAxis, Value};
use serde_json::json;

use crate::support::*;

#[test]
fn a_transposed_view_is_stored_in_row_major_order_as_npy() {
    let fixture = Fixture::new("tree");
    fixture.dumper.dump(Kind::Inputs, "t", Tensor::strided(DType::U8, &[0, 1, 2, 3, 4, 5], &[3, 2], &[1, 3])).unwrap();
    let header = format!("{:117}\n", "{'descr': '|u1', 'fortran_order': False, 'shape': (3, 2), }");
    assert_eq!(
        fixture.read("inference/0/t.npy"),
        [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &[0, 3, 1, 4, 2, 5]].concat()
    );
}

#[test]
fn dtypes_that_numpy_lacks_are_raw_and_the_index_describes_them() {
    let fixture = Fixture::new("tree");
    let cases = [
        (DType::BF16, 4, 2, "bf16"),
        (DType::F8E4M3, 3, 3, "f8e4m3"),
        (DType::I2, 2, 5, "i2"),
        (DType::from_ggml(2), 36, 64, "ggml_q4_0"),
        (DType::Other(77), 7, 3, "other_77"),
    ];
    for (dtype, length, elements, name) in cases {
        let bytes = noise(1, length);
        fixture.dumper.dump(Kind::Inputs, name, Tensor::from_bytes(dtype, &bytes, &[elements])).unwrap();
        assert_eq!(fixture.read(&format!("inference/0/{name}.bin")), bytes);
        let line = index(&fixture.folder).pop().unwrap();
        assert_eq!((&line["dtype"], &line["shape"]), (&json!(name), &json!([elements])));
    }
}

#[test]
fn the_index_has_the_documented_keys() {
    let fixture = Fixture::new("tree");
    let tensor = Tensor::new(&[1i16, 2, 3, 4, 5, 6], &[3, 2])
        .and_then(|tensor| tensor.with_quantization(Quantization::per_axis(1, &[0.5, 0.25], &[1, -1])))
        .and_then(|tensor| tensor.with_tokens(TokenAxis::new(0, 40).padded(1, 0)));
    fixture.dumper.set_position(3, 7);
    fixture.dumper.dump(Kind::ChunkOutput, "a\"\n", tensor).unwrap();
    fixture.dumper.close().unwrap();
    let [start, dump, end] = &index(&fixture.folder)[..] else { panic!() };
    assert_eq!(
        (&start["llmdump"], &start["version"], &start["pid"]),
        (&json!("tree"), &json!(1), &json!(std::process::id()))
    );
    let expected = json!({
        "dump": "a\"\n", "kind": "chunk_output", "sequence": 0, "step": 3, "chunk": 7, "form": "tensor", "dtype": "i16",
        "shape": [3, 2], "file": "inference/3/chunk_7/a\"\n.npy", "bytes": 140,
        "quantization": {"axis": 1, "scales": [0.5, 0.25], "zero_points": [1, -1]},
        "tokens": {"axis": 0, "first_position": 40, "padding_before": 1, "padding_after": 0},
    });
    assert_eq!((dump, end), (&expected, &json!({"end": true})));
}

#[test]
fn floats_in_text_read_back_exactly() {
    let fixture = Fixture::new("tree");
    let floats: Vec<f32> =
        noise(2, 40_000).as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).filter(|x| !x.is_nan()).collect();
    fixture.dumper.dump(Kind::Inputs, "list", &floats).unwrap();
    let text = String::from_utf8(fixture.read("inference/0/list.txt")).unwrap();
    assert_eq!(text.trim_matches(['{', '}']).split(", ").map(|x| x.parse().unwrap()).collect::<Vec<f32>>(), floats);
    fixture.dumper.dump(Kind::Inputs, "odd", &[0.1 + 0.2, 1.0, f64::NEG_INFINITY, f64::NAN]).unwrap();
    assert_eq!(fixture.read("inference/0/odd.txt"), b"{0.30000000000000004, 1.0, -inf, NaN}");
}

#[test]
fn a_fragment_of_utf8_is_stored_as_given() {
    let fixture = Fixture::new("tree");
    fixture.dumper.dump(Kind::Response, "piece", Value::text(&"é".as_bytes()[..1])).unwrap();
    assert_eq!(fixture.read("inference/0/response/piece.txt"), [0xc3]);
}

#[test]
fn a_replaced_file_is_a_drop_while_a_recording_keeps_both() {
    for (format, drops) in [("tree", &[(Cause::Replaced, 1)][..]), ("recording", &[])] {
        let fixture = Fixture::new(format);
        ["a long first value", "b"].into_iter().for_each(|text| fixture.dumper.dump(Kind::Inputs, "x", text).unwrap());
        let run = fixture.run();
        assert_eq!((run.dumps.len(), run.dumps[1].bytes(), &run.drops()[..]), (2, &b"b"[..], drops));
    }
}

#[test]
fn a_run_is_for_its_owner_only_and_folders_above_it_follow_the_umask() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        in_child(|| {
            // SAFETY: it has no preconditions.
            unsafe { libc::umask(0o002) };
            fixture.dumper.dump(Kind::Cache, "a/b", 1).unwrap();
        });
        let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode(&fixture.folder), 0o775);
        for file in files(&fixture.folder) {
            let path = fixture.folder.join(file);
            assert_eq!(mode(&path), 0o600);
            assert!(
                path.ancestors()
                    .skip(1)
                    .take_while(|folder| *folder != fixture.folder)
                    .all(|folder| mode(folder) == 0o700)
            );
        }
    }
}

#[test]
fn no_symlink_inside_a_run_is_followed() {
    let fixture = Fixture::new("tree");
    let outside = fixture.outer.path().join("outside");
    std::fs::create_dir(&outside).unwrap();
    std::fs::write(outside.join("theirs"), "theirs").unwrap();
    fixture.dumper.dump(Kind::Inputs, "first", 1).unwrap();
    symlink(&outside, fixture.folder.join("inference/0/response")).unwrap();
    symlink(outside.join("theirs"), fixture.folder.join("inference/0/x.txt")).unwrap();
    assert!(fixture.dumper.dump(Kind::Response, "x", 1).unwrap_err().to_string().contains("symlink"));
    fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
    assert_eq!(
        (files(&outside), std::fs::read(outside.join("theirs")).unwrap()),
        (vec!["theirs".into()], b"theirs".into())
    );
}

#[test]
fn names_may_go_deep_and_come_back() {
    let fixture = Fixture::new("tree");
    let names = ["a/b/c/d/e/x", "a/b/c/d/f/x", "a/b/c/x", "x", "a/b/c/d/e/y"];
    names.into_iter().for_each(|name| fixture.dumper.dump(Kind::Inputs, name, name).unwrap());
    names.into_iter().for_each(|name| assert_eq!(fixture.read(&format!("inference/0/{name}.txt")), name.as_bytes()));
}

#[test]
fn a_dump_cannot_replace_a_subfolder() {
    let fixture = Fixture::new("tree");
    fixture.dumper.dump(Kind::Inputs, "x.txt/y", 1).unwrap();
    assert_eq!(fixture.dumper.dump(Kind::Inputs, "x", 2).unwrap_err().cause(), Cause::BadName);
    assert_eq!(fixture.read("inference/0/x.txt/y.txt"), b"1");
}
