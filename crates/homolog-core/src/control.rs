//! Deadline, cancellation, progress and device of a running job.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::accelerator::Accelerator;
use crate::error::{Error, Result, require};

type Progress = dyn Fn(&str, f64) + Send + Sync;

/// A handle on a running job. Clones share their cancellation.
#[derive(Clone, Default)]
pub struct Control {
    deadline: Option<Instant>,
    /// When the deadline was last narrowed.
    start: Option<Instant>,
    /// Passing the deadline counts as cancellation.
    strict: bool,
    cancelled: Arc<AtomicBool>,
    progress: Option<Arc<Progress>>,
    /// With whether any step has taken it.
    accelerator: Option<(&'static dyn Accelerator, Arc<AtomicBool>)>,
}

impl Control {
    /// A clone that also expires `seconds` from now.
    pub fn limited(&self, seconds: Option<f64>) -> Result<Self> {
        let Some(seconds) = seconds else { return Ok(self.clone()) };
        require(seconds >= 0.0, "time_limit", seconds, "a number of seconds, zero or more")?;
        let span = Duration::try_from_secs_f64(seconds).ok();
        let deadline = span.and_then(|span| Instant::now().checked_add(span));
        Ok(Self {
            deadline: self.deadline.into_iter().chain(deadline).min(),
            start: Some(Instant::now()),
            ..self.clone()
        })
    }

    /// A clone that expires once `share` of the remaining time is spent.
    pub(crate) fn portion(&self, share: f64) -> Self {
        let now = Instant::now();
        let shorten = |deadline: Instant| now + deadline.duration_since(now).mul_f64(share);
        Self { deadline: self.deadline.map(shorten), start: Some(now), ..self.clone() }
    }

    /// A clone that expires some `seconds` earlier.
    pub(crate) fn sooner(&self, seconds: f64) -> Self {
        self.portion((1.0 - seconds / self.seconds_left().max(f64::MIN_POSITIVE)).max(0.0))
    }

    /// A clone that reports nothing, for a small part of a job.
    pub fn quiet(&self) -> Self {
        Self { progress: None, ..self.clone() }
    }

    /// Runs work that knows only cancellation, and gives `None` if the deadline ends it.
    pub(crate) fn until_deadline<T>(
        &self,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<Option<T>> {
        match work(&Self { strict: true, ..self.clone() }) {
            Err(Error::Cancelled) => self.check().map(|()| None),
            result => result.map(Some),
        }
    }

    pub(crate) fn seconds_left(&self) -> f64 {
        self.deadline
            .map_or(f64::INFINITY, |deadline| deadline.duration_since(Instant::now()).as_secs_f64())
    }

    /// The share of its time that is gone: zero without a deadline.
    pub fn spent(&self) -> f64 {
        let gone = self.start.map_or(0.0, |start| start.elapsed().as_secs_f64());
        gone / (gone + self.seconds_left()).max(f64::MIN_POSITIVE)
    }

    /// Has `report` called with the current stage and the share of it that is done.
    pub fn on_progress(self, report: impl Fn(&str, f64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// Has the steps that can use an `accelerator` run there.
    pub fn on(self, accelerator: &'static dyn Accelerator) -> Self {
        Self { accelerator: Some((accelerator, Arc::default())), ..self }
    }

    /// For a step that will run there.
    pub fn accelerator(&self) -> Option<&'static dyn Accelerator> {
        let (accelerator, taken) = self.accelerator.as_ref()?;
        taken.store(true, Ordering::Relaxed);
        Some(*accelerator)
    }

    pub fn has_accelerated(&self) -> bool {
        self.accelerator.as_ref().is_some_and(|(_, taken)| taken.load(Ordering::Relaxed))
    }

    /// Makes the job return [`Error::Cancelled`] soon.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    /// Fails once the job is cancelled.
    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) || self.strict && self.seconds_left() == 0.0 {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }

    /// Whether the deadline has passed. Fails once the job is cancelled.
    pub fn expired(&self) -> Result<bool> {
        self.check()?;
        Ok(self.deadline.is_some_and(|deadline| Instant::now() >= deadline))
    }

    pub fn report(&self, stage: &str, done: usize, total: usize) {
        if let Some(progress) = &self.progress {
            progress(stage, done as f64 / total.max(1) as f64);
        }
    }
}
