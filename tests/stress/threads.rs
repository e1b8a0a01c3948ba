//! Eight threads dump while the settings change under them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};
use std::{fs, thread};

use llmdump::settings::Key;
use llmdump::{Dumper, Kind};

use crate::audit::{Audit, Found, Held};
use crate::harness::{Random, isolated, open_descriptors, resident, size};
use crate::script::{KV, Ledger, Nth, Outcome};
use crate::support::set_env;

const THREADS: usize = 8;
const FOLDERS: [&str; 3] = ["a", "b", "c"];
const PROPERTIES: &str = "properties";

/// Each setting that flips, with the values that it takes in turn.
const FLIPS: [(Key, &[&str]); 5] = [
    (Key::Level, &["2", "1", "2", "0", "2", "2"]),
    (Key::Dir, &FOLDERS),
    (Key::Format, &["tree", "recording"]),
    (Key::Names, &["*", "*,-extra"]),
    (Key::Data, &["full", "summary", "full", "nan", "full", "full"]),
];

/// The value of each of [`FLIPS`].
#[derive(Clone, Copy, Debug)]
struct Settings([&'static str; FLIPS.len()]);

impl Settings {
    /// Whether a dump made under these settings should have come to this.
    fn explain(self, dump: Nth, outcome: Outcome, found: Option<Found>, audit: &Audit) -> bool {
        let [level, folder, format, names, data] = self.0;
        let is_left_out =
            level == "0" || level == "1" && dump.kind() == Kind::Cache || names != "*" && dump.name() == "extra";
        match found {
            None if outcome == Outcome::Refused => !is_left_out && dump.is_bad(),
            None => is_left_out,
            Some(Found { run, held }) => {
                let run = &audit.runs[run];
                !is_left_out
                    && run.folder.starts_with(folder)
                    && run.is_tree == (format == "tree")
                    && (held == Held::Summary) == (data != "full")
            }
        }
    }
}

/// Changes one setting at a time, through the properties file or by a pin.
struct Flipper {
    random: Random,
    turns: [usize; FLIPS.len()],
    in_file: Settings,
    history: Vec<Settings>,
}

impl Flipper {
    fn new() -> Self {
        let first = Settings(FLIPS.map(|(_, values)| values[0]));
        let flipper = Self { random: Random::new(), turns: [0; FLIPS.len()], in_file: first, history: vec![first] };
        flipper.write_file();
        flipper
    }

    fn write_file(&self) {
        let lines = FLIPS.iter().zip(self.in_file.0).map(|((key, _), value)| format!("{}={value}\n", key.property()));
        fs::write("new", lines.collect::<String>()).unwrap();
        fs::rename("new", PROPERTIES).unwrap();
    }

    fn flip(&mut self, dumper: &Dumper) {
        let which = self.random.below(FLIPS.len());
        let ((key, values), mut next) = (FLIPS[which], *self.history.last().unwrap());
        self.turns[which] += 1;
        next.0[which] = values[self.turns[which] % values.len()];
        self.history.push(next);
        if self.random.below(2) == 0 {
            dumper.pin(key, next.0[which]).unwrap();
        } else {
            self.in_file.0[which] = next.0[which];
            self.write_file();
            dumper.unpin(key);
        }
    }
}

#[test]
fn every_dump_is_where_the_settings_of_its_moment_put_it_and_memory_stays_flat() {
    isolated(|| {
        let (calls, calls_a_flip, least_stored) = size((6000, 60, 2000), (1_750_000, 1000, 1_000_000));
        set_env("LLMDUMP_PROPS", PROPERTIES);
        let (flipper, ledger, descriptors) = (Mutex::new(Flipper::new()), Ledger::new(calls), open_descriptors());
        let dumper = Dumper::new();
        dumper.pin(Key::Kv, KV).unwrap();
        // For each call, the flips that were done before it and the flips that had begun after it.
        let moments: Vec<[AtomicUsize; 2]> = (0..calls).map(|_| [usize::MAX; 2].map(AtomicUsize::new)).collect();
        let [next, begun, done] = [0; 3].map(AtomicUsize::new);
        let warm = OnceLock::new();
        let work = || {
            while let Some(Nth(dump)) = ledger.get(next.fetch_add(1, SeqCst)) {
                if dump % calls_a_flip == calls_a_flip - 1 {
                    let mut flipper = flipper.lock().unwrap();
                    begun.fetch_add(1, SeqCst);
                    flipper.flip(&dumper);
                    done.fetch_add(1, SeqCst);
                }
                if dump == calls / 4 {
                    warm.get_or_init(|| resident().0);
                }
                moments[dump][0].store(done.load(SeqCst), SeqCst);
                ledger.dump(&dumper, Nth(dump));
                moments[dump][1].store(begun.load(SeqCst), SeqCst);
            }
        };
        thread::scope(|scope| (0..THREADS).for_each(|_| _ = scope.spawn(work)));
        let growth = resident().1.saturating_sub(*warm.get().unwrap());
        let status = dumper.status();
        dumper.close().unwrap();
        assert_eq!(open_descriptors(), descriptors);

        let (audit, history) = (Audit::of(&FOLDERS, &ledger), flipper.into_inner().unwrap().history);
        audit.assert_drops_counted(&ledger).assert_clean();
        for (dump, [first, last]) in ledger.all().zip(moments) {
            let (outcome, found) = (ledger.outcome(dump), audit.found[dump.0]);
            let possible = &history[first.into_inner()..=last.into_inner()];
            let is_explained = possible.iter().any(|settings| settings.explain(dump, outcome, found, &audit));
            assert!(is_explained, "{dump:?} is {outcome:?} and {found:?} under {possible:?}");
        }
        let stored = audit.found.iter().flatten().count() as u64;
        eprintln!(
            "threads: {stored} dumps and {} drops in {} runs over {} flips; the peak of memory rose by {} KiB",
            status.drops.total(),
            audit.runs.len(),
            history.len() - 1,
            growth >> 10
        );
        assert_eq!((status.dumps, status.drops.total()), (stored, audit.refused + audit.replaced));
        assert!(stored >= least_stored);
        // An emulator's own memory counts too, and the quick size runs under one.
        assert!(growth < size(16 << 20, 4 << 20));
    });
}
