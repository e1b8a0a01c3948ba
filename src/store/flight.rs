//! `dumpkeep=last`: a run in parts, each a run by itself, so that the oldest can go and no later one needs it.

use core::fmt::Write;

use super::parts::{Account, KEPT, MAX_SUBFOLDERS, UNSAVED, open_folder};
use super::recording::{HEAD_BUFFER, PACKED_NAME, Pack, Recording};
use super::room::SPENT;
use super::{Drops, Entry, Files, OCCUPIED, Resources, Room, RunId, RunInfo, Store, Stored, Version};
use crate::platform::{self, Access, Dir};
use crate::settings::Format;
use crate::value::{Cause, Error, Form, Kind, Position, Tensor};

/// The fact that gives the number of the part of steps that a run ended with.
pub const LAST_PART_FACT: &str = "kept.last_part";

/// A part of steps is closed at this share of the room, which is how much of it may lie unused.
const STEP_PARTS: u64 = 8;
const TOKEN_PARTS: u64 = 16;

const NO_CACHES: Error = Error::new(
    Cause::BudgetSpent,
    "one step with its caches does not fit debug.llm.dumpbudget, so caches are left out until that changes",
);

/// What a dump starts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Begins {
    Nothing,
    Step,
    /// A sequence, or steps whose numbers have been used.
    Afresh,
}

/// The part that steps are written to.
struct Steps {
    files: Files,
    /// What it took before any dump, and for the first dumps of caches that are stored by their changes.
    fixed_bytes: u64,
    cache_bytes: u64,
    is_first_step: bool,
    has_overflowed: bool,
}

pub(crate) struct Flight {
    root: Files,
    format: Format,
    id: RunId,
    started_ms: u64,
    steps: Option<Steps>,
    tokens: Option<Recording>,
    tokens_part: u64,
    /// The number of the part of steps that is open, or opens next.
    part: u64,
    /// Tokens that only their parts of steps hold yet, and the first of those parts.
    pack: Pack,
    packed_from: u64,
    /// The part that the root last said the run ends with.
    named_part: Option<u64>,
    /// How many dumps the steps have had, other than tokens.
    dumps: u64,
    /// The step's tokens do not say where they are, so the next tensor that does is noted.
    lacks_position: bool,
    /// That of the prompt in the root.
    first_sequence: Option<u32>,
    /// The budget at the last dump, and whether it was found too small for caches.
    budget: u64,
    is_cacheless: bool,
    /// The last dump met a closed descriptor after its tokens were kept, and is being tried again.
    is_retry: bool,
    has_noted_stray_write: bool,
    pub begins: Begins,
}

/// Whether a dump holds tokens, or says where they are.
pub fn outlives_step(kind: Kind, name: &str) -> bool {
    matches!(kind, Kind::Inputs | Kind::Response)
        && ["tokens", "token", "_ids", "_positions", "context_shift"].iter().any(|end| name.ends_with(end))
}

impl Flight {
    /// The folder of parts comes first, since a root without it cannot be read.
    pub fn create_root(format: Format, folder: Dir, run: &RunInfo<'_>, room: &mut Room) -> Result<Files, Error> {
        let root = folder.reopen()?;
        if !folder.make_dir(KEPT, Access::Owner)? {
            return Err(OCCUPIED);
        }
        Files::create(format, root, run, Version::InParts, room, &mut [])
            .inspect(|_| room.divide())
            .inspect_err(|_| _ = folder.remove_dir(KEPT))
    }

    pub fn new(root: Files, run: &RunInfo<'_>) -> Self {
        Self {
            format: if matches!(root, Files::Tree(_)) { Format::Tree } else { Format::Recording },
            root,
            id: RunId::new(run.started_ms, run.pid),
            started_ms: run.started_ms,
            steps: None,
            tokens: None,
            tokens_part: 0,
            pack: Pack::new(),
            part: 0,
            packed_from: 0,
            named_part: None,
            dumps: 0,
            lacks_position: false,
            first_sequence: None,
            budget: 0,
            is_cacheless: false,
            is_retry: false,
            has_noted_stray_write: false,
            begins: Begins::Nothing,
        }
    }

    #[cold]
    #[inline(never)] // Keeps the new store off the stack of every other dump.
    fn open_part(&mut self, account: Account, with: &mut Resources<'_>) -> Result<(), Error> {
        let (room, process) = (&mut *with.room, platform::process_name());
        let info = RunInfo {
            id: self.id.as_str(),
            started_ms: self.started_ms,
            pid: platform::process_id(),
            process: &process,
        };
        let (folder, number) = room.open_part(account)?;
        if account == Account::Tokens {
            self.tokens = Some(Recording::create_in(folder, &info, Version::Whole, room)?);
            self.tokens_part = number;
        } else {
            let files = Files::create(self.format, folder, &info, Version::Whole, room, with.scratch)?;
            let fixed_bytes = room.part_bytes(account);
            self.steps = Some(Steps { files, fixed_bytes, cache_bytes: 0, is_first_step: true, has_overflowed: false });
        }
        Ok(())
    }

