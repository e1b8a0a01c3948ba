//! Finding the runs on a device.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail};
use llmdump::settings::Key;
use memchr::memmem;
use serde::Serialize;

use super::adb::{Device, quote};
use super::reply::OTHER_OWNER;
use crate::run::parts::KEPT;
use crate::run::{Format, INDEX, Identity, TAIL, has_parts};

/// The default dump folder is below this one, as is nearly any other that adb's user may write.
const SHELL_FOLDER: &str = "/data/local/tmp";
const DEFAULT_FOLDER: &str = "/data/local/tmp/llm_sdk/dump";
/// From a dump folder down to `runs/<id>`.
const RUNS_DEPTH: usize = 2;
/// How far to look where the dump folder is not known.
const SEARCH_DEPTH: usize = 6;

/// Where to look for runs.
#[derive(Clone, Copy, Default)]
pub struct Search<'a> {
    /// A debuggable app, whose data folder is searched.
    pub package: Option<&'a str>,
    /// The Android user that the app is installed for.
    pub user: Option<u32>,
    /// The dump folder, or its template.
    pub dir: Option<&'a str>,
}

/// A run on a device.
#[derive(Serialize)]
pub struct DeviceRun {
    /// Its folder there.
    pub folder: String,
    /// How it is stored.
    pub format: Format,
    /// Who made it.
    #[serde(flatten)]
    pub identity: Identity,
    /// What it takes on the device's storage.
    pub bytes: u64,
    /// Whether a process is still writing it, if the device can tell.
    pub live: Option<bool>,
    /// Whether it keeps its newest steps, and so has parts.
    pub keeps_last: bool,
    /// Whether `flock` works on its folder.
    #[serde(skip)]
    pub(super) has_lock: bool,
    /// The start of its index or recording, which no other run has.
    #[serde(skip)]
    pub(super) first_bytes: Vec<u8>,
    #[serde(skip)]
    changed_ms: u64,
}

impl DeviceRun {
    fn belongs_to(&self, package: &str) -> bool {
        let after_package = self.identity.process.as_deref().and_then(|process| process.strip_prefix(package));
        self.folder.starts_with('.')
            || self.folder.split('/').any(|part| part == package)
            || after_package.is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '.']))
    }
}

pub struct Survey {
    /// The device, as the user who may read the runs.
    pub device: Device,
    /// Newest first, but an app's own before any other process's.
    pub runs: Vec<DeviceRun>,
    searched: Vec<String>,
    denied: Vec<String>,
    in_app: bool,
}

impl Survey {
    pub fn take(device: &Device, place: Search<'_>) -> Result<Self> {
        let in_app = place.package.is_some();
        let reader = match place.package {
            Some(package) => device.as_app(package, place.user)?,
            None => device.clone(),
        };
        let mut survey = Self { device: reader, runs: Vec::new(), searched: Vec::new(), denied: Vec::new(), in_app };
        if let Some(dir) = place.dir {
            let (folder, depth) = fixed_part(dir);
            survey.search(folder, depth)?;
        } else {
            // An app ignores a setting that leads out of its own folders, and a relative one could be anywhere.
            let setting = device.properties(&[Key::Dir.property()])?.concat();
            if setting.starts_with('/') && !(in_app && setting.starts_with(SHELL_FOLDER)) {
                let (folder, depth) = fixed_part(&setting);
                survey.search(folder, depth)?;
            }
            // Whatever is in the folder that is set, the app may have ignored the setting.
            if in_app || survey.runs.is_empty() && survey.denied.is_empty() {
                survey.search(if in_app { "." } else { SHELL_FOLDER }, SEARCH_DEPTH)?;
            }
        }
        let is_foreign = |run: &DeviceRun| place.package.is_some_and(|package| !run.belongs_to(package));
        survey.runs.sort_by_key(|run| (is_foreign(run), Reverse(run.identity.started_ms.unwrap_or(run.changed_ms))));
        Ok(survey)
    }

