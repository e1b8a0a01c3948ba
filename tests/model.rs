//! Model folders, beyond what the vectors cover.

use std::fs;

use llmdump::model::{self, Backend, Device, Fingerprint, Metadata, Model, ModelError, Role, Roles};
use tempfile::TempDir;

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        fs::write(folder.path().join(name), content).unwrap();
    }
    folder
}

fn fingerprint(files: &[(&str, &[u8])]) -> Fingerprint {
    Model::open(folder(files).path()).unwrap().fingerprint()
}

fn names(model: &Model) -> Vec<&str> {
    model.files().iter().map(|file| file.name.as_str()).collect()
}

fn read(content: impl AsRef<[u8]>) -> Result<Metadata, ModelError> {
    Metadata::find([folder(&[("net.meta", content.as_ref())]).path()])
}

#[test]
fn todays_formats_beat_a_library_and_yield_to_dlrs_files() {
    let endings = ["gguf", "pte", "tflite", "litertlm", "onnx", "dla", "mnn", "safetensors"];
    for (code, ending) in (7..).zip(endings) {
        let (first, second) = (format!("a.{ending}"), format!("b.{ending}"));
        let files = ["librun.so", "libggml.so", "config.json", "tokenizer.json", &first, &second, "m.meta"];
        let backend = Backend::of_files(files);
        assert_eq!((backend.code(), Backend::from_code(code)), (code, Some(backend)));
        assert_eq!(backend.name(), if ending == "pte" { "executorch" } else { ending });
        let roles = Roles::of(files).unwrap();
        assert_eq!((roles.get(Role::Graph), roles.get(Role::Metadata)), (None, Some("m.meta")));
        assert_eq!(Backend::of_files([&first, "m.params"]), Backend::Tvm);
    }
    assert_eq!(Backend::from_code(15), None);
}

#[test]
fn a_drive_is_one_ascii_letter() {
    let drives = [r"C:\m", "z:", "1:/m", "é:/m", "ab:/m", ""].map(|path| model::split_drive(path).0);
    assert_eq!(drives, ["C:", "z:", "", "", "", ""]);
    assert_eq!(model::split_paths(r"a:C:/m:1:\n:d:\o").collect::<Vec<_>>(), ["a", "C", "/m", "1", r"\n", r"d:\o"]);
}

#[test]
fn a_folder_gives_only_its_model_files() {
    let all = ["b.safetensors", "a.safetensors", "z.gguf", "config.json", "README.md", "._a.gguf", "librun.so"];
    let folder = folder(&all.map(|name| (name, name.as_bytes())));
    fs::create_dir(folder.path().join("0.onnx")).unwrap();
    let model = Model::open(folder.path()).unwrap();
    assert_eq!(names(&model), ["a.safetensors", "b.safetensors", "config.json", "z.gguf"]);
    assert_eq!((model.backend(), model.files()[3].size, model.check()), (Backend::Safetensors, 6, Ok(())));
    assert!(!model.metadata().unwrap().is_present());

    let alone = Model::open(folder.path().join("z.gguf")).unwrap();
    assert_eq!((alone.backend(), names(&alone)), (Backend::Gguf, vec!["z.gguf"]));
}

#[test]
fn faults_name_their_files() {
    let two = folder(&[("a.json", b"{}"), ("b.json", b"{}"), ("m.params", b"1")]);
    let message = Model::open(two.path()).unwrap().check().unwrap_err().to_string();
    assert!(message.contains("a.json") && message.contains("b.json"), "{message}");

    let empty = folder(&[("a.dla", b"1"), ("b.dla", b"")]);
    assert_eq!(Model::open(empty.path()).unwrap().check(), Err(ModelError::Empty(empty.path().join("b.dla"))));
    assert_eq!(Model::open("no/model"), Err(ModelError::NotFound("no/model".into())));
    let message = Model::open(folder(&[("README", b"1")]).path()).unwrap_err().to_string();
    assert!(message.ends_with("the folder holds no model file"), "{message}");
    assert!(!Model::open("\x1b[2J").unwrap_err().to_string().contains('\x1b'));
}

#[test]
#[cfg(unix)]
fn symlinks_are_followed_and_a_broken_one_is_named() {
    let (blobs, snapshot) = (folder(&[("0a1b", b"weights")]), folder(&[]));
    let link = snapshot.path().join("model.safetensors");
    std::os::unix::fs::symlink(blobs.path().join("0a1b"), &link).unwrap();
    assert_eq!(Model::open(snapshot.path()).unwrap().fingerprint(), fingerprint(&[("m.safetensors", b"weights")]));
    drop(blobs);
    assert!(matches!(Model::open(snapshot.path()), Err(ModelError::Unreadable { path, .. }) if path == link));
}

