//! Readers of stdout, and terminals, that are stuck, late or gone.

use std::{
    io::{Read, Write},
    process::{Child, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use crate::support::*;

/// Together they are more than a pipe holds, and more than waits in memory.
const LINES: usize = 30_000;

/// Starts a goal that prints much to a pipe, and returns when its review has been asked for.
fn unread(world: &World, arguments: &[&str]) -> Child {
    let long: String = (0..LINES).map(|line| format!("|{line:060}|\n")).collect();
    world.on("work", [sh(PROVE), say(&long)]);
    let mut command = world.program(BINARY);
    command.args(arguments).args(&world.connection).stdin(Stdio::piped()).stdout(Stdio::piped());
    let child = command.spawn().unwrap();
    writeln!(child.stdin.as_ref().unwrap(), "/goal {GOAL}").unwrap();
    world.receives("review", 0);
    child
}

fn exit_code(mut child: Child) -> Option<i32> {
    wait_for("the process to end", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

#[test]
fn a_signal_or_a_pause_ends_a_process_whose_reader_is_stuck() {
    for (arguments, by_signal) in [(&["run", "--json", GOAL][..], true), (&["run", GOAL], false), (&[], true)] {
        let world = World::new();
        world.on("review", [done(&[PROOF]).held()]);
        let child = unread(&world, arguments);
        if by_signal {
            kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
        } else {
            assert_has(&world.bare(&["pause"]).out, "is paused");
        }
        assert_eq!(exit_code(child), Some(130));
        assert_has(&world.bare(&["sessions"]).out, "paused (user)");
    }
}

#[test]
fn a_late_reader_loses_no_line() {
    let world = World::new();
    let child = unread(&world, &["run", GOAL]);
    wait_for("the goal to be met", || world.bare(&["sessions"]).out.contains(" met "));
    let ended = child.wait_with_output().unwrap();
    let printed = String::from_utf8(ended.stdout).unwrap();
    let numbers = printed.lines().filter_map(|line| line.strip_circumfix('|', '|')?.parse::<usize>().ok());
    assert!(numbers.eq(0..LINES));
    assert_has(&printed, "Goal met");
    assert!(ended.status.success());
}

#[test]
fn a_goal_pauses_when_its_reader_has_gone() {
    let world = World::new();
    world.on("review", [done(&[PROOF]).held()]);
    let mut child = unread(&world, &["run", GOAL]);
    child.stdout.take();
    assert_eq!(exit_code(child), Some(130));
}

#[test]
fn the_repl_ends_when_its_terminal_goes_away_with_no_signal() {
    let world = World::new();
    let pair = native_pty_system().openpty(PtySize::default()).unwrap();
    let mut command = CommandBuilder::new(BINARY);
    command.args(&world.connection);
    command.cwd(&world.work);
    command.env_clear();
    world.env.iter().for_each(|(name, value)| command.env(name, value));
    command.set_controlling_tty(false);
    let mut repl = pair.slave.spawn_command(command).unwrap();

    let (mut output, mut seen, mut buffer) = (pair.master.try_clone_reader().unwrap(), Vec::new(), [0; 4096]);
    while !String::from_utf8_lossy(&seen).contains('›') {
        let read = output.read(&mut buffer).unwrap();
        seen.extend_from_slice(&buffer[..read]);
    }
    drop((output, pair));
    wait_for("the REPL to end", || repl.try_wait().unwrap().is_some());
    assert_eq!(repl.wait().unwrap().exit_code(), 130);
}