    /// Makes sure of a part of tokens that is not full, and charges to it.
    fn prepare_tokens(&mut self, with: &mut Resources<'_>) -> Result<(), Error> {
        with.room.charge(Account::Tokens);
        let is_full = with.room.part_bytes(Account::Tokens) > with.room.budget() / TOKEN_PARTS + with.room.blocks(2);
        if let Some(mut full) = self.tokens.take_if(|_| is_full) {
            with.room.close_part(Account::Tokens, full.end().is_ok());
        }
        with.room.limit_tokens()?;
        if self.tokens.is_none() {
            self.open_part(Account::Tokens, with)?;
        }
        Ok(())
    }

    /// Adds a whole dump to the parts of tokens. The pack before it says which part of steps it is from.
    fn keep(
        &mut self,
        entry: &Entry<'_>,
        data: Option<&Tensor<'_>>,
        with: &mut Resources<'_>,
    ) -> Result<Stored, Error> {
        self.save_pack(with)?;
        self.tokens.as_mut().ok_or(SPENT)?.dump(entry, data, with.reborrow())
    }

    #[inline(never)]
    fn save_pack(&mut self, with: &mut Resources<'_>) -> Result<(), Error> {
        self.prepare_tokens(with)?;
        let (bytes, position) =
            (Tensor::flat(self.pack.bytes()), Position { step: self.packed_from, ..Position::default() });
        let entry = Entry::new(Kind::Inputs, position, PACKED_NAME, Form::Bytes, *bytes.info());
        self.tokens.as_mut().ok_or(SPENT)?.dump(&entry, Some(&bytes), with.reborrow())?;
        self.pack.clear();
        self.packed_from = self.part;
        with.room.note_saved(self.part);
        Ok(())
    }

