//! Running commands: the shell, background jobs and the sandbox.

mod background;
mod exit;
mod jobs;
mod keys;
mod live;
mod output;
mod ports;
mod process;
mod program;
mod python;
mod reaper;
mod remarks;
mod running;
pub(crate) mod sandbox;
mod service;
mod shell;
mod temp;

pub use exit::Exit;
pub(crate) use jobs::JobTable;
pub(crate) use live::Viewer;
pub(crate) use process::{Launch, Process};
pub(crate) use python::PYTHON_HOOK;
pub(crate) use remarks::DENIAL_HINT;
pub use sandbox::{SandboxError, SandboxOptions};
pub(crate) use service::{Launcher, Service};
pub(crate) use shell::{DEFAULT_TIMEOUT, Excerpt, Shell, Variable};
pub(crate) use temp::{ScratchDirectory, TEMP_PREFIX, is_temp_name};
