//! The output of a script on the device, up to its trailer.

use std::io::{self, Read};
use std::process::Child;

use anyhow::{Result, anyhow};
use memchr::memmem;

const READ_BYTES: u64 = 256 << 10;

/// What adb or `run-as` may say, and what the user can do about it.
const ADVICE: &[(&str, &str)] = &[
    (
        "no devices",
        "connect a device with USB debugging on. A process on this machine reads its settings from the file that \
         LLMDUMP_PROPS names, and its run needs no pull",
    ),
    ("more than one", "choose one from `adb devices` with -s SERIAL or ANDROID_SERIAL"),
    ("unauthorized", "unlock the device and allow USB debugging from this computer"),
    ("still authorizing", "unlock the device and allow USB debugging from this computer"),
    ("offline", "plug the device in again, or run `adb reconnect`"),
    ("insufficient permissions", "give your user access to the USB device with a udev rule"),
    ("' not found", "check -s and ANDROID_SERIAL against `adb devices`"),
    (
        "not debuggable",
        "install a build with android:debuggable=\"true\", or run `adb root` and give its folder with --dir",
    ),
    ("unknown package", "check the name against `adb shell pm list packages`"),
    ("' is unknown", "check the name against `adb shell pm list packages`"),
    ("Permission denied", OTHER_OWNER),
];

pub const OTHER_OWNER: &str =
    "the files are another user's; run `adb root` first, or give an app's name with --package";

pub struct Reply {
    adb: Child,
    /// What the trailer starts with.
    marker: String,
    buffer: Vec<u8>,
    /// `buffer[taken..ready]` is output. What follows may be the start of the marker.
    taken: usize,
    ready: usize,
    ended: bool,
}

impl Reply {
    pub(super) fn new(adb: Child, marker: String) -> Self {
        Self { adb, marker, buffer: Vec::new(), taken: 0, ready: 0, ended: false }
    }

    /// `false` at the end of adb's output.
    fn receive(&mut self) -> io::Result<bool> {
        let Some(stdout) = &mut self.adb.stdout else { return Ok(false) };
        Ok(stdout.take(READ_BYTES).read_to_end(&mut self.buffer)? > 0)
    }

    /// Skips any output that is left, and says whether the script succeeded.
    pub fn finish(mut self) -> Result<()> {
        io::copy(&mut self, &mut io::sink())?;
        self.receive()?;
        let rest = String::from_utf8_lossy(&self.buffer[self.ready..]).into_owned();
        match rest.strip_prefix(&self.marker).and_then(|trailer| trailer.split_once(' ')) {
            Some(("0", _)) => Ok(()),
            Some((status, errors)) if errors.trim().is_empty() => anyhow::bail!("a command ended with status {status}"),
            Some((_, errors)) => Err(advised(errors)),
            None => {
                let mut errors = Vec::new();
                self.adb.stderr.take().map(|mut stderr| stderr.read_to_end(&mut errors)).transpose()?;
                Err(advised(&String::from_utf8_lossy(&errors)))
            }
        }
    }
}

impl Read for Reply {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.ready && !self.ended {
            self.buffer.drain(..self.ready);
            let more = self.receive()?;
            let trailer = memmem::find(&self.buffer, self.marker.as_bytes());
            self.taken = 0;
            self.ready = trailer.unwrap_or(self.buffer.len().saturating_sub(self.marker.len()));
            self.ended = trailer.is_some() || !more;
        }
        let length = (&self.buffer[self.taken..self.ready]).read(out)?;
        self.taken += length;
        Ok(length)
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        // It has usually ended by itself.
        let _ = self.adb.kill();
        let _ = self.adb.wait();
    }
}

/// What the device or adb complained of, with advice if there is any.
fn advised(complaint: &str) -> anyhow::Error {
    let lines: Vec<_> =
        complaint.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('*')).collect();
    let first = lines.first().unwrap_or(&"the device did not finish its answer; is it still connected?");
    let first = first.trim_start_matches("error: ").trim_end_matches('.');
    match ADVICE.iter().find(|(symptom, _)| complaint.contains(symptom)) {
        Some((_, advice)) => anyhow!("{first}: {advice}"),
        None => anyhow!("{first}"),
    }
}
