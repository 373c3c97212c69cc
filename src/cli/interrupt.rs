//! Ctrl-C. The first ends a search with what it has. Any other ends the process, and leaves no file half written.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use signal_hook::{consts::SIGINT, low_level::emulate_default_handler};

use super::files;

/// `timeout` and `sudo` pass one interruption on twice, to the process and to its group.
const ECHO: Duration = Duration::from_millis(100);

static IS_HEEDED: AtomicBool = AtomicBool::new(false);
static INTERRUPTED: OnceLock<Instant> = OnceLock::new();

pub fn install() {
    // Where no handler can be set, Ctrl-C simply ends the process.
    let _ = ctrlc::set_handler(|| {
        if !IS_HEEDED.load(Relaxed) || INTERRUPTED.get_or_init(Instant::now).elapsed() > ECHO {
            // A shell leaves its loop only if the signal itself ended the program.
            files::abandon_drafts(|| drop(emulate_default_handler(SIGINT)));
        }
    });
}

/// From now on the first Ctrl-C only notes its moment here, and the caller must look at that.
pub fn heed() -> &'static OnceLock<Instant> {
    IS_HEEDED.store(true, Relaxed);
    &INTERRUPTED
}
