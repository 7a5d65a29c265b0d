//! What the running command has printed last.

use untilmet::{Event, text};

use crate::cli::{render::tail, style::Style};

const KEPT_BYTES: usize = 8192;

#[derive(Default)]
pub(super) struct Printing(String);

impl Printing {
    pub(super) fn observe(&mut self, event: &Event) {
        use Event::*;
        match event {
            ToolOutput { text, .. } => self.0 = text::tail(&(std::mem::take(&mut self.0) + text), KEPT_BYTES).into(),
            ToolEnd { .. } | AuditToolEnd { .. } | Gate { .. } | Activity { .. } => self.0.clear(),
            _ => {}
        }
    }

    pub(super) fn rows(&self, style: Style, most: usize) -> Vec<String> {
        tail::lines(style, &self.0, most)
    }
}
