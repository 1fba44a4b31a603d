//! Threads that live for one call. A lasting pool would not survive `fork`.

use std::sync::{Mutex, PoisonError, mpsc};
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

/// Runs `work` on `0..jobs` on all cores, and hands this thread's `take` the results in order.
///
/// Only a few results wait at a time. The first error stops the rest.
pub fn map_in_order<T: Send, E>(
    jobs: usize,
    work: impl Fn(usize) -> T + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let (lanes, work) = (cores().min(jobs), &work);
    thread::scope(|scope| {
        let start = |lane| {
            let (sender, receiver) = mpsc::sync_channel(4);
            let run = move || {
                (lane..jobs)
                    .step_by(lanes)
                    .all(|job| sender.send(work(job)).is_ok())
            };
            // If no thread can be had, the lane is closed, and this thread does its work.
            let _ = thread::Builder::new().spawn_scoped(scope, run);
            receiver
        };
        let results: Vec<_> = (0..lanes).map(start).collect();
        (0..jobs)
            .try_for_each(|job| take(results[job % lanes].recv().unwrap_or_else(|_| work(job))))
    })
}
