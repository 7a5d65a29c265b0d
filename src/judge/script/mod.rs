//! Reads a shell command for what it would print anyway, and what only a real check can make it print.

mod command;

use std::{collections::HashMap, ops::Range};

use tree_sitter::Node;

use crate::bash::{Program, parse};

/// What nests deeper earns nothing.
const MAX_DEPTH: usize = 100;

/// Who wrote a command, which decides how much of its own text may appear in a quote.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    /// Only text that a successful check guards.
    Worker,
    /// Also text that a failed check guards, and the input of a check, which a round trip prints back.
    Auditor,
}

pub(super) struct Script {
    /// The command, less the parts that print only what a check has earned.
    pub(super) unearned: String,
    /// Whether exit code 0 means that a real check succeeded.
    pub(super) is_check: bool,
}

impl Script {
    /// `output` is what it printed.
    pub(super) fn read(command: &str, author: Author, output: &str) -> Self {
        // An interpreter that fails repeats its source, messages and all.
        let has_crashed = ["Traceback", "Error:", "Error [", "AssertionError"].iter().any(|sign| output.contains(sign));
        let (unearned, options, previous, functions) = (command.into(), Options::default(), NOTHING, HashMap::new());
        let mut reader = Reader { command, author, has_crashed, unearned, options, previous, functions, depth: 0 };
        let is_check = reader.script(0..command.len()).success;
        Self { unearned: String::from_utf8_lossy_owned(reader.unearned), is_check }
    }
}

/// Which ways for a statement to end show that a real check came out as it should.
#[derive(Clone, Copy)]
struct ExitImplications {
    success: bool,
    failure: bool,
    /// That the shell goes on after it.
    going_on: bool,
}

const NOTHING: ExitImplications = ExitImplications { success: false, failure: false, going_on: false };

impl ExitImplications {
    fn guard(is_one: bool) -> Self {
        Self { success: is_one, failure: false, going_on: is_one }
    }

    fn negated(self) -> Self {
        Self { success: self.failure, failure: self.success, going_on: false }
    }
}

#[derive(Clone, Copy, Default)]
struct Options {
    errexit: bool,
    pipefail: bool,
    /// In a condition, bash ignores `set -e`.
    is_tested: bool,
}

