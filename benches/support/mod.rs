//! Times contenders against each other within one run.

use std::time::{Duration, Instant};

/// One way to do the work. It returns the time of one round, so that it can leave its set-up out.
pub type Contender<'a> = &'a mut dyn FnMut() -> Duration;

/// How long `work` takes.
pub fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The median seconds of each contender. They take turns, so that all meet the same noise.
pub fn race<const N: usize>(rounds: usize, mut contenders: [Contender<'_>; N]) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            times.push(contender());
        }
    }
    times.map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64()
    })
}