#[test]
fn a_fingerprint_follows_the_content_and_not_the_place() {
    let shards = fingerprint(&[("a.dla", b"one"), ("b.dla", b"two")]);
    assert_eq!(shards, fingerprint(&[("b.dla", b"two"), ("notes.txt", b"x"), ("a.dla", b"one")]));
    assert_ne!(shards, fingerprint(&[("a.dla", b"two"), ("b.dla", b"one")]));
    let renamed = folder(&[("blob", b"one")]);
    assert_eq!(Model::open(renamed.path().join("blob")).unwrap().fingerprint(), fingerprint(&[("m.gguf", b"one")]));
}

#[test]
fn a_large_file_is_sampled_from_end_to_end() {
    const SIZE: usize = 5_000_001;
    let of = |size: usize, changed: std::ops::Range<usize>| {
        let mut bytes = vec![0; size];
        bytes[changed].fill(1);
        fingerprint(&[("m.gguf", &bytes)])
    };
    let clean = of(SIZE, 0..0);
    for changed in [0..1, SIZE - 1..SIZE, SIZE / 3..SIZE / 3 + SIZE / 500] {
        assert_ne!(of(SIZE, changed), clean);
    }
    assert_ne!(of(SIZE - 1, 0..0), clean);
    // Runs store fingerprints. These two were worked out with Python's `xxhash`.
    assert_eq!([clean, of(5000, 0..1)].map(|found| found.to_string()), ["be9eab82f607e204", "6ae580db22a45f9c"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_fingerprint_reads_two_mebibytes_whatever_the_sizes() {
    let bytes_read = || -> Option<u64> {
        fs::read_to_string("/proc/thread-self/io").ok()?.lines().next()?.strip_prefix("rchar: ")?.parse().ok()
    };
    for count in [1, 700] {
        let folder = folder(&[]);
        for index in 0..count {
            fs::File::create(folder.path().join(format!("{index}.gguf"))).unwrap().set_len(5 << 30).unwrap();
        }
        let before = bytes_read();
        let model = Model::open(folder.path()).unwrap();
        assert_eq!((model.files().len(), model.files()[0].size), (count, 5 << 30));
        match before.zip(bytes_read()) {
            Some((before, after)) => assert!((1 << 20..(2 << 20) + 1000).contains(&(after - before))),
            None => eprintln!("this kernel does not count the bytes that a thread reads"),
        }
    }
}

#[test]
fn metadata_reads_the_same_however_it_was_saved() {
    let clean = "{\n  \"Requirements\": {\"TargetDeviceType\": \"opencl\"}\n}\n";
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n").replace("opencl", " OpenCL "));
    let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
    for saved in [clean.into(), marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(read(saved).unwrap().device(), Ok(Device::OPENCL));
    }
    assert_eq!(Metadata::parse(&clean.replace("opencl", "OpenCL")).unwrap().device(), Ok(Device::OTHER));
}

#[test]
fn broken_metadata_names_the_file_and_the_place() {
    let (deep, huge) = ("[".repeat(100_000), " ".repeat(17 << 20));
    let cases: [(&[u8], &str); 7] = [
        (b"{\r\n  \"a\": 1,\r\n}", "line 3 column 1"),
        (b"{\"a\": \"\xff\"}", "line 1 column"),
        (b"null", "the top level"),
        (br#"{"Requirements": []}"#, "Requirements must"),
        (br#"{"Requirements": {"TargetDeviceType": 2}}"#, "Requirements.TargetDeviceType"),
        (deep.as_bytes(), "recursion limit"),
        (huge.as_bytes(), "16 MiB"),
    ];
    for (content, place) in cases {
        let message = read(content).and_then(|metadata| metadata.check_device(Device::CPU)).unwrap_err().to_string();
        assert!(message.contains("net.meta") && message.contains(place), "{message}");
    }
}

#[test]
fn inputs_may_have_dynamic_sizes() {
    let with = |inputs: &str| read(format!(r#"{{"Model": {{"Inputs": {inputs}}}}}"#)).unwrap().inputs();
    let inputs = with(r#"[{"name": "ids", "dtype": "int32", "shape": [1.0, null, -1]}, {"shape": []}]"#).unwrap();
    assert_eq!((inputs[0].name.as_str(), inputs[0].dtype.as_str()), ("ids", "int32"));
    assert_eq!(model::input_shape(&inputs, 0), Ok(&[1, -1, -1][..]));
    assert!(model::is_dynamic(&inputs[0].shape) && !model::is_dynamic(&inputs[1].shape));
    assert!(with(r#"[{"shape": [1]}, {"shape": [1.5]}]"#).unwrap_err().to_string().contains("Inputs[1].shape"));
    assert_eq!(Metadata::default().inputs(), Ok(Vec::new()));
}
