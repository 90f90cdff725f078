//! Searches with the real package managers. The packages are local files, so no network is needed.
//! `tests/package_managers/run` installs the tools and runs these.

use serde_json::Value;

use crate::support::Place;

const OFFLINE: &str = "export npm_config_offline=true npm_config_update_notifier=false YARN_ENABLE_NETWORK=0 \
    YARN_ENABLE_TELEMETRY=0 UV_OFFLINE=1 UV_PYTHON_DOWNLOADS=never POETRY_KEYRING_ENABLED=false PYTHONDONTWRITEBYTECODE=1";

/// Makes the wheel of a package `money`, whose `VERSION` is its major version.
const MAKE_WHEEL: &str = r#"import sys, zipfile
major: str = sys.argv[1]
info: str = f"money-{major}.0.dist-info"
files: dict[str, str] = {
    "money.py": f"VERSION = {major}\n",
    f"{info}/METADATA": f"Metadata-Version: 2.1\nName: money\nVersion: {major}.0\n",
    f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
}
files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
with zipfile.ZipFile(f"money-{major}.0-py3-none-any.whl", "w") as wheel:
    for name, text in files.items():
        wheel.writestr(name, text)
"#;

fn sh(place: &Place, script: &str) -> String {
    place.sh(&format!("{OFFLINE}; {script}"))
}

/// Records `change` as step 2 of 3, and checks that `find` names it and leaves the user's tree as it was.
#[track_caller]
fn assert_found(place: &Place, prefix: &str, change: &str, test: &str) {
    let run = |script: &str| sh(place, &format!("{prefix}\n{script}"));
    run(&format!("{test}; git add -A; git commit -q --allow-empty -m installed"));
    for step in ["", "touch a", change, "touch b"] {
        run(&format!("{step}\nagentbisect snapshot"));
    }
    let before = place.contents();
    let found = run(&format!("agentbisect find --json --deterministic --no-html '{test}' || true"));
    let found: Value = serde_json::from_str(&found).unwrap();
    let culprit = &found["culprit"];
    assert_eq!((&culprit["step"]["number"], &culprit["undo_fixes"]), (&2.into(), &true.into()), "{found:#}");
    assert_eq!(place.contents(), before);
    // An environment outside the project is as it was too.
    run(&format!("if {test}; then exit 1; fi"));
}

/// `money`, in versions 1 and 2, requires `digits`.
fn node_project() -> Place {
    let check = "require('assert').equal(require('money').version, require('./wanted'))\n";
    let place = Place::with(&[
        (".gitignore", "node_modules\n.pnp.*\n.yarn\n"),
        ("package.json", r#"{"name": "shop", "version": "1.0.0"}"#),
        ("check.js", check),
        ("wanted.js", "module.exports = 1\n"),
    ]);
    let pack = |archive: &str, manifest: String, code: &str| {
        place.write("../packages/package/package.json", manifest);
        place.write("../packages/package/index.js", code);
        place.sh(&format!("cd ../packages; tar czf {archive}.tgz package"));
    };
    pack("digits", r#"{"name": "digits", "version": "1.0.0"}"#.into(), "");
    for major in [1, 2] {
        let digits = place.home.join("packages/digits.tgz");
        let manifest = serde_json::json!({"name": "money", "version": format!("{major}.0.0"),
            "dependencies": {"digits": format!("file:{}", digits.display())}});
        pack(
            &format!("money-{major}"),
            manifest.to_string(),
            &format!("require('digits'); exports.version = {major}\n"),
        );
    }
    place
}

fn assert_node_upgrade_is_found(add: &str, test: &str) {
    let place = node_project();
    let add = |major: u32| format!("{add} money@file:{}/packages/money-{major}.tgz", place.home.display());
    sh(&place, &add(1));
    assert_found(&place, "", &add(2), test);
}

#[test]
#[ignore = "needs npm"]
fn npm() {
    assert_node_upgrade_is_found("npm install --no-audit", "node check.js");
}

#[test]
#[ignore = "needs pnpm"]
fn pnpm() {
    assert_node_upgrade_is_found("pnpm add", "node check.js");
}

#[test]
#[ignore = "needs Yarn 4"]
fn yarn() {
    assert_node_upgrade_is_found("touch yarn.lock; yarn add", "yarn node check.js");
}

#[test]
#[ignore = "needs Yarn 4"]
fn yarn_finds_its_cache_from_a_project_outside_the_home_folder() {
    let place = node_project();
    let prefix = "mkdir -p ~/user; cp ~/.gitconfig ~/user; HOME=~/user";
    sh(&place, &format!("{prefix}; touch yarn.lock; yarn add money@file:../packages/money-1.tgz"));
    assert_found(&place, prefix, "echo 'module.exports = 3' > wanted.js", "yarn node check.js");
}

fn python_project(manifest: (&str, &str)) -> Place {
    let check = "import money, wanted\nassert money.VERSION == wanted.VERSION\n";
    let place = Place::with(&[
        (".gitignore", ".venv\n"),
        manifest,
        ("check.py", check),
        ("wanted.py", "VERSION = 1\n"),
    ]);
    place.write("../packages/make.py", MAKE_WHEEL);
    place.sh("cd ../packages; python3 make.py 1; python3 make.py 2");
    place
}

fn wheel(major: u32) -> String {
    format!("../packages/money-{major}.0-py3-none-any.whl")
}

const PYPROJECT: &str = "[project]\nname = 'shop'\nversion = '1.0'\nrequires-python = '>=3.9'\ndependencies = []\n\
    [tool.poetry]\npackage-mode = false\n";

#[test]
#[ignore = "needs uv"]
fn uv() {
    let place = python_project(("pyproject.toml", PYPROJECT));
    sh(&place, &format!("uv add {}", wheel(1)));
    assert_found(&place, "", &format!("uv add {}", wheel(2)), ".venv/bin/python check.py");
}

#[test]
#[ignore = "needs Poetry"]
fn poetry() {
    let place = python_project(("pyproject.toml", PYPROJECT));
    sh(&place, &format!("poetry add {}", wheel(1)));
    assert_found(&place, "", &format!("poetry add {}", wheel(2)), "poetry run python check.py");
}

#[test]
#[ignore = "needs Pipenv"]
fn pipenv() {
    let place = python_project(("Pipfile", "[packages]\n"));
    sh(&place, &format!("pipenv run pip install --no-index {}", wheel(1)));
    assert_found(&place, "", "echo 'VERSION = 3' > wanted.py", "pipenv run python check.py");
}
