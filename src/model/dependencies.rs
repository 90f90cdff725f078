//! The lock files of package managers, and the manifests that each is made from.

use super::path::RelPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LockFile {
    pub name: &'static str,
    pub manifests: &'static [&'static str],
    /// Installs exactly what it locks. `None` where the build does that by itself.
    pub install: Option<&'static str>,
    /// Installs it in a sandbox, where searches do that by default. It changes no tracked file, asks
    /// nothing, and shares no file with the user's package cache.
    pub sandbox_install: Option<&'static str>,
}

impl LockFile {
    const fn in_sandbox(self, install: &'static str) -> Self {
        Self { sandbox_install: Some(install), ..self }
    }
}

const fn lock(name: &'static str, manifests: &'static [&'static str], install: &'static str) -> LockFile {
    LockFile { name, manifests, install: Some(install), sandbox_install: None }
}

const PACKAGE: &[&str] = &["package.json"];
const NPM_CI: &str = "npm ci --prefer-offline --no-audit --no-fund";
/// The user may have installed any of the extras, but some extras cannot be installed together.
const UV_SYNC: &str = "uv sync --frozen --inexact --link-mode copy --all-packages --all-extras \
                       || uv sync --frozen --inexact --link-mode copy";
const PYPROJECT: &[&str] = &["pyproject.toml"];

pub const LOCK_FILES: &[LockFile] = &[
    lock("package-lock.json", PACKAGE, "npm ci").in_sandbox(NPM_CI),
    lock("npm-shrinkwrap.json", PACKAGE, "npm ci").in_sandbox(NPM_CI),
    lock("pnpm-lock.yaml", &["package.json", "pnpm-workspace.yaml"], "pnpm install --frozen-lockfile").in_sandbox(
"pnpm install --frozen-lockfile --package-import-method=clone-or-copy --config.confirmModulesPurge=false"),
    lock("yarn.lock", PACKAGE, "yarn install").in_sandbox("yarn install --frozen-lockfile"),
    lock("bun.lock", PACKAGE, "bun install"),
    lock("bun.lockb", PACKAGE, "bun install"),
    lock("deno.lock", &["deno.json", "deno.jsonc", "package.json"], "deno install"),
    lock("uv.lock", PYPROJECT, "uv sync").in_sandbox(UV_SYNC),
    lock("poetry.lock", PYPROJECT, "poetry install").in_sandbox("poetry install --no-interaction --all-extras"),
    lock("pdm.lock", PYPROJECT, "pdm sync"),
    lock("pixi.lock", &["pixi.toml", "pyproject.toml"], "pixi install"),
    lock("Pipfile.lock", &["Pipfile"], "pipenv sync"),
    lock("Gemfile.lock", &["Gemfile"], "bundle install"),
    lock("composer.lock", &["composer.json"], "composer install"),
    lock("mix.lock", &["mix.exs"], "mix deps.get"),
    lock("pubspec.lock", &["pubspec.yaml"], "dart pub get"),
    lock("Podfile.lock", &["Podfile"], "pod install"),
    LockFile { name: "Cargo.lock", manifests: &["Cargo.toml"], install: None, sandbox_install: None },
    LockFile { name: "go.sum", manifests: &["go.mod"], install: None, sandbox_install: None },
    LockFile { name: "Package.resolved", manifests: &["Package.swift"], install: None, sandbox_install: None },
    LockFile { name: "flake.lock", manifests: &["flake.nix"], install: None, sandbox_install: None },
];

impl LockFile {
    /// `None` unless `path` is a lock file.
    pub fn of(path: &RelPath) -> Option<&'static Self> {
        LOCK_FILES.iter().find(|lock| lock.name == path.name())
    }
}

/// The one among `files` that locks `manifest`: the nearest in its folder or above, as in a workspace.
pub fn lock_file_of<'a>(
    manifest: &RelPath,
    files: impl IntoIterator<Item = &'a RelPath>,
) -> Option<&'a RelPath> {
    let locks_it = |file: &&RelPath| {
        LockFile::of(file).is_some_and(|lock| lock.manifests.contains(&manifest.name()))
            && manifest.below(&file.parent().unwrap_or_default()).is_some()
    };
    files.into_iter().filter(locks_it).max_by_key(|file| file.as_str().matches('/').count())
}

/// What to do once `files` have changed, such as "reinstall the dependencies with `npm ci`".
pub fn reinstall_advice<'a>(files: impl IntoIterator<Item = &'a RelPath>) -> Option<String> {
    let command = |path: &RelPath| {
        let folder = path.parent().filter(|folder| !folder.is_root()).map(|folder| format!(" in {folder}"));
        Some(format!("`{}`{}", LockFile::of(path)?.install?, folder.unwrap_or_default()))
    };
    let commands: Vec<String> = files.into_iter().filter_map(command).collect();
    (!commands.is_empty()).then(|| format!("reinstall the dependencies with {}", commands.join(" and ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_belongs_to_the_nearest_lock_file_of_its_kind() {
        let path = |text| RelPath::new(text).unwrap();
        let files = ["yarn.lock", "web/package-lock.json", "api/uv.lock"].map(path);
        let found = [
            "package.json",
            "lib/a/package.json",
            "web/package.json",
            "api/pyproject.toml",
            "pyproject.toml",
        ]
        .map(|manifest| lock_file_of(&path(manifest), &files).map_or("", RelPath::as_str));
        assert_eq!(found, ["yarn.lock", "yarn.lock", "web/package-lock.json", "api/uv.lock", ""]);
    }
}
