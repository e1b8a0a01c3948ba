//! What a format has to do, once it has filled a catalog.

use std::any::Any;

use anyhow::Result;

use super::catalog::{Dump, Problems};
use super::details::{Details, Loaded};

pub trait Source: Any + Send + Sync {
    fn describe(&self, dump: &Dump) -> Result<Details>;
    fn load(&self, dump: &Dump) -> Result<Loaded<'static>>;

    /// Adds the files that the writer began and never committed.
    fn find_uncommitted(&self, _: &mut Problems) -> Result<()> {
        Ok(())
    }
}
