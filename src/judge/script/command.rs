//! What one simple command shows by the way that it ends.

use tree_sitter::Node;

use super::{Author, ExitImplications, NOTHING, Options, Reader};
use crate::bash::{first_assertion, is_real_test};

impl Reader<'_> {
    pub(super) fn simple_command(&mut self, node: Node) -> ExitImplications {
        let program = self.program(node);
        if let Some(function) = self.functions.get(self.text(node).split_whitespace().next().unwrap_or("")) {
            return self.ends_on_failure(*function);
        } else if program.name == "test" {
            return self.test(node);
        } else if program.name == "set" {
            let named = |name| program.arguments.contains(&name).then(|| !program.has_option('+', 'o'));
            let errexit = (self.options.errexit || program.has_option('-', 'e')) && !program.has_option('+', 'e');
            self.options.errexit = named("errexit").unwrap_or(errexit);
            self.options.pipefail = named("pipefail").unwrap_or(self.options.pipefail);
        } else if program.is_shell() && program.has_option('-', 'c') {
            let is_plain = |word: &Node| word.kind() == "raw_string" || !self.text(*word).contains(['\\', '$', '`']);
            let script = node.children(&mut node.walk()).find(|word| word.kind().ends_with("string")).filter(is_plain);
            let errexit = program.has_option('-', 'e');
            let before = std::mem::replace(&mut self.options, Options { errexit, ..Options::default() });
            let shows = script.map_or(NOTHING, |script| self.script(script.start_byte() + 1..script.end_byte() - 1));
            self.options = before;
            return self.ends_on_failure(shows);
        }
        self.run(node, node.end_byte())
    }

    /// A program whose command, with its here-document, goes on to `end`.
    pub(super) fn run(&mut self, node: Node, end: usize) -> ExitImplications {
        let (program, start) = (self.program(node), node.start_byte());
        let text = self.command.get(start..end).unwrap_or("");
        let is_check = node.kind() == "command" && program.is_check(text);
        if is_check && (program.is_search() || self.author == Author::Auditor) {
            // A pattern is printed only where a file has it, and an argument only if the program returns it.
            self.earn(start..end);
        } else if program.is_inline() && !self.has_crashed {
            // What follows on the first line of a here-document is the shell's, and stands before any assertion.
            first_assertion(text).into_iter().for_each(|at| self.earn(start + at..end));
        }
        self.check(is_check)
    }

    pub(super) fn test(&self, node: Node) -> ExitImplications {
        let test = self.text(node);
        let is_denial = test.contains(" != ") || test.contains(" -ne ");
        let shows = match test.contains("$?") {
            true if is_denial => self.previous.negated(),
            true => self.previous,
            false if is_denial && is_real_test(test) => ExitImplications { failure: true, ..self.check(true) },
            false => self.check(is_real_test(test)),
        };
        self.ends_on_failure(shows)
    }

    fn check(&self, is_real: bool) -> ExitImplications {
        self.ends_on_failure(ExitImplications {
            success: is_real,
            failure: is_real && self.author == Author::Auditor,
            going_on: false,
        })
    }
}
