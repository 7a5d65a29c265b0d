//! Keeps keys from commands: out of their environment, and out of what they can read of this process.

use std::{
    env,
    ffi::{CStr, OsString, c_char},
    sync::{
        Mutex,
        atomic::{AtomicPtr, Ordering},
    },
};

use crate::secrets::Secrets;

/// No command gets it, even if the user asks.
pub(super) const OWN_VARIABLE: &str = "UNTILMET_API_KEY";

/// The variables that commands do not inherit.
#[derive(Clone)]
pub(super) struct Withheld(pub(super) Vec<OsString>);

impl Withheld {
    /// Also closes the ways to read them from this process.
    pub(super) fn new(secrets: &Secrets, key_variables: &[String], passed: &[String]) -> Self {
        let is_key = |(name, value): &(OsString, OsString)| {
            let name = name.to_string_lossy().into_owned();
            (name.ends_with("_API_KEY")
                || key_variables.contains(&name)
                || secrets.has_withheld_key_in(&value.to_string_lossy()))
                && (name == OWN_VARIABLE || !passed.contains(&name))
        };
        let names: Vec<_> = env::vars_os().filter(is_key).map(|(name, _)| name).collect();
        erase_from_first_environment(&names);
        // Other processes of the same user can then no longer read its memory, and no core file holds a key.
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_dumpable(false);
        Self(names)
    }

    /// Those that `--pass-env` would let through.
    pub(super) fn passable(&self) -> Vec<String> {
        self.0.iter().filter_map(|name| name.to_str()).filter(|name| *name != OWN_VARIABLE).map(String::from).collect()
    }
}

/// `/proc/PID/environ` and `ps -E` show the strings that a process started with. This moves those of `names` to the
/// heap, where the process still finds them.
fn erase_from_first_environment(names: &[OsString]) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    // SAFETY: the list ends with a null pointer and holds C strings. Like any read of the environment, this relies on
    // no other thread setting a variable meanwhile. Only the first strings, which are writable, are written.
    unsafe {
        let (mut slot, first_strings) = os::environment();
        while !slot.is_null() && !slot.read().is_null() {
            let old = slot.read();
            let entry = CStr::from_ptr(old).to_owned();
            let name = entry.as_bytes().split(|byte| *byte == b'=').next();
            if first_strings.contains(&old.addr()) && names.iter().any(|key| Some(key.as_encoded_bytes()) == name) {
                let length = entry.count_bytes();
                AtomicPtr::from_ptr(slot).store(entry.into_raw(), Ordering::SeqCst);
                old.write_bytes(0, length);
            }
            slot = slot.add(1);
        }
    }
}

mod os {
    use std::ops::Range;

    use nix::libc;

    use super::c_char;

    /// The list of variables, and the addresses between which the system put the first ones.
    #[cfg(target_os = "linux")]
    pub(super) fn environment() -> (*mut *mut c_char, Range<usize>) {
        unsafe extern "C" {
            static mut environ: *mut *mut c_char;
        }
        // SAFETY: these only read. On the first stack, the strings lie between the random bytes and the program's name.
        unsafe { (environ, libc::getauxval(libc::AT_RANDOM) as usize..libc::getauxval(libc::AT_EXECFN) as usize) }
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn environment() -> (*mut *mut c_char, Range<usize>) {
        // SAFETY: these only read. The strings follow the list of arguments, within the system's limit for both.
        unsafe {
            let start = (*libc::_NSGetArgv()).addr();
            (*libc::_NSGetEnviron(), start..start + libc::sysconf(libc::_SC_ARG_MAX).max(0) as usize)
        }
    }
}

/// Root could read this process all the same, so a command gives up that one privilege. Makes system calls only.
pub(super) fn give_up_tracing() {
    #[cfg(target_os = "linux")]
    super::sandbox::give_up(&[super::sandbox::CAP_SYS_PTRACE]);
}
