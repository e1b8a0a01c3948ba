//! An Android device, through adb.
//!
//! Scripts use only what mksh and toybox have offered since Android 6. That version's adb carries neither an exit
//! status nor a separate stream for errors, so every script's output ends in a trailer that holds both.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::reply::Reply;

/// Ways to run a command with clean output, best first. On Windows `adb shell` rewrites line ends.
const TRANSPORTS: &[&[&str]] = if cfg!(windows) { &[&["exec-out"]] } else { &[&["shell", "-T"], &["exec-out"]] };

#[derive(Clone)]
pub struct Device {
    serial: Option<String>,
    transport: &'static [&'static str],
    /// What starts a script as an app. Empty for adb's own user.
    run_as: String,
    /// Separates the parts of a reply. It is random, so no file holds it.
    pub marker: String,
}

impl Device {
    pub fn connect(serial: Option<&str>) -> Result<Self> {
        let marker = format!("llmdump{:016x}", RandomState::new().hash_one(()));
        let mut first_error = None;
        for transport in TRANSPORTS {
            let device =
                Self { serial: serial.map(Into::into), transport, run_as: String::new(), marker: marker.clone() };
            match device.output("true") {
                Ok(_) => return Ok(device),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| anyhow!("adb does not answer")))
    }

    /// The same device, with scripts run as a debuggable app, in its data folder.
    pub fn as_app(&self, package: &str, user: Option<u32>) -> Result<Self> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_');
        ensure!(!package.is_empty() && package.chars().all(allowed), "`{package}` is not a name like com.example.app");
        let user = user.map(|user| format!("--user {user} ")).unwrap_or_default();
        let app = Self { run_as: format!("run-as {package} {user}"), ..self.clone() };
        app.output("true").with_context(|| format!("cannot enter {package}"))?;
        Ok(app)
    }

    /// Starts `script` in the device's shell. Whatever it holds from outside must have been through [`quote`].
    pub fn start(&self, script: &str) -> Result<Reply> {
        let Self { run_as, marker, .. } = self;
        let script = quote(script);
        let framed = format!("{{ e=$({run_as}sh -c {script} 2>&1 >&3); s=$?; }} 3>&1; echo \"{marker}.$s $e\"");
        let mut adb = Command::new("adb");
        if let Some(serial) = &self.serial {
            adb.args(["-s", serial]);
        }
        adb.args(self.transport).arg(framed).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        match adb.spawn() {
            Ok(child) => Ok(Reply::new(child, format!("{marker}."))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => bail!(
                "adb is not on PATH; install Android's platform-tools. A process on this machine reads its settings \
                 from the file that LLMDUMP_PROPS names, and its run needs no pull"
            ),
            Err(error) => Err(anyhow!(error).context("cannot start adb")),
        }
    }

    /// Runs a script whose output is short.
    pub fn output(&self, script: &str) -> Result<Vec<u8>> {
        const MAX_BYTES: u64 = 64 << 20;
        let (mut reply, mut output) = (self.start(script)?, Vec::new());
        (&mut reply).take(MAX_BYTES).read_to_end(&mut output)?;
        ensure!((output.len() as u64) < MAX_BYTES, "the device's answer is over the limit of 64 MiB");
        reply.finish()?;
        Ok(output)
    }

    pub fn text(&self, script: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.output(script)?).trim().to_owned())
    }

    /// The value of each property; empty where it is not set.
    pub fn properties(&self, names: &[&str]) -> Result<Vec<String>> {
        let separator = format!("{}:", self.marker);
        let script: String = names.iter().map(|name| format!("getprop {name} || exit; echo {separator}; ")).collect();
        Ok(self.text(&script)?.split_terminator(&separator).map(|value| value.trim().to_owned()).collect())
    }
}

/// `text` as one word of a shell command.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