    fn search(&mut self, folder: &str, depth: usize) -> Result<()> {
        // So that no command takes it for an option.
        let folder = if folder.starts_with(['/', '.']) { folder.to_owned() } else { format!("./{folder}") };
        let separator = format!("{}:", self.device.marker);
        // Android 6 takes a command of at most 4 KiB.
        let code = include_str!("find_runs.sh").lines().map(str::trim).filter(|line| !line.starts_with('#'));
        let code = code.collect::<Vec<_>>().join("\n");
        let output = self.device.output(&format!("set -- {separator} {} {depth}\n{code}", quote(&folder)))?;

        let (mut start, known) = (0, self.runs.len());
        let ends = memmem::find_iter(&output, &separator);
        let fields: Vec<_> =
            ends.map(|end| &output[std::mem::replace(&mut start, end + separator.len())..end]).collect();
        for [format, folder, lock, sizes, changed, first_bytes] in fields.as_chunks().0 {
            let folder = String::from_utf8_lossy(folder).into_owned();
            let format = match *format {
                b"tree" => Format::Tree,
                b"recording" => Format::Recording,
                b"plain" => Format::PlainTree,
                _ => {
                    self.denied.push(folder);
                    continue;
                }
            };
            let sum = |text: &[u8]| -> u64 {
                let text = String::from_utf8_lossy(text);
                text.lines()
                    .filter_map(|line| line.split_whitespace().next()?.parse().ok())
                    .fold(0, u64::saturating_add)
            };
            let identity = Identity::from_first_bytes(format, first_bytes);
            // A search of the app's folder finds again what was found there by its whole path.
            let is_same = |run: &DeviceRun| run.identity.id == identity.id && run.folder.ends_with(&folder[1..]);
            if folder.starts_with("./") && self.runs[..known].iter().any(is_same) {
                continue;
            }
            let has_lock = *lock != b"unknown" && format != Format::PlainTree;
            let live = match identity.pid {
                _ if has_lock => Some(*lock == b"held"),
                Some(pid) => Some(self.seems_live(&folder, format, pid)?),
                None => None,
            };
            self.runs.push(DeviceRun {
                folder,
                format,
                identity,
                bytes: sum(sizes).saturating_mul(1024),
                live,
                keeps_last: has_parts(format, first_bytes),
                has_lock,
                first_bytes: first_bytes.to_vec(),
                changed_ms: sum(changed).saturating_mul(1000),
            });
        }
        self.searched.push(folder);
        Ok(())
    }

    /// Where there is no lock to ask: whether the run is open and its process exists.
    fn seems_live(&self, folder: &str, format: Format, pid: u32) -> Result<bool> {
        let is_open = match format {
            Format::Recording => format!("ls {TAIL} {KEPT}/*/{TAIL} 2>/dev/null | grep -q ."),
            _ => format!(r#"[ "$(tail -n 1 {INDEX})" != '{{"end":true}}' ]"#),
        };
        let script = format!("cd {} && [ -d /proc/{pid} ] && {is_open} && echo live; true", quote(folder));
        Ok(self.device.text(&script)? == "live")
    }

    /// Whether a closed folder is likely to hold a run. A wide search also meets other programs' folders.
    fn is_dump_folder(&self, folder: &str) -> bool {
        let searched_widely = self.searched.last().is_some_and(|folder| folder == SHELL_FOLDER);
        !searched_widely || folder.starts_with(DEFAULT_FOLDER) || DEFAULT_FOLDER.starts_with(folder)
    }

    pub fn warn_of_denied(&self) {
        for folder in self.denied.iter().filter(|folder| self.runs.is_empty() || self.is_dump_folder(folder)) {
            log::warn!("cannot read {folder}: {OTHER_OWNER}");
        }
    }

    /// The run with that id or folder, or else the newest.
    pub fn choose(&self, wanted: Option<&str>) -> Result<usize> {
        if let Some(folder) = self.denied.iter().find(|folder| self.runs.is_empty() && self.is_dump_folder(folder)) {
            bail!("cannot read {folder} on the device: {OTHER_OWNER}");
        }
        self.warn_of_denied();
        if !self.runs.is_empty() {
            let Some(wanted) = wanted else { return Ok(0) };
            let is_wanted = |run: &DeviceRun| run.identity.id.as_deref() == Some(wanted) || run.folder == wanted;
            let found = self.runs.iter().position(is_wanted);
            return found
                .with_context(|| format!("the device has no run {wanted}; `llmdump status` lists those it has"));
        }
        let (place, elsewhere) = match self.in_app {
            true => ("in the app's data folder".to_owned(), "--dir"),
            false => (format!("under {}", self.searched.join(" or ")), "--package for an app's run, or --dir"),
        };
        bail!(
            "there is no run {place} on the device; switch dumping on with `llmdump set --level 1` and run the model, \
             or give {elsewhere} for another folder"
        )
    }
}

/// The folder above a template's first key, and how far below it runs may be.
fn fixed_part(template: &str) -> (&str, usize) {
    let Some(key) = template.find(['%', '$']) else { return (template, RUNS_DEPTH) };
    let folder = template[..key].rfind('/').map_or(".", |slash| &template[..slash.max(1)]);
    // A key's value may hold slashes too.
    (folder, SEARCH_DEPTH + template[key..].matches('/').count())
}
