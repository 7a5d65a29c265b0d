//! A scratch home, a git workspace and a scripted server, and ways to run the binary in them.

mod request;
mod script;
mod server;
pub mod terminal;

use std::{
    fs::{self, File},
    ops::Deref,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

pub use request::*;
pub use script::*;
pub use serde_json::{Value, json};
pub use server::Server;

pub const BINARY: &str = env!("CARGO_BIN_EXE_untilmet");
pub const APIS: [&str; 3] = ["chat", "responses", "anthropic"];

/// The limit only keeps a failing test from hanging.
#[track_caller]
pub fn wait_for(what: &str, mut is_there: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_there() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "`{part}` is in:\n{text}");
}

pub fn on_every_api(test: impl Fn(&World)) {
    for api in APIS {
        println!("with --api {api}");
        test(&World::speaking(api));
    }
}

pub struct World {
    pub server: Server,
    pub root: tempfile::TempDir,
    pub home: PathBuf,
    pub work: PathBuf,
    pub env: Vec<(String, String)>,
    /// The flags that name the server.
    pub connection: Vec<String>,
    /// Whether the traffic is checked with [`assert_cache_is_kept`] at the end.
    pub keeps_cache: bool,
}

pub struct Ended {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub struct Process {
    pub child: Child,
    folder: tempfile::TempDir,
}

impl World {
    pub fn new() -> Self {
        Self::speaking("chat")
    }

    pub fn speaking(api: &str) -> Self {
        let (server, root) = (Server::start(), tempfile::tempdir().unwrap());
        let [home, work, temp] = ["home", "work", "temp"].map(|name| root.path().canonicalize().unwrap().join(name));
        [&home, &work, &temp].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let paths = [("HOME", &home), ("TMPDIR", &temp), ("UNTILMET_HOME", &home.join("untilmet"))]
            .map(|(name, path)| (name, path.display().to_string()));
        let others =
            [("PATH", std::env::var("PATH").unwrap()), ("LANG", "C.UTF-8".into()), ("TERM", "xterm-256color".into())];
        let env = paths.into_iter().chain(others).map(|(name, value)| (name.into(), value)).collect();
        let connection = ["--base-url", &server.url(), "--model", "scripted", "--api", api].map(String::from).into();
        let world = Self { server, root, home, work, env, connection, keeps_cache: true };
        world.shell("git init -q && git config user.name test && git config user.email test@example.invalid");
        world
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    pub fn use_provider(&mut self, name: &str, model: &str) {
        self.connection = ["--provider", name, "--base-url", &self.url(), "--model", model].map(String::from).into();
    }

    pub fn configure(&self, file: &str, text: &str) {
        fs::create_dir_all(self.home.join("untilmet")).unwrap();
        fs::write(self.home.join("untilmet").join(file), text).unwrap();
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.work).env_clear().envs(self.env.clone());
        command
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let output = self.program("bash").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn has(&self, file: &str) -> bool {
        self.work.join(file).exists()
    }

    pub fn spawn(&self, command: &mut Command, input: &[u8]) -> Process {
        let folder = tempfile::tempdir_in(self.root.path()).unwrap();
        fs::write(folder.path().join("in"), input).unwrap();
        let [out, err] = ["out", "err"].map(|name| Stdio::from(File::create(folder.path().join(name)).unwrap()));
        let child =
            command.stdin(File::open(folder.path().join("in")).unwrap()).stdout(out).stderr(err).spawn().unwrap();
        Process { child, folder }
    }

    /// Runs the binary with exactly these arguments.
    pub fn bare(&self, arguments: &[&str]) -> Ended {
        self.spawn(self.program(BINARY).args(arguments), b"").wait()
    }

    /// Runs it against the server.
    pub fn connected(&self, arguments: &[&str], input: &[u8]) -> Ended {
        self.spawn(self.program(BINARY).args(arguments).args(&self.connection), input).wait()
    }

    /// Starts [`GOAL`], or resumes if the flags say so.
    pub fn start(&self, flags: &[&str]) -> Process {
        let objective = (!flags.contains(&"--resume") && !flags.contains(&"--file")).then_some(GOAL);
        self.spawn(self.program(BINARY).args(["run", "--json"]).args(&self.connection).args(flags).args(objective), b"")
    }

    /// Returns the result event.
    #[track_caller]
    pub fn run(&self, outcome: &str, flags: &[&str]) -> Value {
        self.start(flags).wait().assert_outcome(outcome)
    }

    /// What the worker was told last before its `nth` request.
    pub fn told(&self, nth: usize) -> String {
        let last = self.sent("work")[nth].items().pop().unwrap();
        ["content", "output", "text"].iter().find_map(|field| last[field].as_str()).unwrap().to_owned()
    }
}

impl Deref for World {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if self.keeps_cache && !std::thread::panicking() {
            assert_cache_is_kept(&self.requests());
        }
    }
}

impl Process {
    pub fn output(&self) -> String {
        fs::read_to_string(self.folder.path().join("out")).unwrap()
    }

    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(mut self) -> Ended {
        wait_for("the process to end", || self.child.try_wait().unwrap().is_some());
        let code = self.child.wait().unwrap().code().unwrap_or(-1);
        Ended { code, out: self.output(), err: fs::read_to_string(self.folder.path().join("err")).unwrap() }
    }
}

/// Dropping one is `kill -9`.
impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Ended {
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event["type"] == kind)
            .collect()
    }

    /// `met`, or the cause of a pause.
    #[track_caller]
    pub fn assert_outcome(&self, outcome: &str) -> Value {
        let result: Value =
            serde_json::from_str(self.out.lines().last().unwrap_or_else(|| panic!("no events: {}", self.err))).unwrap();
        let codes = [("met", 0), ("error", 1), ("blocked", 3), ("stalled", 4), ("budget", 5), ("user", 130)];
        let (status, cause) = if outcome == "met" { ("met", json!(null)) } else { ("paused", json!(outcome)) };
        assert_eq!(
            (&result["type"], &result["status"], result.get("cause")),
            (&json!("result"), &json!(status), Some(&cause)),
            "{}",
            self.out
        );
        assert!(codes.contains(&(outcome, self.code)), "{outcome} exited with {}", self.code);
        result
    }

    #[track_caller]
    pub fn assert_refused(&self, naming: &str) {
        assert_eq!(self.code, 2, "{}{}", self.out, self.err);
        assert_has(&self.err, naming);
    }
}
