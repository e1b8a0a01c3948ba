//! Reading many dumps at once, on as many threads as the heap has room for.

use anyhow::Result;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::bytes::MAX_ON_HEAP;
use super::{Dump, Run};
use crate::progress::Progress;

/// Half of the tool's 256 MiB. The rest is for the catalog.
const HEAP_BYTES: usize = 128 << 20;

/// How many results are worth holding at once.
pub const BATCH: usize = 1024;

impl Run {
    /// Threads to load and convert dumps on. Making a crowd take turns would not do: an allocator keeps what each
    /// thread has freed.
    pub(crate) fn workers(&self) -> Result<ThreadPool> {
        // A thread may hold a dump, and its conversion.
        let room = HEAP_BYTES / (self.catalog.largest.min(MAX_ON_HEAP as u64) as usize + MAX_ON_HEAP);
        Ok(ThreadPoolBuilder::new().num_threads(room.min(rayon::current_num_threads())).build()?)
    }

    /// Does `work` on several threads, and hands the results to `take` in order.
    pub fn for_each_in_order<'a, T: Send>(
        &self,
        dumps: &[&'a Dump],
        progress: &Progress,
        work: impl Fn(&'a Dump) -> T + Sync,
        mut take: impl FnMut(&'a Dump, T) -> Result<()>,
    ) -> Result<()> {
        let workers = self.workers()?;
        for batch in dumps.chunks(BATCH) {
            let results: Vec<_> = workers.install(|| batch.par_iter().map(|dump| work(dump)).collect());
            self.require_unchanged()?;
            batch.iter().zip(results).try_for_each(|(dump, result)| take(dump, result))?;
            progress(batch.len() as u64);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use llmdump::settings::Key;
    use llmdump::{Dumper, Kind, Tensor, TokenAxis};

    use super::*;

    #[test]
    fn large_caches_get_fewer_threads_however_many_cores_there_are() {
        let (folder, dumper) = (tempfile::tempdir().unwrap(), Dumper::new());
        for (key, value) in [(Key::Dir, folder.path().to_str().unwrap()), (Key::Format, "recording"), (Key::Level, "2")]
        {
            dumper.pin(key, value).unwrap();
        }
        dumper.dump(Kind::Inputs, "input", 1).unwrap();
        let many_cores = ThreadPoolBuilder::new().num_threads(32).build().unwrap();
        let threads = || many_cores.install(|| Run::open(folder.path(), None).unwrap().workers().unwrap());
        assert_eq!(threads().current_num_threads(), 7);
        let bytes = vec![0u8; 10 << 20];
        let cache = Tensor::new(&bytes, &[10, 1 << 20]).unwrap().with_tokens(TokenAxis::new(0, 0));
        dumper.dump(Kind::Cache, "keys", cache).unwrap();
        dumper.close().unwrap();
        assert_eq!(threads().current_num_threads(), 4);
    }
}
