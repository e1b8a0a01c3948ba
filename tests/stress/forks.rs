//! Forks, while other threads are in the middle of dumps.

use std::sync::Barrier;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use crate::audit::Audit;
use crate::harness::{isolated, limit_time, size};
use crate::script::{Ledger, Nth, PER_STEP, dumper_in};
use crate::support::{Child, FORMATS};

const THREADS: usize = 3;
/// Each fork comes with a step for each of the child's two threads, one for its own child, and some for the parent.
const STEPS_A_FORK: usize = 12;

#[test]
fn parent_children_and_grandchildren_each_keep_a_whole_run() {
    isolated(|| {
        for format in FORMATS {
            let forks = size(8, 200);
            let (dumper, ledger) = (dumper_in(format, format), Ledger::new(forks * STEPS_A_FORK * PER_STEP));
            let play_step = |step: usize| ledger.play(&dumper, step * PER_STEP..(step + 1) * PER_STEP);
            let [next, allowed] = [3 * forks * PER_STEP; 2].map(AtomicUsize::new);
            let (done, started) = (AtomicBool::new(false), Barrier::new(THREADS + 1));
            let keep_lock_busy = || {
                started.wait();
                while !done.load(SeqCst) {
                    match next.fetch_update(SeqCst, SeqCst, |next| (next < allowed.load(SeqCst)).then_some(next + 1)) {
                        Ok(dump) => _ = ledger.dump(&dumper, Nth(dump)),
                        Err(_) => _ = dumper.status(),
                    }
                }
            };
            let child = |fork: usize| {
                limit_time();
                // Both find the lock as the fork left it, and one may have the id of the thread that held it.
                thread::scope(|scope| (0..2).for_each(|own| _ = scope.spawn(move || play_step(3 * fork + own))));
                let grandchild = Child::start(|| {
                    limit_time();
                    play_step(3 * fork + 2);
                });
                assert_eq!(grandchild.wait(), Ok(0));
                dumper.close().unwrap();
            };
            ledger.dump(&dumper, Nth(next.fetch_add(1, SeqCst)));
            let exits: Vec<_> = thread::scope(|scope| {
                (0..THREADS).for_each(|_| _ = scope.spawn(keep_lock_busy));
                // A thread that is still starting may hold a lock of `std`, which a child would need.
                started.wait();
                let fork = |fork| {
                    let before = allowed.fetch_add((STEPS_A_FORK - 3) * PER_STEP, SeqCst);
                    while next.load(SeqCst) <= before {
                        thread::yield_now();
                    }
                    Child::start(|| child(fork)).wait()
                };
                let exits = (0..forks).map(fork).collect();
                done.store(true, SeqCst);
                exits
            });
            dumper.close().unwrap();
            assert_eq!(exits, vec![Ok(0); forks]);
            ledger.assert_only_bad_names_failed();

            let audit = Audit::of(&[format], &ledger);
            audit.assert_complete(&ledger).assert_drops_counted(&ledger);
            // Whose each dump is: 0 for the parent, then each child and its child.
            let owner = |step: usize| if step < 3 * forks { 1 + step / 3 * 2 + step % 3 / 2 } else { 0 };
            let mut owners = vec![None; audit.runs.len()];
            for (dump, found) in ledger.all().filter_map(|dump| Some((dump, audit.found[dump.0]?))) {
                assert_eq!(*owners[found.run].get_or_insert(owner(dump.step())), owner(dump.step()), "{dump:?}");
            }
            let ended = audit.runs.iter().filter(|run| run.ended).count();
            assert_eq!((audit.runs.len(), ended), (1 + 2 * forks, 1 + forks));
            eprintln!("forks: {forks} children and as many grandchildren of a {format}");
        }
    });
}
