//! hopring on a pseudo-terminal, and the person who types there.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};

use crate::nodes::Nodes;
use crate::support::eventually;

pub struct Terminal {
    pub child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
    /// How much of the screen has been dealt with.
    seen: usize,
}

impl Terminal {
    pub fn start(nodes: &Nodes, words: &str) -> Self {
        let pty = openpty(
            &Winsize {
                ws_row: 24,
                ws_col: 200,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
            None,
        )
        .unwrap();
        // Copies are closed on exec, and the originals are not.
        let [keyboard, line] =
            [pty.master, pty.slave].map(|end| File::from(end.try_clone().unwrap()));
        let end = || line.try_clone().unwrap();
        let child = nodes
            .command("--ctty", words)
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();
        let screen = Arc::new(Mutex::new(Vec::new()));
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        let reader = std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            // The end of the terminal may be reported just ahead of the last that was written to it.
            for _ in 0..2 {
                while let Ok(count @ 1..) = output.read(&mut bytes) {
                    shown.lock().unwrap().extend(&bytes[..count]);
                }
                std::thread::sleep(std::time::Duration::from_millis(200));
            }
        });
        Self {
            child,
            keyboard,
            screen,
            reader: Some(reader),
            seen: 0,
        }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    /// Reads on until `text` is shown, and returns what came up to its end.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> String {
        eventually(&format!("`{text}` was shown"), || {
            let is_over = self.reader.as_ref().unwrap().is_finished();
            let is_shown = self.screen()[self.seen..].contains(text);
            assert!(is_shown || !is_over, "no `{text}` in:\n{}", self.screen());
            is_shown
        });
        let new = self.screen().split_off(self.seen);
        let length = new.find(text).unwrap() + text.len();
        self.seen += length;
        new[..length].to_owned()
    }

    /// Waits for a question, and for long enough that a progress bar or another question would spoil it.
    #[track_caller]
    pub fn question(&mut self, ending: &str) -> String {
        let shown = self.until(ending);
        std::thread::sleep(std::time::Duration::from_millis(400));
        assert_eq!(&self.screen()[self.seen..], "", "written over `{ending}`");
        shown
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn answer(&mut self, ending: &str, answer: &str) -> String {
        let shown = self.question(ending);
        self.press(&format!("{answer}\r"));
        shown
    }

    /// Also checks that the terminal is left as it was.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("hopring ended", || self.child.try_wait().unwrap().is_some());
        self.reader.take().unwrap().join().unwrap();
        assert!(
            tcgetattr(&self.keyboard)
                .unwrap()
                .local_flags
                .contains(LocalFlags::ECHO | LocalFlags::ISIG)
        );
        self.child.wait().unwrap()
    }

    /// Returns all that was shown.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> String {
        assert_eq!(self.wait().code(), Some(code), "{}", self.screen());
        self.screen()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The terminal showed:\n{}", self.screen());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
