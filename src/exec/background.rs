//! Slow work that must neither block the runtime nor be cut short when the process exits.

use std::{
    io,
    sync::{Mutex, Once},
    thread::{Builder, JoinHandle},
};

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::mutex::locked;

static THREADS: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

/// If no thread can be started, `work` is dropped.
pub(super) fn spawn(work: impl FnOnce() + Send + 'static) {
    static AT_EXIT: Once = Once::new();
    // SAFETY: `join_all` takes no arguments, and does not unwind.
    AT_EXIT.call_once(|| _ = unsafe { nix::libc::atexit(join_all) });
    let thread = Builder::new().spawn(work);
    let mut threads = locked(&THREADS);
    threads.retain(|thread| !thread.is_finished());
    threads.extend(thread);
}

/// `work` is told to stop when the future is dropped.
pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
) -> io::Result<T> {
    let (stop, (done, result)) = (CancellationToken::new(), oneshot::channel());
    let _stop_on_drop = stop.clone().drop_guard();
    spawn(move || _ = done.send(work(&stop)));
    result.await.map_err(|_| io::Error::other("no thread could be started"))
}

extern "C" fn join_all() {
    // The lock is free during each wait, since one piece of work may start another.
    let next = || locked(&THREADS).pop();
    while let Some(thread) = next() {
        _ = thread.join();
    }
}
