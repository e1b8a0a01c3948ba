//! The one dumper that is never dropped, and so has its run ended when the process exits or the
//! library is unloaded.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::Dumper;
use crate::platform::{self, Holder};

pub(crate) static PROCESS_DUMPER: Dumper = Dumper::new();

/// Called with the lock of `dumper` held, once it has a run. Off thus registers nothing.
pub(super) fn arrange_exit(dumper: &Dumper) {
    static IS_ARRANGED: AtomicBool = AtomicBool::new(false);

    extern "C" fn end_run() {
        let _ = PROCESS_DUMPER.lock.with(|dispatcher| dispatcher.keeper.exit());
    }

    extern "C" fn close_run() {
        let _ = PROCESS_DUMPER.lock.with(|dispatcher| dispatcher.keeper.unload());
    }

    // Bare metal has no exit, and should not pay for this dumper unless it uses it.
    if cfg!(feature = "os") && core::ptr::eq(dumper, &PROCESS_DUMPER) && !IS_ARRANGED.load(Relaxed) {
        IS_ARRANGED.store(true, Relaxed);
        platform::at_exit(end_run);
        platform::at_unload(Holder::Dumper, close_run);
    }
}
