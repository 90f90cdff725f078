//! Runs the bash grammar over text, with bounds on its work.

use std::cell::Cell;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::word::leading_name;

/// The parser reports every hundred operations; recovering from errors can take it very many.
const MOST_PARSER_REPORTS: usize = 400;
/// After an error, the parser may read to the end of the text from every place in it.
const MOST_READINGS: usize = 16;
/// So many more bytes may be read, however short the text is.
const FREE_READING: usize = 4 << 20;

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

pub(super) fn syntax_tree(text: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let (mut reports, bytes_left) = (0, Cell::new(FREE_READING + MOST_READINGS * text.len()));
    let mut progress = |_: &ParseState| {
        reports += 1;
        if reports > MOST_PARSER_REPORTS || bytes_left.get() == 0 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    // In small pieces, so that reading the same text again is seen.
    let mut piece = |at: usize, _| {
        let piece = text.as_bytes().get(at..text.len().min(at + 64)).unwrap_or_default();
        bytes_left.set(bytes_left.get().saturating_sub(piece.len()));
        if bytes_left.get() == 0 { &[] } else { piece }
    };
    let options = ParseOptions::new().progress_callback(&mut progress);
    let tree = parser.parse_with_options(&mut piece, None, Some(options))?;
    (bytes_left.get() > 0).then_some(tree)
}

/// The shell ends a heredoc at the end of the text if nothing else does; the grammar does not.
pub(super) fn close_heredoc(text: &str) -> Option<String> {
    let delimiter =
        leading_name(text.lines().next()?.split_once("<<")?.1.trim_start_matches([' ', '\'', '"']));
    let is_open = !delimiter.is_empty() && text.lines().all(|line| line != delimiter);
    is_open.then(|| format!("{}\n{delimiter}", text.strip_suffix('\n').unwrap_or(text)))
}