    /// A pack is saved as late as can be, so that it holds the tokens of many parts: when `write` needs one to go.
    fn saving_first<T>(
        &mut self,
        with: &mut Resources<'_>,
        write: impl Fn(&mut Self, &mut Resources<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match write(self, with) {
            Err(error) if error == UNSAVED => self.save_pack(with).and_then(|()| write(self, with)),
            written => written,
        }
    }

    /// Copies what is to outlive the step.
    fn keep_tokens(
        &mut self,
        entry: &Entry<'_>,
        data: Option<&Tensor<'_>>,
        with: &mut Resources<'_>,
    ) -> Result<(), Error> {
        let has_position = entry.info.tokens().is_some();
        let value = match data.filter(|_| outlives_step(entry.kind, entry.name)) {
            Some(tokens) => {
                self.lacks_position |= entry.name == "input_tokens" && !has_position;
                let Some(value) = tokens.dense_bytes().and_then(Pack::value_of) else {
                    return self.keep(entry, data, with).map(drop);
                };
                Some(value)
            }
            None if self.lacks_position && has_position && entry.kind <= Kind::ChunkOutput => {
                self.lacks_position = false;
                None
            }
            None => return Ok(()),
        };
        while !self.pack.push(entry, value, with.scratch) {
            self.save_pack(with)?;
        }
        Ok(())
    }

    /// Between two steps, closes a part that has had its share.
    fn turn(&mut self, with: &mut Resources<'_>) {
        let begins = core::mem::replace(&mut self.begins, Begins::Nothing);
        let Some(steps) = self.steps.as_mut().filter(|_| begins != Begins::Nothing) else { return };
        (steps.is_first_step, self.lacks_position) = (false, false);
        let grown = with.room.part_bytes(Account::Steps).saturating_sub(steps.fixed_bytes);
        // In one tree, the new files would replace the old.
        let would_replace = begins == Begins::Afresh && self.format == Format::Tree;
        if grown >= with.room.for_steps() / STEP_PARTS || steps.has_overflowed || would_replace {
            let has_ended = steps.files.store().end().is_ok();
            self.steps = None;
            let _ = self.pack.end_part(self.dumps) || self.save_pack(with).is_ok() && self.pack.end_part(self.dumps);
            self.part += 1;
            with.room.close_part(Account::Steps, has_ended);
        }
    }

    /// What is written to the root may make steps go, so their tokens are saved first.
    fn charge_root(&mut self, with: &mut Resources<'_>) -> Result<&mut Files, Error> {
        if self.packed_from < self.part {
            self.save_pack(with)?;
        }
        with.room.charge(Account::Root);
        Ok(&mut self.root)
    }

    fn dump_prompt(
        &mut self,
        entry: &Entry<'_>,
        data: Option<&Tensor<'_>>,
        mut with: Resources<'_>,
    ) -> Result<Stored, Error> {
        let (bytes, half) = (data.map_or(0, Tensor::byte_len) as u64, with.room.budget() / 2);
        let is_first = *self.first_sequence.get_or_insert(entry.position.sequence) == entry.position.sequence;
        if bytes > half {
            Err(SPENT)
        } else if is_first && with.room.part_bytes(Account::Root) + bytes < half {
            self.charge_root(&mut with)?.store().dump(entry, data, with)
        } else {
            self.keep(entry, data, &mut with)
        }
    }

    fn each_store(&mut self, act: &mut dyn FnMut(&mut dyn Store, Account) -> Result<(), Error>) -> Result<(), Error> {
        let steps = self.steps.as_mut().map_or(Ok(()), |steps| act(steps.files.store(), Account::Steps));
        let tokens = self.tokens.as_mut().map_or(Ok(()), |tokens| act(tokens, Account::Tokens));
        steps.and(tokens).and(act(self.root.store(), Account::Root))
    }
}

impl Store for Flight {
    fn dump(&mut self, entry: &Entry<'_>, data: Option<&Tensor<'_>>, mut with: Resources<'_>) -> Result<Stored, Error> {
        self.turn(&mut with);
        let (is_cache, budget) = (entry.kind == Kind::Cache, with.room.budget());
        if budget < self.budget && self.tokens.is_some() {
            // The tokens that are saved may no longer leave room for a step.
            let _ = self.save_pack(&mut with);
        }
        self.is_cacheless &= core::mem::replace(&mut self.budget, budget) == budget;
        if entry.kind == Kind::Prompt {
            return self.dump_prompt(entry, data, with);
        } else if is_cache && self.is_cacheless {
            return Err(NO_CACHES);
        } else if entry.name.bytes().filter(|&byte| byte == b'/').count() > MAX_SUBFOLDERS {
            return Err(Error::new(Cause::TooLong, "with dumpkeep=last, a name may have at most 8 subfolders"));
        }
        if self.steps.is_none() {
            self.saving_first(&mut with, |this, with| this.open_part(Account::Steps, with))?;
        }
        if !core::mem::take(&mut self.is_retry) {
            self.keep_tokens(entry, data, &mut with)?;
        }

        let before = with.room.part_bytes(Account::Steps);
        let stored = self.saving_first(&mut with, |this, with| {
            with.room.charge(Account::Steps);
            this.steps.as_mut().ok_or(SPENT)?.files.store().dump(entry, data, with.reborrow())
        });
        self.is_retry = stored.is_err_and(|error| platform::is_closed(&error));
        let steps = self.steps.as_mut().ok_or(SPENT)?;
        let bytes = with.room.part_bytes(Account::Steps).saturating_sub(before);
        if is_cache && steps.is_first_step {
            steps.cache_bytes += if stored.is_ok() { bytes } else { data.map_or(0, Tensor::byte_len) as u64 };
            let has_layout = entry.info.tokens().is_some() || with.raw_caches.is_some();
            if has_layout && self.format == Format::Recording && stored == Ok(Stored::Plainly) {
                steps.fixed_bytes += bytes;
            }
        }
        match stored {
            Ok(_) => self.dumps += u64::from(!outlives_step(entry.kind, entry.name)),
            Err(error) if error.cause() == Cause::BudgetSpent => {
                steps.has_overflowed = true;
                // Where it is the other dumps that do not fit, as in a long prefill, the next step may.
                if steps.is_first_step && steps.cache_bytes > with.room.for_steps() / 2 {
                    self.is_cacheless = true;
                }
            }
            Err(_) => {}
        }
        // The part that says so will go.
        if matches!(&steps.files, Files::Recording(part) if part.has_met_stray_write)
            && !core::mem::replace(&mut self.has_noted_stray_write, true)
            && let Ok(Files::Recording(root)) = self.charge_root(&mut with)
        {
            root.note_stray_write(entry, with.room);
        }
        stored
    }

    fn fact(&mut self, key: &str, value: &str, room: &mut Room) -> Result<(), Error> {
        if room.part_bytes(Account::Root) > room.budget() / 8 * 5 {
            return Err(SPENT);
        }
        let with = &mut Resources { room, scratch: &mut [0; HEAD_BUFFER], raw_caches: None };
        self.charge_root(with)?.store().fact(key, value, with.room)
    }

    /// With no room, the counts are kept in place, and the root does not grow with them.
    fn drops(&mut self, drops: &Drops, _: &mut Room) -> Result<(), Error> {
        self.root.store().drops(drops, &mut Room::new(None, 0))
    }

    fn end(&mut self) -> Result<(), Error> {
        // Nothing else would show that a copy lacks the newest steps.
        if self.steps.is_some() && self.named_part != Some(self.part) {
            let mut number = heapless::String::<20>::new();
            let _ = write!(number, "{}", self.part);
            self.root.store().fact(LAST_PART_FACT, &number, &mut Room::new(None, u64::MAX))?;
            self.named_part = Some(self.part);
        }
        self.each_store(&mut |store, _| store.end())
    }

    fn reopen(&mut self, root: Dir) -> Result<(), Error> {
        let numbers = [self.part, self.tokens_part];
        self.each_store(&mut |store, account| {
            let number = numbers.get(account as usize);
            store.reopen(number.map_or_else(|| root.reopen(), |&number| open_folder(&root, account, number))?)
        })
    }

    fn is_deleted(&self) -> bool {
        self.root.is_deleted() || self.steps.as_ref().is_some_and(|steps| steps.files.is_deleted())
    }
}
