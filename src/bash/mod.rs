//! Parses a shell command, and refuses what the grammar would misread.

mod program;

use std::ops::{ControlFlow, Range};

use tree_sitter::{ParseOptions, ParseState, Parser, Point, Tree};

pub(crate) use program::{Program, first_assertion, is_real_test};

const MAX_BYTES: usize = 32 * 1024;
/// The grammar takes time and memory that grow with the square of a pipeline's length.
const MAX_PIPES: usize = 500;

/// The tree of that part of `command`, unless it is too long or has an error.
pub(crate) fn parse(command: &str, span: Range<usize>) -> Option<Tree> {
    let part = command
        .get(span.clone())
        .filter(|_| command.len() <= MAX_BYTES && command.matches('|').count() <= MAX_PIPES)?;
    // The grammar hands characters to C's `isdigit`, which is defined for ASCII alone.
    let ascii: Vec<_> = part.bytes().map(|byte| if byte.is_ascii() { byte } else { b'x' }).collect();
    let (mut parser, start_point, end_point) = (Parser::new(), Point::default(), Point::new(part.len(), 0));
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let range = tree_sitter::Range { start_byte: span.start, end_byte: span.end, start_point, end_point };
    parser.set_included_ranges(&[range]).ok()?;
    let mut read = |at: usize, _| ascii.get(at.saturating_sub(span.start)..).unwrap_or_default();
    // Recovering from an error is slow, and its tree would be of no use.
    let mut go_on =
        |state: &ParseState| if state.has_error() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let options = ParseOptions::new().progress_callback(&mut go_on);
    parser.parse_with_options(&mut read, None, Some(options)).filter(|tree| is_understood(tree, command))
}

/// After `!` or `time`, the grammar takes the keywords of a compound command for the names of programs.
fn is_understood(tree: &Tree, command: &str) -> bool {
    let mut open = vec![tree.root_node()];
    while let Some(node) = open.pop() {
        if node.kind() == "command_name"
            && matches!(command.get(node.byte_range()), Some("{" | "}" | "fi" | "done" | "esac" | "!"))
        {
            return false;
        }
        open.extend(node.named_children(&mut node.walk()));
    }
    !tree.root_node().has_error()
}
