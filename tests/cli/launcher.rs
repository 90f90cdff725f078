//! `--launcher`. `tests/slurm/run` starts the Slurm that the last test needs.

use std::process::Stdio;

use crate::find::{find, gist, runs};
use crate::support::{Place, eventually};
use crate::verdicts::{HALF_DONE, PYTHON, session};

#[test]
fn all_three_programs_start_every_run_through_the_launcher() {
    let launcher = ["--launcher", "echo >> ~/launched; env -i"];
    let launched =
        |here: &Place| here.sh("wc -l < ~/launched; rm ~/launched").trim().parse::<usize>().unwrap();
    let here = session(&PYTHON, &HALF_DONE);
    let found = find(&here, &[&["python3 -m unittest", "--deterministic"], &launcher[..]].concat());
    assert_eq!((gist(&found).as_str(), launched(&here)), ("CONFIRMED 3", runs(&found).len()));

    let test = ["grep", "-q", "1", "z"];
    here.ok(&[&["commit-delta"], &launcher[..], &test].concat());
    assert!(launched(&here) >= 3);
    here.sh("git commit -qam broken; git commit -qm later --allow-empty; git bayesect start --old main~2");
    let status = here.json(&[&["git-bayesect", "run", "--json"], &launcher[..], &test].concat());
    assert_eq!(status["observations"], launched(&here));
}

#[test]
#[ignore = "needs Slurm"]
fn a_flaky_search_runs_through_slurm_and_an_interrupt_cancels_its_jobs() {
    let settings = format!("SLURM_CONF={}", std::env::var("SLURM_CONF").unwrap());
    let srun = format!("{settings} srun -n1");
    let here = session(&PYTHON, &HALF_DONE);
    // A bad state passes in every third job.
    let flaky = "echo $SLURM_JOB_ID >> ~/jobs; test $((SLURM_JOB_ID % 3)) = 0 || grep -q 1 z";
    let found = find(&here, &[flaky, "--jobs", "3", "--launcher", &srun]);
    assert_eq!((gist(&found).as_str(), found["flaky"].is_null()), ("CONFIRMED 3", false));
    assert_eq!(here.sh("sort -u ~/jobs | grep -c .").trim(), runs(&found).len().to_string());

    let mut command =
        here.command(&["agentbisect", "find", "touch ~/started; sleep 600", "--launcher", &srun]);
    let mut search = command.stdout(Stdio::null()).spawn().unwrap();
    eventually("the job started", || here.home.join("started").exists());
    here.sh(&format!("kill -s INT {}", search.id()));
    assert_eq!(search.wait().unwrap().code(), Some(130));
    eventually("the queue is empty", || here.sh(&format!("{settings} squeue -h")).is_empty());
}
