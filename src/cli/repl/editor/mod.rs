//! The prompt line: editing, history and completion.

mod history;
mod paths;

use std::path::{Path, PathBuf};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::{Input, InputRequest, backend::crossterm::to_input_request};
use unicode_width::UnicodeWidthChar;
use untilmet::{Secrets, text};

use super::help;
use history::History;

/// More than a few rows can show.
const MAX_CHOICES: usize = 200;
/// The width of the prompt's mark.
pub(super) const MARGIN: usize = 2;

pub(super) struct Editor {
    input: Input,
    history: History,
    /// How far back in the history the line is from, and what had been typed before.
    recalled: Option<(usize, String)>,
    /// The files that the last Tab found.
    paths: Vec<String>,
}

impl Editor {
    pub(super) fn new(file: PathBuf, secrets: Secrets) -> Self {
        Self { input: Input::default(), history: History::open(file, secrets), recalled: None, paths: Vec::new() }
    }

    pub(super) fn text(&self) -> &str {
        self.input.value()
    }

    pub(super) fn clear(&mut self) {
        self.input.reset();
        (self.recalled, self.paths) = (None, Vec::new());
    }

    pub(super) fn insert(&mut self, piece: &str) {
        let piece = text::printable(&piece.replace("\r\n", "\n").replace('\r', "\n"));
        let (cursor, mut text) = (self.input.cursor(), self.text().to_owned());
        text.insert_str(text.char_indices().nth(cursor).map_or(text.len(), |(at, _)| at), &piece);
        self.input = Input::new(text).with_cursor(cursor + piece.chars().count());
    }

    /// Returns the line when it is entered.
    pub(super) async fn key(&mut self, key: KeyEvent, workspace: &Path) -> Option<String> {
        self.paths.clear();
        match (key.code, key.modifiers) {
            (KeyCode::Enter, KeyModifiers::NONE) => return self.enter(),
            (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => self.insert("\n"),
            (KeyCode::Tab, _) => self.complete(workspace).await,
            (KeyCode::Up, _) | (KeyCode::Char('p'), KeyModifiers::CONTROL) => self.recall(1),
            (KeyCode::Down, _) | (KeyCode::Char('n'), KeyModifiers::CONTROL) => self.recall(-1),
            (KeyCode::Char('d'), KeyModifiers::CONTROL) => _ = self.input.handle(InputRequest::DeleteNextChar),
            (KeyCode::Char('b') | KeyCode::Left, KeyModifiers::ALT) => {
                _ = self.input.handle(InputRequest::GoToPrevWord)
            }
            (KeyCode::Char('f') | KeyCode::Right, KeyModifiers::ALT) => {
                _ = self.input.handle(InputRequest::GoToNextWord)
            }
            _ => _ = to_input_request(&Event::Key(key)).map(|request| self.input.handle(request)),
        }
        None
    }

    fn enter(&mut self) -> Option<String> {
        let line = self.text().trim().to_owned();
        self.clear();
        Some(line).filter(|line| !line.is_empty()).inspect(|line| self.history.add(line))
    }

    fn recall(&mut self, step: isize) {
        let (back, typed) = self.recalled.take().unwrap_or((0, self.text().into()));
        let lines = &self.history.lines;
        let back = back.saturating_add_signed(step).min(lines.len());
        self.input = Input::new(lines.get(lines.len() - back).unwrap_or(&typed).clone());
        self.recalled = (back > 0).then_some((back, typed));
    }

    async fn complete(&mut self, workspace: &Path) {
        let before: String = self.text().chars().take(self.input.cursor()).collect();
        let (typed, words) = match (help::completions(&before), paths::typed(&before)) {
            (commands, Some(typed)) if commands.is_empty() => {
                let (workspace, start) = (workspace.to_owned(), typed.to_owned());
                let found = tokio::task::spawn_blocking(move || paths::matching(&workspace, &start));
                self.paths = found.await.unwrap_or_default();
                (typed, self.paths.clone())
            }
            (commands, _) => (before.rsplit(' ').next().unwrap_or(""), commands),
        };
        let Some(first) = words.first() else { return };
        let starts = (0..=first.len()).rev().filter_map(|end| first.get(..end));
        let mut shared = starts.filter(|start| words.iter().all(|word| word.starts_with(start)));
        let completed = match words.len() {
            1 if first.ends_with('/') => first.clone(),
            1 => format!("{first} "),
            _ => shared.next().filter(|shared| shared.contains(typed)).unwrap_or(typed).into(),
        };
        let start = format!("{}{completed}", &before[..before.len() - typed.len()]);
        self.input = Input::new(start.clone() + &self.text()[before.len()..]).with_cursor(start.chars().count());
    }

    /// What Tab chooses from, while there is a choice.
    pub(super) fn choices(&self) -> Vec<String> {
        if self.paths.len() > 1 {
            return self.paths.iter().take(MAX_CHOICES).cloned().collect();
        }
        Some(help::completions(self.text()))
            .filter(|words| words.len() > 1 || words.iter().any(|word| !self.text().ends_with(word)))
            .unwrap_or_default()
    }

    /// The text in rows of `width` columns, and the cursor's row and column.
    pub(super) fn layout(&self, width: usize) -> (Vec<String>, (usize, usize)) {
        let width = width.saturating_sub(MARGIN + 1).max(2);
        let (mut rows, mut row, mut column, mut cursor) = (Vec::new(), String::new(), 0, (0, 0));
        for (at, c) in self.text().chars().chain(['\n']).enumerate() {
            let c = if c == '\t' { ' ' } else { c };
            if column + c.width().unwrap_or(0) > width {
                rows.push(std::mem::take(&mut row));
                column = 0;
            }
            if at == self.input.cursor() {
                cursor = (rows.len(), MARGIN + column);
            }
            if c == '\n' {
                rows.push(std::mem::take(&mut row));
                column = 0;
            } else {
                row.push(c);
                column += c.width().unwrap_or(0);
            }
        }
        (rows, cursor)
    }
}
