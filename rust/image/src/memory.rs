//! Keeps decoding within the process's limit on memory (`ulimit -v` or `-d`), if it has one.
//!
//! A failed allocation aborts the process, and the codecs allocate what an image's header asks for.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::BadImage;

const MIB: usize = 1 << 20;
/// Left for small allocations, and for other threads.
const MARGIN: usize = 16 * MIB;
/// A thread's stack, and the address space that glibc sets aside for its allocations.
const THREAD_BYTES: usize = 68 * MIB;

/// The MiB that are reserved. The high half is a process id, so a forked child starts from none.
static RESERVED: AtomicU64 = AtomicU64::new(0);

/// Hold it until the memory is allocated. A thread holds one at a time, or it could wait for itself.
#[must_use]
pub struct Reservation(u64);

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.0 > 0 {
            RESERVED.fetch_sub(self.0, SeqCst);
        }
    }
}

/// Waits while other threads' reservations are in the way.
pub fn reserve(bytes: usize) -> Result<Reservation, BadImage> {
    loop {
        let seen = RESERVED.load(SeqCst);
        let Some(room) = (bytes >= MIB).then(room).flatten() else {
            return Ok(Reservation(0));
        };
        let process = u64::from(std::process::id()) << 32;
        let others = Some(seen ^ process).filter(|mib| mib >> 32 == 0);
        let (others, own) = (others.unwrap_or(0), bytes.div_ceil(MIB) as u64);
        if others + own <= (room.saturating_sub(MARGIN) / MIB) as u64 {
            let wanted = process | (others + own);
            if RESERVED.compare_exchange(seen, wanted, SeqCst, SeqCst) == Ok(seen) {
                return Ok(Reservation(own));
            }
        } else if others == 0 {
            return Err(BadImage::NoMemory(bytes));
        } else {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// As many as leave most of the room for images.
pub fn affordable_threads() -> usize {
    room().map_or(usize::MAX, |room| (room / 3 / THREAD_BYTES).max(1))
}

/// The bytes left under the limits, if there are any.
#[cfg(target_os = "linux")]
fn room() -> Option<usize> {
    use rustix::process::{Resource, getrlimit};

    // Each limit, and the column of `statm` that counts against it.
    let room = |(resource, column)| {
        let limit = getrlimit(resource).current? as usize;
        let pages = std::fs::read_to_string("/proc/self/statm").ok()?;
        let pages: usize = pages.split(' ').nth(column)?.parse().ok()?;
        Some(limit.saturating_sub(pages * rustix::param::page_size()))
    };
    let limits = [(Resource::As, 0), (Resource::Data, 5)];
    limits.into_iter().filter_map(room).min()
}

#[cfg(not(target_os = "linux"))]
fn room() -> Option<usize> {
    None
}
