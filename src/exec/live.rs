//! Shows a command's output while it runs: soon, without keys, and only so much however fast it comes.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::{history::REMARK, secrets::Secrets};

const INTERVAL: Duration = Duration::from_millis(100);
/// Of what comes in one interval, only so much of the end is shown.
const PIECE_BYTES: usize = 4096;

pub(crate) type Viewer = Box<dyn Fn(String) + Send + Sync>;

pub(super) struct Live {
    viewer: Viewer,
    secrets: Secrets,
    unshown: Vec<u8>,
    is_cut: bool,
    has_news: bool,
    due: Instant,
}

impl Live {
    pub(super) fn new(viewer: Viewer, secrets: Secrets) -> Self {
        Self { viewer, secrets, unshown: Vec::new(), is_cut: false, has_news: false, due: Instant::now() }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.is_cut |= self.unshown.len() + bytes.len() > PIECE_BYTES;
        self.unshown.extend_from_slice(&bytes[bytes.len().saturating_sub(PIECE_BYTES)..]);
        self.unshown.drain(..self.unshown.len().saturating_sub(PIECE_BYTES));
        self.has_news = true;
        if Instant::now() >= self.due {
            self.show_what_is_whole();
        }
    }

    /// Never ready while there is nothing to show.
    pub(super) async fn show_when_due(&mut self) {
        if !self.has_news {
            return std::future::pending().await;
        }
        sleep_until(self.due).await;
        self.show_what_is_whole();
    }

    pub(super) fn finish(mut self) {
        let text = self.take(self.unshown.len());
        self.show(text);
    }

    /// A character or a key of which only the start has come must wait for its end.
    fn show_what_is_whole(&mut self) {
        let broken = self.unshown.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let mut text = self.take(self.unshown.len() - broken);
        let held = text.split_off(text.len() - self.secrets.measure_partial_suffix(&text));
        self.unshown.splice(..0, held.into_bytes());
        self.show(text);
    }

    fn take(&mut self, bytes: usize) -> String {
        let cut =
            if std::mem::take(&mut self.is_cut) { format!("\n{REMARK}output left out]\n") } else { String::new() };
        self.secrets.hide(cut + &String::from_utf8_lossy(self.unshown.drain(..bytes).as_slice()))
    }

    fn show(&mut self, text: String) {
        (self.has_news, self.due) = (false, Instant::now() + INTERVAL);
        if !text.is_empty() {
            (self.viewer)(text);
        }
    }
}
