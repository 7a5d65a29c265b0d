//! Reads a gate's command: the pipelines that would hide a failure, and a program that does not exist.

use std::{env, path::Path};

use tree_sitter::Node;

use crate::{
    bash::{Program, parse},
    history::REMARK,
};

/// They pass their input on, so their exit status says nothing of a check.
const OUTPUT_FILTERS: [&str; 4] = ["tee", "tail", "head", "cat"];
/// After `head` has its lines, this much more is read, so that the check ends by itself and not by SIGPIPE.
const MAX_DRAINED_BYTES: usize = 64 << 20;
const SIGPIPE_STATUS: u8 = 141;

/// After these, a name may be found elsewhere than in the `PATH` that untilmet has.
const ENVIRONMENT_BUILTINS: [&str; 4] = [".", "source", "eval", "alias"];
const OTHER_BUILTINS: &str = ": [ break builtin cd command continue echo exec exit false getopts hash kill let mapfile popd \
    printf pushd pwd read return set shift shopt test time trap true type ulimit umask wait";

/// `command` with each pipeline that ends in output filters changed to fail if the stage before them fails.
pub(super) fn propagate_exit_status(command: &str) -> String {
    let mut insertions = Vec::new();
    let tree = command.contains('|').then(|| parse(command, 0..command.len())).flatten();
    let mut open: Vec<_> = tree.iter().map(|tree| tree.root_node()).collect();
    while let Some(node) = open.pop() {
        if node.kind() == "pipeline" {
            insertions.extend(wrap_pipeline(node, command));
        }
        if !node.kind().ends_with("_substitution") {
            open.extend(node.named_children(&mut node.walk()));
        }
    }
    if insertions.is_empty() {
        return command.into();
    }
    let mut script = command.to_owned();
    // Of two insertions at one offset, the earlier one must come first.
    insertions.sort_by_key(|(offset, _)| *offset);
    insertions.iter().rev().for_each(|(offset, text)| script.insert_str(*offset, text));
    format!(
        "untilmet_pipeline() {{ case $2 in 0|{SIGPIPE_STATUS}) return $1;; esac; \
         echo \"{REMARK}the pipeline takes exit status $2 from the stage before $3]\" >&2; return $2; }}; {script}"
    )
}

/// The text to insert at each offset of `command`. Empty if `pipeline` does not end in an output filter.
fn wrap_pipeline(pipeline: Node, command: &str) -> Vec<(usize, String)> {
    let stages = list_stages(pipeline);
    let get_name = |stage: &Node| read_program(*stage, command).name;
    let filter_count =
        stages.iter().skip(1).rev().take_while(|stage| OUTPUT_FILTERS.contains(&get_name(stage))).count();
    let filters = &stages[stages.len() - filter_count..];
    let (Some(first), Some(first_filter), Some(end)) = (stages.first(), filters.first(), find_end(pipeline)) else {
        return Vec::new();
    };
    let mut insertions = vec![(first.start_byte(), "{ ".to_owned())];
    for head in filters.iter().filter(|filter| get_name(filter) == "head") {
        insertions.push((head.start_byte(), "{ ".into()));
        let head_end = if filters.last() == Some(head) { end } else { head.end_byte() };
        insertions.push((head_end, format!(" && head -c {MAX_DRAINED_BYTES} >/dev/null; }}")));
    }
    let (distance, name) = (filter_count + 1, get_name(first_filter));
    let check = format!("; untilmet_pipeline $? \"${{PIPESTATUS[@]: -{distance}:1}}\" {name}; }}");
    insertions.push((end, check));
    insertions
}

/// The offset after the last stage's redirections, which the grammar puts around `pipeline`.
/// `None` if `pipeline` is only a part of a longer one.
fn find_end(pipeline: Node) -> Option<usize> {
    let (mut node, mut end) = (pipeline, list_stages(pipeline).last()?.end_byte());
    while let Some(parent) = node.parent() {
        match parent.kind() {
            "pipeline" => return None,
            "list" | "negated_command" if parent.end_byte() == node.end_byte() => {}
            "redirected_statement" => {
                let siblings = std::iter::successors(node.next_named_sibling(), Node::next_named_sibling);
                end = siblings.take_while(|it| it.kind() == "file_redirect").last().map_or(end, |it| it.end_byte());
            }
            _ => break,
        }
        node = parent;
    }
    Some(end)
}

/// The stages as bash sees them. The grammar nests pipelines, and puts the first stage inside whatever precedes it.
fn list_stages(pipeline: Node) -> Vec<Node> {
    let here_document = pipeline.parent().filter(|parent| parent.kind() == "heredoc_redirect");
    let reader = here_document.and_then(|redirect| redirect.parent()?.child_by_field_name("body"));
    let mut open: Vec<_> = [pipeline].into_iter().chain(reader).collect();
    let mut stages = Vec::new();
    while let Some(node) = open.pop() {
        let children: Vec<_> = node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect();
        let body = node.child_by_field_name("body").filter(|_| node.kind() == "redirected_statement");
        match node.kind() {
            "pipeline" => open.extend(children.iter().rev()),
            "list" | "negated_command" if stages.is_empty() => open.extend(children.last()),
            _ if body.is_some_and(|body| matches!(body.kind(), "pipeline" | "list" | "negated_command")) => {
                open.extend(body)
            }
            _ => stages.push(node),
        }
    }
    stages
}

fn read_program<'a>(node: Node, command: &'a str) -> Program<'a> {
    let node = node.child_by_field_name("body").unwrap_or(node);
    let words: Vec<_> = node.named_children(&mut node.walk()).filter(|_| node.kind() == "command").collect();
    Program::new(words.into_iter().filter_map(|word| command.get(word.byte_range())))
}

/// The first program that `command` would start in `directory`, and that is neither a builtin nor a file.
pub(crate) fn find_missing_program(command: &str, directory: &Path) -> Option<String> {
    let tree = parse(command, 0..command.len()).filter(|_| !command.contains("PATH="))?;
    let (mut open, mut has_moved) = (vec![tree.root_node()], false);
    let search_path = env::var_os("PATH").unwrap_or_default();
    while let Some(node) = open.pop() {
        let name = command.get(node.byte_range())?;
        match node.kind() {
            "function_definition" => return None,
            "command_name" if ENVIRONMENT_BUILTINS.contains(&name) => return None,
            "command_name" => {
                has_moved |= matches!(name, "cd" | "pushd");
                let is_known = OTHER_BUILTINS.split(' ').any(|builtin| builtin == name)
                    || name.contains(['$', '`', '"', '\'', '\\', '~', '*'])
                    || name.contains('/') && (has_moved || directory.join(name).exists())
                    || env::split_paths(&search_path).any(|entry| directory.join(entry).join(name).is_file());
                if !is_known {
                    return Some(name.into());
                }
            }
            _ => open.extend(node.named_children(&mut node.walk()).collect::<Vec<_>>().into_iter().rev()),
        }
    }
    None
}
