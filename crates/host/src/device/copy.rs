//! Copying a run, in an order that gives a consistent copy while it is being written.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::adb::{Device, quote};
use super::reply::Reply;
use super::runs::DeviceRun;
use crate::progress::{self, Progress, Unit};
use crate::run::index::Index;
use crate::run::parts::{KEPT, Part, Series};
use crate::run::{self, DROPS, Format, INDEX, RECORDING, Run, Stored, TAIL};
use crate::words::counted;

/// What one command on the device sent.
pub struct Transfer {
    pub command: String,
    pub md5: String,
}

#[derive(Default)]
pub struct Copied {
    pub files: usize,
    pub bytes: u64,
    /// How many lines a list of the files has: a name may hold a line break.
    pub listed_lines: usize,
    /// Every dump of the index is there, but tar had trouble with some other file.
    pub may_lack_files: bool,
    pub transfers: Vec<Transfer>,
}

/// The entries of a dump folder that make up a run, but for its parts.
pub fn entries(format: Format) -> &'static [&'static str] {
    match format {
        Format::Recording => &[TAIL, RECORDING],
        Format::Tree => &["prompt", "inference", "meta"],
        _ => &["prompt", "inference"],
    }
}

/// A command that sets the shell's arguments to those of `parts` that exist.
pub fn select_existing(parts: &[&str]) -> String {
    format!("set --; for part in {}; do [ ! -e \"$part\" ] || set -- \"$@\" \"$part\"; done", parts.join(" "))
}

pub fn copy(device: &Device, run: &DeviceRun, to: &Path) -> Result<Copied> {
    let progress = &progress::start("Copying", run.bytes, Unit::Bytes);
    let mut copier = Copier { device, run, part: None, to, progress, copied: Copied::default() };
    if run.keeps_last {
        fs::create_dir(to.join(KEPT))?;
    }
    copier.store_files()?;
    if run.keeps_last {
        // A live run saves a part's tokens before it gives that part up.
        copier.series(Series::Steps).and_then(|()| copier.series(Series::Tokens))?;
        copier.check_same_run(if run.format == Format::Tree { INDEX } else { RECORDING })?;
    }
    Ok(copier.copied)
}

struct Copier<'a> {
    device: &'a Device,
    run: &'a DeviceRun,
    /// `None` for what is in the run's own folder.
    part: Option<Part>,
    to: &'a Path,
    progress: &'a Progress,
    copied: Copied,
}

impl<'a> Copier<'a> {
    fn format(&self) -> Format {
        self.part.map_or(self.run.format, |part| part.format(self.run.format))
    }

    /// The writer moves records from the tail to the main file, and commits a file by its line in the index.
    fn store_files(&mut self) -> Result<()> {
        match self.format() {
            Format::Recording => {
                self.file(TAIL, format!("cat {TAIL} || [ ! -e {TAIL} ]"))?;
                self.growing_file(RECORDING)?;
                self.check_same_run(RECORDING)
            }
            Format::Tree => {
                self.growing_file(INDEX)?;
                self.folders()?;
                self.check_same_run(INDEX)?;
                self.warn_of_replaced_files()
            }
            _ => self.folders(),
        }
    }

    /// Newest first, until it meets a part that a live run has given up meanwhile.
    fn series(&mut self, series: Series) -> Result<()> {
        const TRIES: usize = 3;
        let list = format!(
            "cd {KEPT} || exit; for part in *; do \
             if [ -s \"$part/{RECORDING}\" ] || [ -s \"$part/{INDEX}\" ]; then echo \"$part\"; fi; done"
        );
        for _ in 0..TRIES {
            let names = self.device.text(&self.in_folder(&list))?;
            let listed: BTreeSet<_> = names.lines().filter_map(Part::named).filter(|it| it.series == series).collect();
            let mut count = 0;
            for &part in listed.iter().rev() {
                if !self.one_part(part).with_context(|| part.path())? {
                    break;
                }
                count += 1;
            }
            if count > 0 || listed.is_empty() {
                return Ok(());
            }
        }
        bail!("it gives its steps up faster than they can be copied; pull while it is idle, or raise its budget")
    }

