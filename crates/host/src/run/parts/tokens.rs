//! What outlives a step: its tokens, packed or copied, and the prompts after the first.

use std::sync::Arc;

use anyhow::{Context, Result};
use llmdump::store::Entry;
use llmdump::store::recording::parts::{PACKED_NAME, Packed, unpack};
use llmdump::{Form, Kind, TensorInfo, TokenAxis};

use crate::run::catalog::{Catalog, Dump, Stored};
use crate::run::details::{Details, Loaded};
use crate::run::source::Source;
use crate::run::token_list::INPUT_TOKENS;

enum Held {
    /// The number of its layout, and its bytes.
    Packed(usize, [u8; 8]),
    /// Its locator in the recording.
    Copied(u64),
}

/// One part of tokens. A dump's locator is its index in `held`.
pub struct Tokens {
    recording: Arc<dyn Source>,
    /// With the token axis, where that is not the recording's or the layout's.
    held: Vec<(Held, Option<TokenAxis>)>,
    layouts: Vec<Details>,
}

impl Tokens {
    /// Leaves out what the parts of steps from `oldest` on still hold. `given_up` is the last part before those that is
    /// known of, and how many dumps have gone with it and the earlier ones.
    pub fn read(
        (mut catalog, recording): (Catalog, Arc<dyn Source>),
        oldest: u64,
        given_up: &mut Option<(u64, u64)>,
    ) -> (Catalog, Self) {
        let (mut this, mut is_gone) = (Self { recording, held: Vec::new(), layouts: Vec::new() }, false);
        for dump in std::mem::take(&mut catalog.dumps) {
            if dump.kind != Kind::Inputs || catalog.name(&dump) != PACKED_NAME {
                if is_gone || dump.kind == Kind::Prompt {
                    catalog.dumps.push(Dump { locator: this.held.len() as u64, ..dump });
                    this.held.push((Held::Copied(dump.locator), None));
                }
                continue;
            }
            let mut part = dump.step;
            let unpacked = this.recording.load(&dump).and_then(|pack| {
                let take = |packed: Packed<'_>| match packed {
                    _ if part >= oldest => {}
                    Packed::Dump(entry, bytes) => this.add(&mut catalog, entry, bytes),
                    Packed::EndOfPart(count) => (*given_up, part) = (Some((part, count)), part + 1),
                };
                unpack(pack.bytes(), take).context("it is damaged")
            });
            if let Err(error) = &unpacked {
                catalog.problems.add(format_args!("{PACKED_NAME} at byte {}", dump.locator), error);
            }
            is_gone = part < oldest;
        }
        (catalog, this)
    }

    fn add(&mut self, catalog: &mut Catalog, entry: &Entry<'_>, bytes: Option<[u8; 8]>) {
        let Some(bytes) = bytes else { return self.place_tokens(catalog, entry) };
        let Ok(layout) = TensorInfo::new(entry.info.dtype(), entry.info.shape()) else { return };
        // Nearly all have one of two.
        let is_same = |known: &Details| known.form == entry.form && known.info() == layout;
        let recent = self.layouts.iter().enumerate().rev().take(8).find(|(_, known)| is_same(known));
        let number = recent.map(|(number, _)| number).unwrap_or_else(|| {
            self.layouts.push(Details::new(entry.form, layout));
            self.layouts.len() - 1
        });
        catalog.add(entry.kind, entry.position, entry.name, entry.form, Stored::Data, self.held.len() as u64);
        self.held.push((Held::Packed(number, bytes), entry.info.tokens()));
    }

    /// Gives a step's `input_tokens` the position that only `tensor`, which is gone, had.
    fn place_tokens(&mut self, catalog: &Catalog, tensor: &Entry<'_>) {
        let step = |dump: &&Dump| (dump.sequence, dump.step) == (tensor.position.sequence, tensor.position.step);
        let mut earlier = catalog.dumps.iter().rev().take_while(step);
        let Some(dump) = earlier.find(|dump| catalog.name(dump) == INPUT_TOKENS) else { return };
        let (Some(marked), Ok(details)) = (tensor.info.tokens(), self.describe(dump)) else { return };
        let (info, rows) = (details.info(), tensor.info.shape()[marked.axis]);
        let Some(axis) = info.shape().iter().rposition(|&size| size == info.elements()) else { return };
        let placed = TokenAxis::new(axis, marked.first_position);
        self.held[dump.locator as usize].1 = match info.elements() {
            _ if matches!(details.form, Form::Text | Form::Bytes) => None,
            count if count == rows - marked.padding_before - marked.padding_after => Some(placed),
            count => (count == rows).then(|| placed.padded(marked.padding_before, marked.padding_after)),
        };
    }

    fn get(&self, dump: &Dump) -> Result<&(Held, Option<TokenAxis>)> {
        self.held.get(dump.locator as usize).context("no part holds it")
    }
}

impl Source for Tokens {
    fn describe(&self, dump: &Dump) -> Result<Details> {
        let (held, axis) = self.get(dump)?;
        let details = match *held {
            Held::Packed(layout, _) => self.layouts[layout].clone(),
            Held::Copied(locator) => self.recording.describe(&Dump { locator, ..*dump })?,
        };
        let Some(axis) = axis else { return Ok(details) };
        let layout = TensorInfo::new(details.info().dtype(), details.info().shape())?.with_tokens(*axis)?;
        details.reshaped(layout)
    }

    fn load(&self, dump: &Dump) -> Result<Loaded<'static>> {
        let details = self.describe(dump)?;
        match self.get(dump)?.0 {
            Held::Packed(_, bytes) => {
                let bytes = details.info().byte_len().and_then(|length| bytes.get(..length));
                Loaded::new(details, bytes.context("it is too long to be packed")?.to_vec())
            }
            Held::Copied(locator) => self.recording.load(&Dump { locator, ..*dump })?.described_as(details),
        }
    }
}
