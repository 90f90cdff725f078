//! For each supported language: its grammar, and which of its nodes are functions.

use tree_sitter::Language as Grammar;

use crate::model::RelPath;

pub(super) struct Language {
    pub name: &'static str,
    endings: &'static [&'static str],
    pub grammar: fn() -> Grammar,
    pub functions: &'static [&'static str],
    /// Nodes whose name is put before those of the functions inside them.
    pub containers: &'static [&'static str],
    /// Stands between such names.
    pub separator: &'static str,
}

impl Language {
    pub fn of(path: &RelPath) -> Option<&'static Self> {
        let (_, ending) = path.name().rsplit_once('.')?;
        LANGUAGES.iter().find(|language| language.endings.contains(&ending))
    }
}

const JAVASCRIPT: Language = Language {
    name: "JavaScript",
    endings: &["js", "jsx", "mjs", "cjs"],
    grammar: || tree_sitter_javascript::LANGUAGE.into(),
    functions: &[
        "arrow_function",
        "function_declaration",
        "function_expression",
        "generator_function",
        "generator_function_declaration",
        "method_definition",
    ],
    containers: &["abstract_class_declaration", "class", "class_declaration", "internal_module"],
    separator: ".",
};

const LANGUAGES: &[Language] = &[
    Language {
        name: "Python",
        endings: &["py", "pyw"],
        grammar: || tree_sitter_python::LANGUAGE.into(),
        functions: &["function_definition"],
        containers: &["class_definition"],
        separator: ".",
    },
    JAVASCRIPT,
    Language {
        name: "TypeScript",
        endings: &["ts", "mts", "cts"],
        grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
        ..JAVASCRIPT
    },
    Language {
        name: "TSX",
        endings: &["tsx"],
        grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(),
        ..JAVASCRIPT
    },
    Language {
        name: "Rust",
        endings: &["rs"],
        grammar: || tree_sitter_rust::LANGUAGE.into(),
        functions: &["function_item"],
        containers: &["impl_item", "mod_item", "trait_item"],
        separator: "::",
    },
    Language {
        name: "Go",
        endings: &["go"],
        grammar: || tree_sitter_go::LANGUAGE.into(),
        functions: &["func_literal", "function_declaration", "method_declaration"],
        containers: &[],
        separator: ".",
    },
    Language {
        name: "C",
        endings: &["c"],
        grammar: || tree_sitter_c::LANGUAGE.into(),
        functions: &["function_definition"],
        containers: &[],
        separator: "::",
    },
    // A header may be in either language, and this grammar reads both.
    Language {
        name: "C++",
        endings: &["cc", "cpp", "cxx", "c++", "h", "hh", "hpp", "hxx"],
        grammar: || tree_sitter_cpp::LANGUAGE.into(),
        functions: &["function_definition"],
        containers: &["class_specifier", "namespace_definition", "struct_specifier"],
        separator: "::",
    },
    Language {
        name: "Java",
        endings: &["java"],
        grammar: || tree_sitter_java::LANGUAGE.into(),
        functions: &["compact_constructor_declaration", "constructor_declaration", "method_declaration"],
        containers: &["class_declaration", "enum_declaration", "interface_declaration", "record_declaration"],
        separator: ".",
    },
    Language {
        name: "Ruby",
        endings: &["rb", "rake"],
        grammar: || tree_sitter_ruby::LANGUAGE.into(),
        functions: &["method", "singleton_method"],
        containers: &["class", "module"],
        separator: ".",
    },
    Language {
        name: "Solidity",
        endings: &["sol"],
        grammar: || tree_sitter_solidity::LANGUAGE.into(),
        functions: &[
            "constructor_definition",
            "fallback_receive_definition",
            "function_definition",
            "modifier_definition",
        ],
        containers: &["contract_declaration", "interface_declaration", "library_declaration"],
        separator: ".",
    },
];
