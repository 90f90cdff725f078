//! Seeded contents for the tests of deltas.

use std::path::Path;

pub fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}

/// Text made of a few lines, so that most of its parts occur in many places.
pub fn repetitive(seed: u64, bytes: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let lines: [&[u8]; 4] = [b"\n", b"0,0,0,0\n", b"    return total\n", &[b'-'; 90]];
    std::iter::repeat_with(|| lines[random.usize(..lines.len())]).flatten().copied().take(bytes).collect()
}

/// `content` after `count` edits. Each replaces up to 200 bytes with new ones, or with some from another place.
pub fn edited(content: &[u8], seed: u64, count: usize) -> Vec<u8> {
    let (mut content, mut random) = (content.to_vec(), fastrand::Rng::with_seed(seed));
    for _ in 0..count {
        let [removed, copied] = [(); 2].map(|()| {
            let start = [0, content.len(), random.usize(..=content.len())][random.usize(..8).min(2)];
            start..content.len().min(start + random.usize(..200))
        });
        let added =
            if random.bool() { content[copied].to_vec() } else { noise(random.u64(..), copied.len()) };
        content.splice(removed, added);
    }
    content
}

#[track_caller]
pub fn assert_git_finds_no_fault(store: &Path) {
    let mut git = std::process::Command::new("git");
    let checked = git.arg("--git-dir").arg(store).args(["fsck", "--full"]).output().unwrap();
    assert!(checked.status.success(), "{checked:?}");
}
