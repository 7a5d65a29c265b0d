//! The REPL in a real pseudo-terminal, with an emulator that shows its screen.

use std::{
    io::Write,
    sync::{Arc, Mutex},
};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{BINARY, World, wait_for};

const ROWS: u16 = 60;

pub struct Terminal {
    pub pty: Box<dyn MasterPty + Send>,
    pub child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    /// The emulator, and every byte that it has been sent.
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

fn cells(count: u16) -> std::num::NonZeroU16 {
    count.try_into().unwrap()
}

impl Terminal {
    pub fn open(world: &World, columns: u16, flags: &[&str]) -> Self {
        let pair = native_pty_system().openpty(PtySize { rows: ROWS, cols: columns, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(BINARY);
        command.args(&world.connection);
        command.args(flags);
        command.cwd(&world.work);
        command.env_clear();
        world.env.iter().for_each(|(name, value)| command.env(name, value));
        let seen = Arc::new(Mutex::new((vt100::Parser::new(cells(ROWS), cells(columns), 0), Vec::new())));
        let (mut output, shared) = (pair.master.try_clone_reader().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(read @ 1..) = output.read(&mut buffer) {
                let mut seen = shared.lock().unwrap();
                seen.0.process(&buffer[..read]);
                seen.1.extend_from_slice(&buffer[..read]);
            }
        });
        let terminal = Self {
            child: pair.slave.spawn_command(command).unwrap(),
            keys: pair.master.take_writer().unwrap(),
            pty: pair.master,
            seen,
        };
        terminal.shows("›");
        terminal
    }

    pub fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    pub fn enter(&mut self, line: &str) {
        self.press(&format!("{line}\r"));
    }

    pub fn resize(&self, columns: u16) {
        self.seen.lock().unwrap().0.screen_mut().set_size(cells(ROWS), cells(columns));
        self.pty.resize(PtySize { rows: ROWS, cols: columns, ..PtySize::default() }).unwrap();
    }

    pub fn screen(&self) -> String {
        self.seen.lock().unwrap().0.screen().contents()
    }

    pub fn cursor_column(&self) -> u16 {
        self.seen.lock().unwrap().0.screen().cursor_position().1
    }

    pub fn bytes(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().1).into_owned()
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        wait_for(text, || self.screen().contains(text));
    }

    pub fn exit_code(&mut self) -> u32 {
        wait_for("the REPL to end", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.screen());
        }
        _ = self.child.kill();
    }
}
