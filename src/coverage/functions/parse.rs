//! Finds the functions in one file's text.

use std::ops::ControlFlow;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tree_sitter::{Node, ParseOptions, ParseState, Parser};

use super::languages::Language;
use crate::model::LineRange;

/// A larger file is generated or minified, and parsing it takes seconds.
const MAX_BYTES: usize = 2 << 20;
const MAX_NAME_BYTES: usize = 200;
/// A function in more scopes than this is named after the innermost ones.
const MAX_NAME_PARTS: usize = 8;
const ANONYMOUS: &str = "(anonymous)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// With the names of the classes, modules and functions around it.
    pub name: String,
    pub lines: LineRange,
}

/// A class, module or function that the walk is inside.
struct Scope {
    depth: usize,
    name: Option<String>,
    is_in_function: bool,
}

/// The functions in the order in which they start. `None` if the file is past the limits.
pub(super) fn functions(language: &Language, source: &[u8]) -> Result<Option<Vec<Function>>> {
    if source.len() > MAX_BYTES {
        return Ok(None);
    }
    let mut parser = Parser::new();
    parser.set_language(&(language.grammar)())?;
    // The parser reports progress every hundred steps. Counting them, and not time, gives the same
    // answer on every machine.
    let mut reports_left = 1000 + source.len() / 4;
    let mut within_budget = |_: &ParseState| {
        reports_left = reports_left.saturating_sub(1);
        if reports_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut within_budget);
    let mut read = |offset: usize, _| source.get(offset..).unwrap_or_default();
    let Some(tree) = parser.parse_with_options(&mut read, None, Some(options)) else { return Ok(None) };

    let (mut functions, mut scopes) = (Vec::new(), Vec::<Scope>::new());
    // Asking a node for its parent searches from the root, so the walk keeps the ancestors.
    let (mut cursor, mut ancestors) = (tree.walk(), Vec::new());
    loop {
        let node = cursor.node();
        if node.is_named() {
            while scopes.pop_if(|scope| scope.depth >= ancestors.len()).is_some() {}
            let is_in_function = scopes.last().is_some_and(|scope| scope.is_in_function);
            let depth = ancestors.len();
            if language.functions.contains(&node.kind()) && has_body(node) {
                let name = function_name(node, &ancestors, source);
                // A callback is part of the function that passes it.
                if name.is_some() || !is_in_function {
                    let outer = scopes.iter().rev().take(MAX_NAME_PARTS).rev();
                    let parts = outer.filter_map(|scope| scope.name.as_deref());
                    let parts: Vec<_> = parts.chain([name.as_deref().unwrap_or(ANONYMOUS)]).collect();
                    let lines = lines_of(node, ancestors.last());
                    functions.push(Function { name: parts.join(language.separator), lines });
                }
                scopes.push(Scope { depth, name, is_in_function: true });
            } else if language.containers.contains(&node.kind()) {
                let name = node.child_by_field_name("name").or_else(|| node.child_by_field_name("type"));
                scopes.push(Scope { depth, name: name.map(|name| type_name(name, source)), is_in_function });
            }
        }
        if cursor.goto_first_child() {
            ancestors.push(node);
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return Ok(Some(functions));
            }
            ancestors.pop();
        }
    }
}

/// False for a declaration alone, as in an interface. An empty Ruby method has no body either.
fn has_body(function: Node<'_>) -> bool {
    function.child_by_field_name("body").is_some() || matches!(function.kind(), "method" | "singleton_method")
}

/// With the decorators or the template header that belong to it.
fn lines_of(function: Node<'_>, parent: Option<&Node<'_>>) -> LineRange {
    let wrapper =
        parent.filter(|parent| matches!(parent.kind(), "decorated_definition" | "template_declaration"));
    let (start, end) = (wrapper.unwrap_or(&function).start_position(), function.end_position());
    let last_row = if end.column == 0 && end.row > start.row { end.row - 1 } else { end.row };
    LineRange { start: start.row as u32 + 1, end: last_row as u32 + 1 }
}

fn function_name(function: Node<'_>, ancestors: &[Node<'_>], source: &[u8]) -> Option<String> {
    if let Some(name) = function.child_by_field_name("name") {
        let name = text(name, source);
        let receiver = function.child_by_field_name("receiver").and_then(|list| list.named_child(0));
        return Some(match receiver.and_then(|receiver| receiver.child_by_field_name("type")) {
            Some(receiver) => format!("{}.{name}", type_name(receiver, source)),
            None => name,
        });
    }
    if let Some(declarator) = function.child_by_field_name("declarator") {
        return Some(declared_name(declarator, source));
    }
    if matches!(function.kind(), "constructor_definition" | "fallback_receive_definition") {
        return function.child(0).map(|keyword| text(keyword, source));
    }
    // Otherwise it is named after the variable, field or key that it is assigned to.
    let holder = ancestors.iter().rev().take(2).find(|node| node.kind() != "expression_list")?;
    let field = match holder.kind() {
        "variable_declarator" | "public_field_definition" | "var_spec" => "name",
        "assignment_expression" | "short_var_declaration" => "left",
        "field_definition" => "property",
        "pair" => "key",
        _ => return None,
    };
    holder.child_by_field_name(field).map(|name| text(name, source))
}

