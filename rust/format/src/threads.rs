//! Threads that live for one call. A lasting pool would not survive `fork`.

use std::sync::{Mutex, PoisonError};
use std::thread;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `work` on every job, on this thread and up to `threads - 1` others.
///
/// After a failure no job is started, and the error is that of the earliest job that failed.
pub fn try_for_each<J: Send, E: Send>(
    threads: usize,
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let shared = Mutex::new((jobs.enumerate(), None::<(usize, E)>));
    let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    let next_job = || match &mut *lock() {
        (jobs, None) => jobs.next(),
        _ => None,
    };
    let run = || {
        while let Some((number, job)) = next_job() {
            if let Err(error) = work(job) {
                let failure = &mut lock().1;
                if failure.as_ref().is_none_or(|earlier| number < earlier.0) {
                    *failure = Some((number, error));
                }
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // If no thread can be had, this one does the work.
            let _ = thread::Builder::new().spawn_scoped(scope, run);
        }
        run();
    });
    lock().1.take().map_or(Ok(()), |(_, error)| Err(error))
}
