//! What the controller is doing, on stderr if that is a terminal.

use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle, WeakProgressBar};

const TICK: Duration = Duration::from_millis(120);

static SHOWN: Mutex<Shown> = Mutex::new(Shown {
    bars: Vec::new(),
    is_paused: false,
});

struct Shown {
    bars: Vec<WeakProgressBar>,
    is_paused: bool,
}

pub struct Progress(ProgressBar);

impl Progress {
    /// Shows `doing`, in this many steps, until it is dropped.
    pub fn start(doing: &str, steps: usize) -> Self {
        Self::show(doing, steps as u64, "{bar:30} {pos}/{len}, {eta} left")
    }

    /// The same for work that cannot be counted.
    pub fn unmeasured(doing: &str) -> Self {
        Self::show(doing, 0, "for {elapsed}")
    }

    /// The same for transfers of these sizes that run side by side. It follows the largest.
    pub fn of_bytes(doing: &str, sizes: impl Iterator<Item = u64>) -> Self {
        let amount =
            "{bar:30} {decimal_bytes}/{decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";
        Self::show(doing, sizes.max().unwrap_or(0), amount)
    }

    pub fn is_shown(&self) -> bool {
        !self.0.is_hidden()
    }

    pub fn set(&self, done: u64) {
        self.0.set_position(done);
    }

    fn show(doing: &str, length: u64, amount: &str) -> Self {
        tracing::info!("{doing}");
        let template = format!("{{spinner}} {{msg}} {amount}");
        let style = ProgressStyle::with_template(&template).expect("a valid template");
        let bar = if tracing::enabled!(tracing::Level::INFO) {
            ProgressBar::hidden()
        } else {
            ProgressBar::new(length)
        };
        let bar = bar
            .with_style(style)
            .with_message(doing.to_owned())
            .with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            let mut shown = SHOWN.lock().expect("no holder panics");
            shown.bars.retain(|bar| bar.upgrade().is_some());
            shown.bars.push(bar.downgrade());
            if shown.is_paused {
                bar.set_draw_target(ProgressDrawTarget::hidden());
            } else {
                bar.enable_steady_tick(TICK);
            }
        }
        Self(bar)
    }

    /// Counts one step when `work` is done.
    pub async fn step<T>(&self, work: impl Future<Output = T>) -> T {
        let result = work.await;
        self.0.inc(1);
        result
    }
}

/// Keeps every bar off the terminal until it is dropped.
pub struct Paused(());

pub fn pause() -> Paused {
    let mut shown = SHOWN.lock().expect("no holder panics");
    shown.is_paused = true;
    for bar in shown.bars.iter().filter_map(WeakProgressBar::upgrade) {
        bar.disable_steady_tick();
        bar.set_draw_target(ProgressDrawTarget::hidden());
        // Hiding a bar leaves its last frame, with the cursor on that line.
        eprint!("\r\x1b[2K");
    }
    Paused(())
}

impl Drop for Paused {
    fn drop(&mut self) {
        let mut shown = SHOWN.lock().expect("no holder panics");
        shown.is_paused = false;
        for bar in shown.bars.iter().filter_map(WeakProgressBar::upgrade) {
            bar.set_draw_target(ProgressDrawTarget::stderr());
            bar.enable_steady_tick(TICK);
        }
    }
}
