//! The cases of `artifacts.jsonl`.

use std::path::{Path, PathBuf};

use llmdump::model::{self, Backend, Device, Element, Metadata, ModelError, Role, Roles};
use serde_json::{Value, json};

#[test]
fn artifacts() {
    super::check("artifacts.jsonl", |case| match call(case) {
        Ok(value) => json!({ "ok": value }),
        Err(Kind(kind)) => json!({ "error": kind }),
    });
}

/// An error, as the cases name it.
struct Kind(&'static str);

impl From<ModelError> for Kind {
    fn from(error: ModelError) -> Self {
        Self(match error {
            ModelError::Multiple { .. } => "multiple",
            ModelError::NotFound(_) => "not_found",
            ModelError::NoMetadata => "no_metadata",
            ModelError::NoDeviceType => "no_device_type",
            ModelError::BadMetadata { .. } => "bad_metadata",
            ModelError::DeviceMismatch { .. } => "device_mismatch",
            other => panic!("{other}"),
        })
    }
}

/// Stands in for the current folder, which the other tests share.
struct Folder(tempfile::TempDir);

impl Folder {
    fn with(tree: &Value) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (path, content) in tree.as_object().into_iter().flatten() {
            let path = folder.resolve(path);
            match content.as_str() {
                Some(text) => {
                    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                    std::fs::write(path, text).unwrap();
                }
                None => std::fs::create_dir_all(path).unwrap(),
            }
        }
        folder
    }

    fn resolve(&self, path: &str) -> PathBuf {
        if path.is_empty() { PathBuf::new() } else { self.0.path().join(path) }
    }

    /// As text, since `Path::strip_prefix` would tidy the rest.
    fn relative(&self, path: &Path) -> String {
        let path = path.to_str().unwrap();
        path.strip_prefix(self.0.path().join("").to_str().unwrap()).unwrap_or(path).into()
    }
}

fn call(case: &Value) -> Result<Value, Kind> {
    let args = &case["args"];
    let text = |key: &str| args[key].as_str().unwrap();
    let texts = |key: &str| args[key].as_array().unwrap().iter().map(|item| item.as_str().unwrap());
    let device = || Device(args["device_type"].as_i64().unwrap().try_into().unwrap());
    let metadata = || Metadata::parse(&args["metadata"].to_string());
    let folder = Folder::with(&case["tree"]);
    let paths = || match args["path"].as_str() {
        Some(path) => vec![folder.resolve(path)],
        None => texts("paths").map(|path| folder.resolve(path)).collect(),
    };
    Ok(match case["fn"].as_str().unwrap() {
        "basename" => model::base_name(text("path")).into(),
        "parent_folder" => model::parent_folder(text("path")).into(),
        "fix_windows_drive_letter" => <[&str; 2]>::from(model::split_drive(text("path"))).concat().into(),
        "make_path_vec" => model::split_paths(text("paths")).collect(),
        "list_dir" | "find_files" => model::list_files(paths())?.iter().map(|file| folder.relative(file)).collect(),
        "metadata_file" => folder.relative(&model::metadata_file(paths())?.unwrap_or_default()).into(),
        "device_type_from_paths" => Metadata::find(paths())?.device()?.0.into(),
        "backend_from_files" => Backend::of_files(texts("files")).name().into(),
        "backend_from_elems" => Backend::of_elements(texts("elems").map(element)).name().into(),
        "backend_name" => Backend::from_code(args["code"].as_u64().unwrap() as u32).unwrap().name().into(),
        "init_model_path" => {
            let roles = Roles::of(texts("files")).map_err(ModelError::from)?;
            let file = |role| roles.get(role).unwrap_or_default();
            json!({
                "model_json": file(Role::Graph),
                "model_lib": file(Role::Library),
                "params": file(Role::Parameters),
                "metadata": file(Role::Metadata),
                "relay_executable": file(Role::RelayExecutable),
            })
        }
        "has_metadata" => metadata()?.is_present().into(),
        "device_type_from_metadata" => metadata()?.device()?.0.into(),
        "validate_device_type" => metadata()?.check_device(device())?.into(),
        "device_type_from_string" => Device::from_name(text("name")).0.into(),
        "string_from_device_type" => device().name().unwrap_or_default().into(),
        "has_negative" => {
            model::is_dynamic(&serde_json::from_value::<Vec<i64>>(args["values"].clone()).unwrap()).into()
        }
        "input_shape" => {
            let shapes: Vec<Vec<i64>> = serde_json::from_value(args["shapes"].clone()).unwrap();
            // A negative index wraps, as it does when it comes from C.
            let index = args["index"].as_i64().map_or(usize::MAX, |index| index as usize);
            model::input_shape(&shapes, index).map_err(|_| Kind("index_out_of_range"))?.into()
        }
        other => panic!("unknown function {other}"),
    })
}

fn element(name: &str) -> Element {
    match name {
        "HEXAGON_LIB" => Element::HexagonLibrary,
        "NEO_METADATA" => Element::Metadata,
        "TVM_GRAPH" => Element::TvmGraph,
        "TVM_LIB" => Element::TvmLibrary,
        "TVM_PARAMS" => Element::TvmParameters,
        "RELAY_EXEC" => Element::RelayExecutable,
        "TF2_SAVED_MODEL" => Element::SavedModel,
        other => panic!("unknown element {other}"),
    }
}