struct Reader<'a> {
    command: &'a str,
    author: Author,
    has_crashed: bool,
    unearned: Vec<u8>,
    options: Options,
    /// What `$?` stands for.
    previous: ExitImplications,
    functions: HashMap<&'a str, ExitImplications>,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn script(&mut self, span: Range<usize>) -> ExitImplications {
        parse(self.command, span).map_or(NOTHING, |tree| self.statement(tree.root_node()))
    }

    fn statement(&mut self, node: Node) -> ExitImplications {
        if self.depth > MAX_DEPTH {
            return NOTHING;
        }
        self.depth += 1;
        let shows = self.by_kind(node);
        self.depth -= 1;
        shows
    }

    fn by_kind(&mut self, node: Node) -> ExitImplications {
        let children: Vec<_> = node.children(&mut node.walk()).filter(|child| !child.is_extra()).collect();
        match (node.kind(), children.as_slice()) {
            ("program" | "compound_statement" | "do_group" | "else_clause", _) => self.sequence(&children),
            ("subshell", _) => {
                let shows = self.apart(false, |reader| reader.sequence(&children));
                self.ends_on_failure(shows)
            }
            ("command_substitution" | "process_substitution", _) => {
                self.apart(true, |reader| reader.sequence(&children))
            }
            ("variable_assignment", [_, _, value]) if value.kind() == "command_substitution" => {
                let shows = self.statement(*value);
                self.ends_on_failure(shows)
            }
            ("list", [left, operator, right]) => {
                let was_tested = std::mem::replace(&mut self.options.is_tested, true);
                let left = self.statement(*left);
                self.options.is_tested = was_tested;
                self.list(left, operator.kind(), *right)
            }
            ("pipeline", _) => self.pipeline(&children),
            // That a search finds nothing can be the point of it. That tests fail is not.
            ("negated_command", [_, inner]) => {
                let shows = self.apart(true, |reader| reader.statement(*inner));
                let finds_nothing = shows.success && self.program(*inner).is_search();
                ExitImplications { failure: shows.failure || finds_nothing, ..shows }.negated()
            }
            ("if_statement" | "elif_clause", _) => self.branches(&children),
            ("for_statement" | "c_style_for_statement" | "while_statement", [keyword, head @ .., body]) => {
                let head = self.apart(true, |reader| reader.sequence(head));
                let waits = if keyword.kind() == "until" { head.success } else { head.failure };
                let guards = self.statement(*body).going_on || waits && node.kind() == "while_statement";
                ExitImplications::guard(
                    guards && !["break", "continue"].iter().any(|word| self.text(*body).contains(word)),
                )
            }
            ("function_definition", [.., body]) => {
                let shows = self.apart(true, |reader| reader.statement(*body));
                let shows = if self.text(*body).contains("return") { NOTHING } else { shows };
                self.functions.extend(node.child_by_field_name("name").map(|name| (self.text(name), shows)));
                NOTHING
            }
            ("redirected_statement", [body, .., last]) => self.redirected(*body, *last),
            ("test_command", _) => self.test(node),
            (kind, _) => {
                children.iter().for_each(|child| _ = self.apart(false, |reader| reader.statement(*child)));
                if kind == "command" { self.simple_command(node) } else { NOTHING }
            }
        }
    }

    /// Reads a part whose options end with it.
    fn apart(&mut self, is_tested: bool, read: impl FnOnce(&mut Self) -> ExitImplications) -> ExitImplications {
        let before = self.options;
        self.options.is_tested |= is_tested;
        let shows = read(self);
        // An option that it may have turned off cannot be relied on, nor one that it may have turned on.
        let Options { errexit, pipefail, .. } = self.options;
        self.options = Options { errexit: before.errexit && errexit, pipefail: before.pipefail && pipefail, ..before };
        shows
    }

    fn ends_on_failure(&self, shows: ExitImplications) -> ExitImplications {
        ExitImplications { going_on: shows.success && self.options.errexit && !self.options.is_tested, ..shows }
    }

    fn sequence(&mut self, children: &[Node]) -> ExitImplications {
        let mut last = NOTHING;
        for (at, child) in children.iter().enumerate().filter(|(_, child)| child.is_named()) {
            if last.going_on {
                self.earn(child.byte_range());
                last = ExitImplications::guard(true);
            } else if children.get(at + 1).is_some_and(|next| next.kind() == "&") {
                self.apart(false, |reader| reader.statement(*child));
                last = NOTHING;
            } else {
                last = self.statement(*child);
            }
            self.previous = last;
        }
        last
    }

    fn list(&mut self, left: ExitImplications, operator: &str, right: Node) -> ExitImplications {
        // `a || b` is `! (! a && ! b)`.
        let turned = |shows: ExitImplications| if operator == "||" { shows.negated() } else { shows };
        let (left, gives_up) = (turned(left), self.gives_up(&[right]));
        let right = turned(self.branch(&[right], left.success));
        let failure = left.failure && (right.failure || gives_up || operator == "&&" && left.success);
        let shows = turned(ExitImplications { success: left.success || right.success, failure, going_on: false });
        ExitImplications { going_on: left.failure && gives_up, ..shows }
    }

    /// Statements that may not run. `is_guarded`: they run only if a check came out as it should.
    fn branch(&mut self, body: &[Node], is_guarded: bool) -> ExitImplications {
        if is_guarded {
            body.iter().for_each(|part| self.earn(part.byte_range()));
            return NOTHING;
        }
        let (errexit, shows) = (self.options.errexit, self.sequence(body));
        self.options.errexit &= errexit;
        shows
    }

    fn branches(&mut self, children: &[Node]) -> ExitImplications {
        let (head, rest) = children.split_at(children.iter().position(|child| child.kind() == "then").unwrap_or(0));
        let (body, others) = rest.split_at(rest.iter().take_while(|part| !part.kind().ends_with("_clause")).count());
        let head = self.apart(true, |reader| reader.sequence(head));
        self.branch(body, head.success);
        others.chunks(1).for_each(|other| _ = self.branch(other, head.failure));
        let else_gives_up = self.gives_up(others.get(..1).unwrap_or_default());
        ExitImplications::guard(head.failure && self.gives_up(body) || head.success && else_gives_up)
    }

    fn pipeline(&mut self, children: &[Node]) -> ExitImplications {
        let parts: Vec<_> = children.iter().copied().filter(Node::is_named).collect();
        let each: Vec<_> = parts.iter().map(|part| self.statement(*part)).collect();
        let (Some(first), Some(last), Some(shows)) = (parts.first(), parts.last(), each.last()) else { return NOTHING };
        let ends_in_search = self.program(*last).is_search();
        let is_check = |index: &usize| each[*index].success && !self.program(parts[*index]).is_search();
        if let Some(index) = (0..parts.len()).rfind(is_check).filter(|_| self.author == Author::Auditor) {
            self.earn(first.start_byte()..parts[index].start_byte());
        }
        if ends_in_search && parts.len() == 2 && self.program(*first).is_constant() {
            NOTHING
        } else if first.kind() == "negated_command" {
            // The grammar gives the `!` to the first command, and bash to them all.
            ExitImplications { success: ends_in_search, ..shows.negated() }
        } else {
            let success = shows.success || self.options.pipefail && each.iter().any(|part| part.success);
            self.ends_on_failure(ExitImplications { success, ..*shows })
        }
    }

    fn redirected(&mut self, body: Node, redirect: Node) -> ExitImplications {
        if redirect.kind() != "heredoc_redirect" {
            let is_fed_its_own_words = redirect.kind() == "herestring_redirect" && self.program(body).is_search();
            return if is_fed_its_own_words { NOTHING } else { self.statement(body) };
        }
        // The grammar gives the document to the whole list before it, and to the document the rest of its first line.
        let reader = std::iter::successors(Some(body), |node| node.child(2).filter(|_| node.kind() == "list")).last();
        let (reader, before) = (reader.unwrap_or(body), self.apart(true, |it| it.statement(body)));
        let own = self.run(reader, redirect.end_byte());
        let shows = if self.text(body).contains("||") { NOTHING } else { own };
        let shows = ExitImplications { success: shows.success || before.success && reader != body, ..shows };
        let operator = redirect.child_by_field_name("operator").map(|operator| operator.kind());
        match operator.zip(redirect.child_by_field_name("right")) {
            Some((operator, right)) if right.kind() != "list" => self.list(shows, operator, right),
            _ if self.text(redirect).lines().next().unwrap_or("").contains(['|', ';']) => NOTHING,
            _ => ExitImplications { going_on: shows.going_on && reader == body && operator.is_none(), ..shows },
        }
    }

    /// Whether `body` ends the shell as a failure.
    fn gives_up(&self, body: &[Node]) -> bool {
        let inner = |node: &Node<'_>| matches!(node.kind(), "compound_statement" | "else_clause");
        let mut last = body.iter().copied().rfind(Node::is_named);
        let is_alone = body.len() == 1 && last.is_some_and(|last| !inner(&last));
        while let Some(group) = last.filter(inner) {
            last = group.named_children(&mut group.walk()).filter(|part| !part.is_extra()).last();
        }
        let program = last.filter(|last| last.kind() == "command").map(|last| self.program(last));
        // A bare `exit` hands on the code of whatever ran last.
        program.is_some_and(|it| it.name == "exit" && it.arguments.first().map_or(is_alone, |code| *code != "0"))
    }

    fn earn(&mut self, span: Range<usize>) {
        self.unearned.get_mut(span).into_iter().for_each(|part| part.fill(b';'));
    }

    fn text(&self, node: Node) -> &'a str {
        self.command.get(node.byte_range()).unwrap_or("")
    }

    fn program(&self, node: Node) -> Program<'a> {
        let command = node.child_by_field_name("body").unwrap_or(node);
        Program::new(command.children(&mut command.walk()).map(|word| self.text(word)))
    }
}
