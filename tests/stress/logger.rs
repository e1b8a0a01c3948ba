//! Dumps from inside the log callback.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use llmdump::Dumper;
use llmdump::settings::Key;

use crate::audit::Audit;
use crate::harness::{isolated, size};
use crate::script::{Ledger, Nth, Outcome, dumper_in};
use crate::support::{FORMATS, ON_LOG, take_log};

/// Hands out the script's dumps to whoever asks, be it a logger.
pub struct Player {
    pub dumper: Dumper,
    pub ledger: Ledger,
    next: AtomicUsize,
    pub by_logger: AtomicUsize,
}

impl Player {
    /// Echo is on, so every dump logs.
    pub fn new(folder: &str, format: &str, dumps: usize) -> &'static Self {
        take_log();
        let (dumper, ledger) = (dumper_in(folder, format), Ledger::new(dumps));
        dumper.pin(Key::Echo, "2").unwrap();
        Box::leak(Box::new(Self { dumper, ledger, next: AtomicUsize::new(0), by_logger: AtomicUsize::new(0) }))
    }

    fn dump_next(&self) -> Option<Nth> {
        let dump = self.ledger.get(self.next.fetch_add(1, SeqCst))?;
        self.ledger.dump(&self.dumper, dump);
        Some(dump)
    }

    /// Dumps until none is left, and once more for each message that this thread logs.
    pub fn play(&'static self, after_each: impl Fn(Nth)) {
        ON_LOG.set(Some(Box::new(|| _ = self.dump_next().inspect(|_| _ = self.by_logger.fetch_add(1, SeqCst)))));
        log::info!("a message of the program's own");
        while let Some(dump) = self.dump_next() {
            after_each(dump);
            take_log();
        }
    }

    pub fn audit(&self, folder: &str) -> Audit {
        self.dumper.close().unwrap();
        self.ledger.assert_only_bad_names_failed();
        assert!(self.by_logger.load(SeqCst) as u64 > self.ledger.count(Outcome::Acknowledged) / 4);
        let audit = Audit::of(&[folder], &self.ledger);
        audit.assert_complete(&self.ledger).assert_drops_counted(&self.ledger).assert_clean();
        audit
    }
}

#[test]
fn loggers_on_many_threads_may_dump_while_runs_open_and_close() {
    isolated(|| {
        for format in FORMATS {
            let player = Player::new(format, format, size(400, 20_000));
            // The next dump then opens a run, which is logged too.
            let close_now_and_then = |dump: Nth| {
                if dump.0 % 37 < 3 {
                    player.dumper.close().unwrap();
                }
            };
            thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| player.play(close_now_and_then))));
            let runs = player.audit(format).runs.len();
            eprintln!("logger: {:?} dumps from the callback, in {runs} runs of a {format}", player.by_logger);
        }
    });
}
