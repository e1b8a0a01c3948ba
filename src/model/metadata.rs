//! A model's `.meta` file.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::string::{String, ToString};
use std::vec::Vec;
use std::{format, fs};

use serde_json::Value;

use super::{Device, ModelError, metadata_file};
use crate::text::unicode::to_utf8;

const MAX_BYTES: u64 = 16 << 20;
const DEVICE: [&str; 2] = ["Requirements", "TargetDeviceType"];

/// What a model says about itself. The default is that of a model with no `.meta` file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    path: Option<PathBuf>,
    /// `null` when there is no metadata.
    json: Value,
}

/// One of a model's inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Input {
    /// Its name, or `""`.
    pub name: String,
    /// Its dtype as the metadata spells it, or `""`.
    pub dtype: String,
    /// Its sizes. A negative one is dynamic, and `null` reads as -1.
    pub shape: Vec<i64>,
}

impl AsRef<[i64]> for Input {
    fn as_ref(&self) -> &[i64] {
        &self.shape
    }
}

impl Metadata {
    /// Reads the first `.meta` file in these files and folders. Without one, the metadata is absent.
    pub fn find(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, ModelError> {
        metadata_file(paths)?.map_or(Ok(Self::default()), Self::read)
    }

    /// Reads a file, which must hold a JSON object. The device's name may have any letter case, and space around it.
    ///
    /// The file may have 16 MiB, in UTF-8 or, with a byte order mark, UTF-16. An error names the file, and the line and
    /// column or the key.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ModelError> {
        let path = path.as_ref();
        let mut metadata = Self { path: Some(path.into()), json: Value::Null };
        let bytes = read_limited(path).map_err(|error| ModelError::io(path, error))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(metadata.bad("the file is over the limit of 16 MiB"));
        }
        metadata.json = serde_json::from_slice(&to_utf8(&bytes)).map_err(|error| metadata.bad(error))?;
        if !metadata.json.is_object() {
            return Err(metadata.bad("the top level must be an object"));
        }
        Ok(metadata)
    }

    /// Takes metadata that is in memory, exactly as it is. `null` means that there is none.
    pub fn parse(json: &str) -> Result<Self, ModelError> {
        Ok(Self { path: None, json: serde_json::from_str(json).map_err(|error| Self::default().bad(error))? })
    }

    /// Whether the model has metadata.
    pub fn is_present(&self) -> bool {
        !self.json.is_null()
    }

    /// `Requirements.TargetDeviceType`, as it is written.
    pub fn device_name(&self) -> Result<&str, ModelError> {
        let name = self.get(DEVICE)?.ok_or(ModelError::NoDeviceType)?;
        name.as_str().ok_or_else(|| self.bad("Requirements.TargetDeviceType must be a string"))
    }

    /// The device that `Requirements.TargetDeviceType` names: `cpu` is 1, `gpu` is 2, `opencl` is 4 and anything else
    /// is 12. Letter case and space around the name are ignored in a file, but not by [`parse`](Self::parse).
    pub fn device(&self) -> Result<Device, ModelError> {
        let name = self.device_name()?;
        Ok(if self.path.is_some() {
            Device::from_name(&name.trim().to_ascii_lowercase())
        } else {
            Device::from_name(name)
        })
    }

    /// Fails if the model was compiled for another device. The codes must be equal, so [`Device::OTHER`] matches only
    /// itself. A model with no metadata, or that names no device, passes.
    pub fn check_device(&self, in_use: Device) -> Result<(), ModelError> {
        match self.device() {
            Ok(required) if required != in_use => {
                Err(ModelError::DeviceMismatch { required: self.device_name()?.into(), in_use })
            }
            Ok(_) | Err(ModelError::NoMetadata | ModelError::NoDeviceType) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The inputs under `Model.Inputs`, if any are listed.
    pub fn inputs(&self) -> Result<Vec<Input>, ModelError> {
        let inputs = if self.is_present() { self.get(["Model", "Inputs"])? } else { None };
        let Some(inputs) = inputs else { return Ok(Vec::new()) };
        let inputs = inputs.as_array().ok_or_else(|| self.bad("Model.Inputs must be a list"))?;
        inputs.iter().enumerate().map(|(index, input)| self.input(index, input)).collect()
    }

    fn input(&self, index: usize, input: &Value) -> Result<Input, ModelError> {
        let bad = |key: &str, wanted: &str| self.bad(format!("Model.Inputs[{index}].{key} must be {wanted}"));
        let text = |key: &str| match &input[key] {
            Value::Null => Ok(String::new()),
            value => value.as_str().map(String::from).ok_or_else(|| bad(key, "a string")),
        };
        let shape = input["shape"].as_array().and_then(|sizes| sizes.iter().map(size).collect());
        let shape = shape.ok_or_else(|| bad("shape", "a list of integers and nulls"))?;
        Ok(Input { name: text("name")?, dtype: text("dtype")?, shape })
    }

    fn get(&self, [section, key]: [&str; 2]) -> Result<Option<&Value>, ModelError> {
        if !self.is_present() {
            return Err(ModelError::NoMetadata);
        }
        let top = self.json.as_object().ok_or_else(|| self.bad("the top level must be an object"))?;
        let Some(found) = top.get(section) else { return Ok(None) };
        Ok(found.as_object().ok_or_else(|| self.bad(format!("{section} must be an object")))?.get(key))
    }

    fn bad(&self, reason: impl ToString) -> ModelError {
        ModelError::BadMetadata { path: self.path.clone(), reason: reason.to_string() }
    }
}

/// The size of one axis. Some exporters write a whole number as `224.0`.
fn size(value: &Value) -> Option<i64> {
    let whole = value.as_f64().filter(|size| size.fract() == 0.0 && size.abs() < 2f64.powi(53));
    if value.is_null() { Some(-1) } else { value.as_i64().or(whole.map(|size| size as i64)) }
}

/// Reads one byte past the limit at most.
fn read_limited(path: &Path) -> std::io::Result<Vec<u8>> {
    // Opening a FIFO would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
