//! Reading many dumps at once, on as many threads as the heap has room for.

use anyhow::Result;
use llmdump::Kind;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::details::MAX_BUILT_ON_HEAP;
use super::{Dump, Format, Run, Stored};
use crate::progress::Progress;

/// Half of the tool's 256 MiB. The rest is for the catalog.
const HEAP_BYTES: usize = 128 << 20;

/// How many results are worth holding at once.
pub const BATCH: usize = 1024;

impl Run {
    /// Threads to load and convert `dumps` on. Making a crowd take turns would not do: an allocator keeps what each
    /// thread has freed.
    pub fn workers(&self, dumps: &[&Dump]) -> Result<ThreadPool> {
        Ok(ThreadPoolBuilder::new()
            .num_threads(self.room_for_threads(dumps).min(rayon::current_num_threads()))
            .build()?)
    }

    fn room_for_threads(&self, dumps: &[&Dump]) -> usize {
        let is_rebuilt = |dump: &Dump| {
            self.catalog.format == Format::Recording && dump.kind == Kind::Cache && dump.stored == Stored::Data
        };
        let bytes = |dump: &&Dump| self.source.describe(dump).ok()?.info().byte_len();
        let largest = dumps.par_iter().filter(|dump| is_rebuilt(dump)).filter_map(bytes).max().unwrap_or(0);
        // A thread may hold a rebuilt cache, and its conversion.
        HEAP_BYTES / (largest.min(MAX_BUILT_ON_HEAP) + MAX_BUILT_ON_HEAP)
    }

    /// Does `work` on several threads, and hands the results to `take` in order.
    pub fn for_each_in_order<'a, T: Send>(
        &self,
        dumps: &[&'a Dump],
        progress: &Progress,
        work: impl Fn(&'a Dump) -> T + Sync,
        mut take: impl FnMut(&'a Dump, T) -> Result<()>,
    ) -> Result<()> {
        let workers = self.workers(dumps)?;
        for batch in dumps.chunks(BATCH) {
            let results: Vec<_> = workers.install(|| batch.par_iter().map(|dump| work(dump)).collect());
            batch.iter().zip(results).try_for_each(|(dump, result)| take(dump, result))?;
            progress(batch.len() as u64);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use llmdump::settings::Key;
    use llmdump::{Dumper, Tensor, TokenAxis};

    use super::*;

    #[test]
    fn large_caches_get_fewer_threads_however_many_cores_there_are() {
        let (folder, dumper) = (tempfile::tempdir().unwrap(), Dumper::new());
        for (key, value) in [(Key::Dir, folder.path().to_str().unwrap()), (Key::Format, "recording"), (Key::Level, "2")]
        {
            dumper.pin(key, value).unwrap();
        }
        dumper.dump(Kind::Inputs, "input", 1).unwrap();
        let bytes = vec![0u8; 10 << 20];
        let cache = Tensor::new(&bytes, &[10, 1 << 20]).unwrap().with_tokens(TokenAxis::new(0, 0));
        dumper.dump(Kind::Cache, "keys", cache).unwrap();
        dumper.close().unwrap();

        let run = Run::open(folder.path(), None).unwrap();
        let dumps: Vec<_> = run.dumps().iter().collect();
        let many_cores = ThreadPoolBuilder::new().num_threads(32).build().unwrap();
        let threads = |dumps| many_cores.install(|| run.workers(dumps).unwrap().current_num_threads());
        assert_eq!((threads(&dumps[..1]), threads(&dumps)), (8, 4));
    }
}
