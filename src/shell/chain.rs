//! Splits `a && b` into its links, as text that can be run again.

use tree_sitter::Node;

use super::syntax::syntax_tree;

/// The links of a command that is one chain of `&&` and nothing else. Any other command is one link.
pub fn and_links(text: &str) -> Vec<&str> {
    if !text.contains("&&") || text.contains("<<") {
        return vec![text];
    }
    let operators = syntax_tree(text).and_then(|tree| {
        let root = tree.root_node();
        if root.has_error() || root.child_count() != 1 { None } else { operators(root.child(0)?) }
    });
    let operators = operators.unwrap_or_default();
    let starts = [0].into_iter().chain(operators.iter().map(|at| at + "&&".len()));
    let ends = operators.iter().copied().chain([text.len()]);
    starts.zip(ends).map(|(start, end)| text[start..end].trim()).collect()
}

/// Where each `&&` is, or `None` if the chain has an `||` or a comment.
fn operators(node: Node<'_>) -> Option<Vec<usize>> {
    let mut found = Vec::new();
    let mut open = vec![node];
    while let Some(node) = open.pop() {
        match node.kind() {
            "&&" => found.push(node.start_byte()),
            "||" | "comment" => return None,
            // The grammar hangs the last link's redirects and pipe on the whole chain.
            "list" | "redirected_statement" | "pipeline" => open.extend(node.children(&mut node.walk())),
            _ => {}
        }
    }
    found.sort_unstable();
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_chain_is_split() {
        assert_eq!(
            and_links("a 'x && y' && (b && c) &&\n d 2>&1 | e"),
            ["a 'x && y'", "(b && c)", "d 2>&1 | e"]
        );
        for whole in ["a && b || c", "a && b; c", "a && b &", "a && b # c", "[[ a && b ]]", "a && '"] {
            assert_eq!(and_links(whole), [whole]);
        }
    }
}
