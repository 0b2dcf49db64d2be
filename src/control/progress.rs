//! What the controller is doing, on stderr if that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub struct Progress(ProgressBar);

impl Progress {
    /// Shows `doing`, in this many steps, until it is dropped.
    pub fn start(doing: &str, steps: usize) -> Self {
        tracing::info!("{doing}");
        let style =
            ProgressStyle::with_template("{spinner} {msg} {bar:30} {pos}/{len}, {eta} left").expect("a valid template");
        let bar = if tracing::enabled!(tracing::Level::INFO) {
            ProgressBar::hidden()
        } else {
            ProgressBar::new(steps as u64)
        };
        let bar = bar.with_style(style).with_message(doing.to_owned()).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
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
