//! A model on disk, for programs that have `std`.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::string::String;
use std::vec::Vec;

use super::{Backend, Fingerprint, Identity, ModelError, Role, Roles, SCRATCH_BYTES, identify};
use crate::text::is_litter;

/// For each path in turn: the files directly in it, sorted by name, or the path itself if it is a file.
pub fn list_files(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Vec<PathBuf>, ModelError> {
    let mut files = Vec::new();
    for path in paths {
        let path = path.as_ref();
        files.extend(list(path).map_err(|error| ModelError::io(path, error))?);
    }
    Ok(files)
}

fn list(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !fs::metadata(path)?.is_dir() {
        return Ok([path.into()].into());
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| !file.is_dir());
    files.sort();
    Ok(files)
}

/// The first `.meta` file among [`list_files`], but for macOS's `._` copies.
pub fn metadata_file(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Option<PathBuf>, ModelError> {
    let mut files =
        list_files(paths)?.into_iter().filter(|file| !file.file_name().and_then(OsStr::to_str).is_some_and(is_litter));
    Ok(files.find(|file| file.as_os_str().as_encoded_bytes().ends_with(b".meta")))
}

/// One of a model's files.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelFile {
    /// Its name, without the folder.
    pub name: String,
    /// Where it is.
    pub path: PathBuf,
    /// Its size in bytes.
    pub size: u64,
    /// Its role, if it has one.
    pub role: Option<Role>,
}

/// A model file or folder, as a run records it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    identity: Identity,
    files: Vec<ModelFile>,
}

impl Model {
    /// Lists and fingerprints a model. It does not [`check`](Self::check) it, so that a faulty one can be shown.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ModelError> {
        let path = path.as_ref();
        let is_folder = fs::metadata(path).map_err(|error| ModelError::io(path, error))?.is_dir();
        let text = path.to_str().ok_or_else(|| ModelError::unreadable(path, "the path is not UTF-8"))?;
        let (mut files, mut culprit) = (Vec::new(), PathBuf::from(path));
        let identity = identify(text, &mut std::vec![0; SCRATCH_BYTES], &mut |name, size| {
            let path = if is_folder { path.join(name) } else { path.into() };
            match size {
                Ok(size) => files.push(ModelFile { name: name.into(), path, size, role: None }),
                Err(_) => culprit = path,
            }
        })
        .map_err(|error| ModelError::unreadable(&culprit, error))?;
        files.sort_by(|a, b| a.name.cmp(&b.name));
        for file in &mut files {
            file.role = Role::of(&file.name, identity.backend);
        }
        Ok(Self { identity, files })
    }

    /// An error if two files are in one role, or a file is empty.
    pub fn check(&self) -> Result<(), ModelError> {
        Roles::of(self.files.iter().filter_map(|file| file.path.to_str()))?;
        self.files.iter().find(|file| file.size == 0).map_or(Ok(()), |file| Err(ModelError::Empty(file.path.clone())))
    }

    /// The runtime or format.
    pub const fn backend(&self) -> Backend {
        self.identity.backend
    }

    /// The fingerprint, which is a run's `model.fingerprint`.
    pub const fn fingerprint(&self) -> Fingerprint {
        self.identity.fingerprint
    }

    /// The files that the fingerprint covers, sorted by name.
    pub fn files(&self) -> &[ModelFile] {
        &self.files
    }

    /// Reads the `.meta` file among [`files`](Self::files). Without one, the metadata is absent.
    ///
    /// ```
    /// use llmdump::model::{Device, Model};
    ///
    /// let folder = tempfile::tempdir()?;
    /// std::fs::write(folder.path().join("net.params"), [1, 2, 3])?;
    /// std::fs::write(folder.path().join("net.meta"), r#"{"Requirements": {"TargetDeviceType": "gpu"}}"#)?;
    ///
    /// let model = Model::open(folder.path())?;
    /// model.check()?;
    /// let error = model.metadata()?.check_device(Device::CPU).unwrap_err();
    /// assert_eq!(error.to_string(), r#"the model was compiled for "gpu", but the device in use is cpu"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "metadata")]
    pub fn metadata(&self) -> Result<super::Metadata, ModelError> {
        super::Metadata::find(self.files.iter().map(|file| &file.path))
    }
}
