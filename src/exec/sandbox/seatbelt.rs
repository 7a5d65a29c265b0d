//! The policy as a Seatbelt profile, for macOS.

use std::{ffi::OsString, io, path::Path, process::Command};

use super::Policy;

pub(crate) const NAME: &str = "Seatbelt";

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Closes other processes' environments, and `open` and Apple events, which start programs outside.
/// Signals stay open: each command is a sandbox of its own, and must be able to stop an earlier job.
const ISOLATION: &str = r#"(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
    (deny lsopen appleevent-send)"#;
/// The keychain's service stays open, since TLS needs that.
const NO_KEYCHAIN: &str = r#"(deny process-exec (literal "/usr/bin/security"))"#;

pub(super) struct Enforcer {
    arguments: Vec<OsString>,
}

impl Enforcer {
    pub(super) fn new(policy: &Policy) -> Result<Self, String> {
        // The last rule that matches decides. Paths travel as parameters, so that none needs quoting.
        let mut profile = String::from(
            r#"(version 1) (allow default) (deny file-write*)
               (allow file-write* (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$") (regex #"^/private/var/folders/[^/]+/[^/]+/C/"))"#,
        );
        let writable = policy.writable.iter().chain(&policy.write_only).map(|path| ("allow file-write*", path));
        let lockable = policy.lockable.iter().map(|path| ("allow file-write*", path));
        let hidden = policy.hidden.iter().map(|path| ("deny file-read-data file-write*", path));
        let read_only = policy.read_only.iter().map(|path| ("deny file-write*", path));
        let unreadable = policy.unreadable.iter().map(|path| ("deny file-read-data", path));
        let readable = policy.readable.iter().map(|path| ("allow file-read-data", path));
        let mut arguments = Vec::new();
        for (number, (rule, path)) in
            lockable.chain(writable).chain(read_only).chain(unreadable).chain(readable).chain(hidden).enumerate()
        {
            let mut filter = format!("(subpath (param \"P{number}\"))");
            if number < policy.lockable.len() {
                filter = format!("(require-all {filter} (vnode-type DIRECTORY))");
            } else if rule == "deny file-read-data" {
                filter = format!("(require-all {filter} (vnode-type REGULAR-FILE))");
            }
            profile += &format!("({rule} {filter})\n");
            let mut parameter = OsString::from(format!("P{number}="));
            parameter.push(path);
            arguments.extend(["-D".into(), parameter]);
        }
        for port in &policy.closed_ports {
            profile += &format!("(deny network-outbound (remote tcp \"localhost:{port}\"))");
        }
        if policy.isolates {
            profile += ISOLATION;
        }
        if policy.hidden.iter().any(|path| path.ends_with("Library/Keychains")) {
            profile += NO_KEYCHAIN;
        }
        if !policy.network {
            profile += "(deny network*) (allow network* (local unix-socket) (remote unix-socket))";
        }
        arguments.extend(["-p".into(), profile.into()]);
        Self { arguments }.tried()
    }

    /// Seatbelt refuses a profile only when it is used, and any profile inside another sandbox.
    fn tried(self) -> Result<Self, String> {
        let trial = self.command(Path::new("/usr/bin/true")).and_then(|mut command| command.output());
        match trial.map_err(|_| "this system has neither Landlock nor Seatbelt")? {
            trial if trial.status.success() => Ok(self),
            trial => Err(format!("Seatbelt does not start ({})", String::from_utf8_lossy(&trial.stderr).trim())),
        }
    }

    pub(super) fn spawn(&self, mut command: tokio::process::Command) -> io::Result<tokio::process::Child> {
        command.spawn()
    }

    pub(super) fn command(&self, program: &Path) -> io::Result<Command> {
        let mut command = Command::new(SANDBOX_EXEC);
        command.args(&self.arguments).arg(program);
        Ok(command)
    }

    /// Seatbelt confines whole processes only, so the file tools rest on the policy's own check.
    pub(super) fn confine_thread(&self) -> io::Result<()> {
        Ok(())
    }
}
