//! Finds skills. The worker is told what each is for, and reads the one that it needs.

use std::{collections::BTreeMap, fs, path::Path};

use serde::Serialize;

use super::{is_readable, project_folders, read_start};
use crate::{exec::Shell, text};

pub(super) const SKILL_FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];
const FRONT_MATTER_BYTES: usize = 8 * 1024;
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 1024;
/// Every request pays for the list.
const MAX_SKILLS: usize = 100;

#[derive(Serialize)]
pub(super) struct Skill {
    name: String,
    description: String,
    path: String,
}

/// Of two skills with one name, the one nearer to the workspace is listed.
pub(super) fn list(shell: &Shell, notices: &mut Vec<String>) -> Vec<Skill> {
    let (home, mut skills) = (std::env::home_dir(), Vec::<Skill>::new());
    let bases = project_folders(&shell.workspace).into_iter().chain(home.as_deref());
    for folder in bases.flat_map(|base| SKILL_FOLDERS.map(|folder| base.join(folder))) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.path().join("SKILL.md")).collect();
        files.sort();
        for skill in files.iter().filter(|file| is_readable(file, shell)).filter_map(|file| read(file, shell)) {
            if skills.iter().any(|known| known.name == skill.name) {
                continue;
            } else if skill.description.is_empty() {
                notices.push(format!("The skill {} was left out: give it a `description`.", skill.path));
            } else if skills.len() == MAX_SKILLS {
                notices.push(format!("Only the first {MAX_SKILLS} skills are listed."));
                return skills;
            } else {
                skills.push(skill);
            }
        }
    }
    skills
}

/// `None` also for a skill that only the user may start.
fn read(file: &Path, shell: &Shell) -> Option<Skill> {
    let text = read_start(file, FRONT_MATTER_BYTES).ok()?.0;
    let fields = front_matter(&text);
    let field = |name| fields.get(name).map_or("", |value| unquoted(value));
    let folder = file.parent()?.file_name()?.to_string_lossy();
    (field("disable-model-invocation") != "true").then(|| Skill {
        name: text::one_line(Some(field("name")).filter(|name| !name.is_empty()).unwrap_or(&folder), MAX_NAME_BYTES),
        description: text::one_line(field("description"), MAX_DESCRIPTION_BYTES),
        path: file.trim_prefix(&shell.workspace).to_string_lossy().replace('\n', " "),
    })
}

/// Each field with its lines joined. A YAML parser would refuse the many descriptions that hold a bare colon.
fn front_matter(text: &str) -> BTreeMap<&str, String> {
    let (mut fields, mut name) = (BTreeMap::<_, String>::new(), "");
    let lines = text.trim_start().strip_prefix("---").unwrap_or("").lines();
    for line in lines.take_while(|line| line.trim_end() != "---").filter(|line| !line.starts_with('#')) {
        let mut value = line;
        if let Some(field) = line.split_once(':').filter(|_| !line.starts_with([' ', '\t'])) {
            (name, value) = (field.0, field.1.trim_start().trim_start_matches(['>', '|', '-', '+']));
        }
        fields.entry(name).or_default().extend([" ", value.trim()]);
    }
    fields
}

fn unquoted(value: &str) -> &str {
    let value = value.trim();
    ['"', '\''].into_iter().find_map(|quote| value.strip_circumfix(quote, quote)).unwrap_or(value)
}