/// In C and C++ the name is inside the declarator: `*name(int)`, or `&Type::name()`.
fn declared_name(mut declarator: Node<'_>, source: &[u8]) -> String {
    while declarator.kind().ends_with("_declarator") {
        let Some(inner) = declarator.child_by_field_name("declarator").or(declarator.named_child(0)) else {
            break;
        };
        declarator = inner;
    }
    text(declarator, source)
}

/// Without its pointer sign and type arguments.
fn type_name(node: Node<'_>, source: &[u8]) -> String {
    let name = text(node, source);
    let plain = name.trim_start_matches(['*', '&']).split(['<', '[']).next();
    plain.filter(|plain| !plain.is_empty()).unwrap_or(&name).to_owned()
}

fn text(node: Node<'_>, source: &[u8]) -> String {
    let bytes = &source[node.byte_range()];
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME_BYTES)]);
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RelPath;

    fn listed(path: &str, source: &str) -> String {
        let language = Language::of(&RelPath::new(path).unwrap()).unwrap();
        let found = functions(language, source.as_bytes()).unwrap().unwrap();
        found.iter().map(|one| format!("{} {}", one.name, one.lines)).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn each_language_gives_whole_functions_and_no_bare_declarations() {
        let script = "function a() {\n  [].map((x) => x);\n}\nconst b = async () => {\n};\n\
                      class K {\n  constructor() {}\n  c = () => 1;\n}\napp.get('/', (req) => {\n});\n\
                      exports.d = function () {};\n";
        let in_script = "a 1-3, b 4-5, K.constructor 7, K.c 8, (anonymous) 10-11, exports.d 12";
        for (path, source, expected) in [
            (
                "a.py",
                "class K:\n    @route\n    async def a(self):\n        def b():\n            pass\n\n\ndef c(): pass\n",
                "K.a 2-5, K.a.b 4-5, c 8",
            ),
            ("a.js", script, in_script),
            (
                "a.ts",
                &format!("{script}interface I {{ e(): void }}\ndeclare function f(): void;\n"),
                in_script,
            ),
            ("a.tsx", "const A = () => (\n  <p onClick={() => 1} />\n);\n", "A 1-3"),
            (
                "a.rs",
                "trait T {\n  fn a();\n  fn b() {}\n}\nimpl<X> T for K<X> {\n  fn a() {\n  }\n}\nmod m { fn c() {} }\n",
                "T::b 3, K::a 6-7, m::c 9",
            ),
            (
                "a.go",
                "package p\nfunc a() {\n go func() {}()\n}\nfunc (k *K[T]) b() {}\nvar c = func() {}\n",
                "a 2-4, K.b 5, c 6",
            ),
            ("a.c", "int a(void);\nstatic char *\nb(int n)\n{\n  return 0;\n}\n", "b 2-6"),
            (
                "a.cpp",
                "namespace n {\nclass K {\n  K() = default;\n  ~K() {}\n};\ntemplate <class T>\nT &K::a() {\n}\n}\n",
                "n::K::~K 4, n::K::a 6-8",
            ),
            (
                "A.java",
                "abstract class K {\n  K() {}\n  abstract void a();\n  @Override\n  void b() {\n  }\n}\n",
                "K.K 2, K.b 4-6",
            ),
            (
                "a.rb",
                "module M\n  class K\n    def a\n    end\n    def self.b = 1\n  end\nend\n",
                "M.K.a 3-4, M.K.b 5",
            ),
            (
                "a.sol",
                "interface I { function a() external; }\ncontract K {\n  constructor() {}\n  modifier own() { _; }\n  \
                 receive() external payable {}\n  function b() public {\n  }\n}\n",
                "K.constructor 3, K.own 4, K.receive 5, K.b 6-7",
            ),
        ] {
            assert_eq!(listed(path, source), expected, "{path}");
        }
    }

    #[test]
    fn line_endings_a_byte_order_mark_and_a_syntax_error_lose_no_function() {
        assert_eq!(
            listed("a.py", "\u{feff}def a():\r\n    pass\r\n)\r\n\r\ndef b():\r\n    pass"),
            "a 1-2, b 5-6"
        );
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack_or_grow_names() {
        let source = format!("{}{}", "function f() {".repeat(20_000), "}".repeat(20_000));
        assert!(listed("a.js", &source).ends_with(", f.f.f.f.f.f.f.f.f 1"));
    }
}