    /// `false` if it is gone.
    fn one_part(&mut self, part: Part) -> Result<bool> {
        let to = &self.to.join(part.path());
        fs::create_dir(to)?;
        let mut copier = Copier { part: Some(part), to, copied: Copied::default(), ..*self };
        let stored = copier.store_files();
        if self.device.text(&self.in_folder(&format!("[ -d {} ] || echo gone", part.path())))? == "gone" {
            return Ok(fs::remove_dir_all(to).map(|()| false)?);
        }
        let Copied { files, bytes, listed_lines, may_lack_files, transfers } = copier.copied;
        self.copied.files += files;
        self.copied.bytes += bytes;
        self.copied.listed_lines += listed_lines;
        self.copied.may_lack_files |= may_lack_files;
        self.copied.transfers.extend(transfers);
        stored.map(|()| true)
    }

    /// As it is run in the run's own folder.
    fn in_part(&self, command: &str) -> String {
        self.part.map_or(command.into(), |part| format!("cd {} || exit; {command}", part.path()))
    }

    fn in_folder(&self, command: &str) -> String {
        format!("cd {} || exit; {}", quote(&self.run.folder), self.in_part(command))
    }

    fn start(&self, command: String) -> Result<Incoming<'a>> {
        let reply = self.device.start(&self.in_folder(&command))?;
        Ok(Incoming { command: self.in_part(&command), reply, md5: md5::Context::new(), progress: self.progress })
    }

    fn store(&mut self, name: &str, content: &mut dyn Read) -> io::Result<u64> {
        let path = self.to.join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.to))?;
        let mut file = BufWriter::with_capacity(256 << 10, File::create_new(path)?);
        let length = io::copy(content, &mut file)?;
        file.flush()?;
        self.copied.files += 1;
        self.copied.listed_lines += name.split('\n').count();
        self.copied.bytes += length;
        Ok(length)
    }

    /// Stores what `command` prints as `name`. A tail, which comes first, was not there if it comes back empty.
    fn file(&mut self, name: &str, command: String) -> Result<()> {
        let mut incoming = self.start(command)?;
        if self.store(name, &mut incoming).context(name.to_owned())? == 0 && name == TAIL {
            fs::remove_file(self.to.join(name))?;
            self.copied = Copied::default();
        }
        self.copied.transfers.push(incoming.finish()?);
        Ok(())
    }

    /// `cat` would never reach the end of a file that grows faster than the cable carries it.
    fn growing_file(&mut self, name: &str) -> Result<()> {
        const BLOCK: u64 = 1 << 20;
        let length = self.device.text(&self.in_folder(&format!("stat -c %s {name}")))?;
        let length: u64 = length.parse().with_context(|| format!("`{length}` is not the length of {name}"))?;
        self.file(name, format!("dd if={name} bs={BLOCK} count={}", length / BLOCK + 1))?;
        if self.run.live == Some(true) {
            // The copy may stop within a record that is whole on the device, which is no damage.
            let path = self.to.join(name);
            let whole = if name == INDEX { Index::open(&path)?.end } else { run::whole_length(&path)? };
            let length = path.metadata()?.len();
            File::options().write(true).open(path)?.set_len(whole)?;
            self.copied.bytes -= length - whole;
        }
        Ok(())
    }

    fn folders(&mut self) -> Result<()> {
        let select = select_existing(entries(self.format()));
        let mut incoming = self.start(format!("{select}; tar -cf - \"$@\""))?;
        let unpacked = self.unpack(&mut incoming);
        if unpacked.as_ref().is_err_and(|error| error.is::<Unwritable>()) {
            return unpacked;
        }
        match incoming.finish() {
            Ok(transfer) => self.copied.transfers.push(transfer),
            // tar complains of files that change under it, but those are not in the index that was copied.
            Err(_) if unpacked.is_ok() && self.has_every_indexed_file() => self.copied.may_lack_files = true,
            Err(error) => return Err(error),
        }
        unpacked
    }

    /// Makes only plain files and folders, so that no later name can lead through a link.
    fn unpack(&mut self, archive: &mut Incoming<'_>) -> Result<()> {
        // A live run's newer files are not torn, but would look so beside the index that was copied.
        let is_live_tree = self.run.live == Some(true) && self.format() == Format::Tree;
        let index = is_live_tree.then(|| Index::open(&self.to.join(INDEX))).transpose()?;
        let is_wanted =
            |name: &str| name != INDEX && index.as_ref().is_none_or(|index| name == DROPS || index.commits(name));
        for entry in tar::Archive::new(archive).entries()? {
            let mut entry = entry?;
            let (path, kind) = (entry.path_bytes().into_owned(), entry.header().entry_type());
            let name = str::from_utf8(&path).unwrap_or_default().trim_end_matches('/');
            let in_run = entries(self.format()).iter().any(|part| name.split('/').next() == Some(part));
            if !(in_run && run::stays_inside(name) && (kind.is_file() || kind.is_dir())) {
                let name = String::from_utf8_lossy(&path);
                log::warn!("skipped {name}: not a plain file of the run");
            } else if kind.is_dir() {
                let made = if is_live_tree { Ok(()) } else { fs::create_dir_all(self.to.join(name)) };
                made.with_context(|| Unwritable(name.to_owned()))?;
            } else if is_wanted(name) {
                let length = self.store(name, &mut entry).with_context(|| Unwritable(name.to_owned()))?;
                ensure!(length == entry.size(), "{name} was cut short");
            }
        }
        Ok(())
    }

    fn has_every_indexed_file(&self) -> bool {
        Run::open(self.to, None).is_ok_and(|copy| {
            let mut with_data = copy.dumps().iter().filter(|dump| dump.stored == Stored::Data);
            self.format() == Format::Tree && with_data.all(|dump| copy.load(dump).is_ok())
        })
    }

    /// A process that starts moves the earlier run away and takes its folder.
    fn check_same_run(&self, name: &str) -> Result<()> {
        if self.part.is_some() {
            return Ok(());
        }
        let now = self.device.output(&self.in_folder(&format!("dd if={name} bs=4096 count=1")))?;
        ensure!(now.starts_with(&self.run.first_bytes), "a new run took its folder during the copy; pull again");
        Ok(())
    }

    /// A file that the next prompt replaced during the copy is newer than its line in the index.
    fn warn_of_replaced_files(&self) -> Result<()> {
        const KEY: &str = r#""replaces":true"#;
        let in_copy = Index::open(&self.to.join(INDEX))?.replaced_count();
        let now = self.device.text(&self.in_folder(&format!("grep -c {} {INDEX}; true", quote(KEY))))?;
        let replaced = now.parse().unwrap_or(0usize).saturating_sub(in_copy);
        if replaced > 0 {
            log::warn!(
                "the run replaced {} during the copy, which may now mix two prompts; pull again while it is idle",
                counted(replaced, "file")
            );
        }
        Ok(())
    }
}

/// Marks a failure on this side, after which the rest of the archive is not worth waiting for.
#[derive(Debug)]
struct Unwritable(String);

impl std::fmt::Display for Unwritable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cannot write {}", self.0)
    }
}

/// A command's output, hashed and counted as it is read.
struct Incoming<'a> {
    command: String,
    reply: Reply,
    md5: md5::Context,
    progress: &'a Progress,
}

impl Incoming<'_> {
    fn finish(mut self) -> Result<Transfer> {
        io::copy(&mut self, &mut io::sink())?;
        self.reply.finish()?;
        Ok(Transfer { command: self.command, md5: format!("{:x}", self.md5.finalize()) })
    }
}

impl Read for Incoming<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.reply.read(out)?;
        self.md5.consume(&out[..length]);
        (self.progress)(length as u64);
        Ok(length)
    }
}
