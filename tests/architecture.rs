//! Enforces the rules of `docs/internals/architecture.md` on the source text. Test code is exempt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// A module's path below the crate's root, such as `["store", "steps"]`.
type ModulePath = Vec<String>;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

/// Each module's code, without comments, strings and tests.
static SOURCES: LazyLock<BTreeMap<ModulePath, String>> = LazyLock::new(|| {
    let noise = regex(r##"(?s)//[^\n]*|r#".*?"#|(?-u:\b)r"[^"]*"|"(?:[^"\\]|\\.)*"|'(?:"|\\.)'"##);
    let inline_tests = regex(r"(?s)#\[cfg\(test\)\]\s*(?:pub(?:\([a-z]+\))? )?mod [a-z_]+ \{.*");
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = BTreeMap::new();
    for file in walkdir::WalkDir::new(&src).into_iter().map(|entry| entry.unwrap().into_path()) {
        let name = file.strip_prefix(&src).unwrap().to_str().unwrap();
        let Some(name) = name.strip_suffix("/mod.rs").or(name.strip_suffix(".rs")) else { continue };
        let module: ModulePath = name.split('/').map(String::from).collect();
        if !module.iter().any(|part| ["bin", "lib", "tests"].contains(&part.as_str())) {
            let text = std::fs::read_to_string(&file).unwrap();
            sources.insert(module, inline_tests.replace(&noise.replace_all(&text, " "), "").into_owned());
        }
    }
    sources
});

/// `a::{b, c::{d, e}}` gives `a::b`, `a::c::d` and `a::c::e`.
fn expand(tree: &str) -> Vec<String> {
    let Some((prefix, group)) = tree.split_once('{') else { return vec![tree.trim().to_owned()] };
    let mut depth = 0;
    let items = group.trim_end().strip_suffix('}').unwrap().split(|letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ',' && depth == 0
    });
    let items = items.filter(|item| !item.trim().is_empty()).flat_map(expand);
    items.map(|item| format!("{}{item}", prefix.trim())).collect()
}

/// The paths that a module's code uses, and those that it only re-exports.
fn paths(code: &str) -> (Vec<String>, Vec<String>) {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^ *(pub[a-z() ]* )?use ([^;]+);"));
    static INLINE: LazyLock<Regex> = LazyLock::new(|| regex(r"[A-Za-z0-9_]+(::[A-Za-z0-9_]+)+"));
    let (mut used, mut exported) = (Vec::new(), Vec::new());
    for import in IMPORT.captures_iter(code) {
        if import.get(1).is_some() { &mut exported } else { &mut used }.extend(expand(&import[2]));
    }
    used.extend(INLINE.find_iter(&IMPORT.replace_all(code, "")).map(|path| path.as_str().to_owned()));
    (used, exported)
}

/// The module that defines what `path` names when `from` writes it. `None` for another crate's.
fn resolve(from: &ModulePath, path: &str) -> Option<ModulePath> {
    let mut module = from.clone();
    for (nth, part) in path.split(" as ").next()?.split("::").enumerate() {
        let child = [&module[..], &[part.to_owned()]].concat();
        match part {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            _ if SOURCES.contains_key(&child) => module = child,
            _ if nth == 0 => return None,
            _ => {
                let exported = paths(SOURCES.get(&module)?).1;
                let source = exported.iter().find(|path| path.rsplit([':', ' ']).next() == Some(part));
                return source.map_or(Some(module.clone()), |source| resolve(&module, source));
            }
        }
    }
    Some(module)
}

static IMPORTS: LazyLock<BTreeMap<&ModulePath, BTreeSet<ModulePath>>> = LazyLock::new(|| {
    let imports = |module: &ModulePath, code| {
        let used = paths(code).0.into_iter().collect::<BTreeSet<_>>();
        used.iter().filter_map(|path| resolve(module, path)).filter(|other| other != module).collect()
    };
    SOURCES.iter().map(|(module, code)| (module, imports(module, code))).collect()
});

#[test]
fn a_module_imports_only_those_above_it() {
    let declarations = regex(r"(?m)^(?:pub )?mod ([a-z_]+);");
    let order: Vec<_> =
        declarations.captures_iter(include_str!("../src/lib.rs")).map(|found| found[1].to_owned()).collect();
    let documented: Vec<_> = regex(r"(?m)^\| `([a-z_]+)/` \|")
        .captures_iter(include_str!("../docs/internals/architecture.md"))
        .map(|found| found[1].to_owned())
        .collect();
    let place = |module: &ModulePath| order.iter().position(|name| *name == module[0]).unwrap();
    let mut upward = Vec::new();
    for (module, imports) in IMPORTS.iter() {
        let later = imports.iter().filter(|other| place(other) > place(module));
        upward.extend(later.map(|other| format!("{} imports {}", module.join("::"), other.join("::"))));
    }
    assert!(upward.is_empty(), "{upward:#?}");
    assert_eq!(
        order, documented,
        "src/lib.rs and docs/internals/architecture.md must list the modules alike"
    );
}

#[test]
fn no_files_import_each_other() {
    let reachable = |start: &'static ModulePath| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(module) = next.pop() {
            next.extend(IMPORTS.get(module).into_iter().flatten().filter(|other| seen.insert(*other)));
        }
        seen
    };
    let reach: BTreeMap<_, _> = SOURCES.keys().map(|module| (module, reachable(module))).collect();
    let cycle = |module| -> Vec<_> {
        let both_ways = reach[module].iter().filter(|other| reach[**other].contains(module));
        both_ways.map(|other| other.join("::")).collect()
    };
    let cycles: BTreeSet<_> = SOURCES.keys().map(|module| cycle(module).join(" ")).collect();
    let cycles: Vec<_> = cycles.into_iter().filter(|cycle| !cycle.is_empty()).collect();
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn system_calls_printing_and_io_stay_in_their_modules() {
    let mut misplaced = Vec::new();
    let mut forbid = |pattern: &str, applies: &dyn Fn(&str) -> bool| {
        let pattern = regex(pattern);
        for (module, code) in SOURCES.iter().filter(|(module, _)| applies(&module[0])) {
            misplaced
                .extend(pattern.find(code).map(|used| format!("{}: {}", module.join("::"), used.as_str())));
        }
    };
    forbid(r"os::unix|os::fd|rustix::|target_os", &|top| top != "sys");
    forbid(r"(?-u:\b)e?print(ln)?!|dbg!", &|top| top != "cli");
    forbid(r"std::(fs|thread|process|net|env)(?-u:\b)", &|top| {
        ["model", "evidence", "search"].contains(&top)
    });
    assert!(misplaced.is_empty(), "{misplaced:#?}");
}

#[test]
fn a_re_exported_name_is_traced_to_the_file_that_defines_it() {
    let path = |text: &str| -> ModulePath { text.split("::").map(String::from).collect() };
    assert_eq!(expand("a::{b, c::{d, e},\n}"), ["a::b", "a::c::d", "a::c::e"]);
    assert_eq!(resolve(&path("cli::why"), "crate::model::RelPath"), Some(path("model::path")));
    assert_eq!(resolve(&path("cli::why"), "std::path::Path"), None);
    assert!(IMPORTS[&path("cli::why")].contains(&path("cli::output")));
}
