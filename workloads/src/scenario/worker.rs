//! A thread that lives as long as a scenario, and runs one step at a time while the caller waits.

use std::{
    mem,
    panic::{self, AssertUnwindSafe},
    sync::mpsc,
    thread,
};

/// A borrowed closure that is being sent to the worker.
struct Task(*mut (dyn FnMut() + Send));

// SAFETY: the pointer stands for a `&mut (dyn FnMut() + Send)`, which is `Send`.
unsafe impl Send for Task {}

pub struct Worker {
    tasks: mpsc::Sender<Task>,
    done: mpsc::Receiver<()>,
    _thread: Joined,
}

/// Waits for a thread when dropped, so that its per-thread streams are gone before the process exits.
struct Joined(Option<thread::JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        self.0.take().map(thread::JoinHandle::join);
    }
}

impl Worker {
    pub fn start() -> std::io::Result<Self> {
        let ((tasks, inbox), (outbox, done)) = (mpsc::channel::<Task>(), mpsc::channel());
        let thread = thread::Builder::new().spawn(move || {
            for task in inbox {
                // SAFETY: `run` keeps the closure alive, and does not touch it, until the reply below.
                unsafe { (*task.0)() };
                let _ = outbox.send(());
            }
        })?;
        Ok(Self { tasks, done, _thread: Joined(Some(thread)) })
    }

    /// Runs `work` on the worker's thread and waits for its result. A panic continues in the caller.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let (mut work, mut result) = (Some(work), None);
        let mut once =
            || result = work.take().map(|work| panic::catch_unwind(AssertUnwindSafe(work)));
        // SAFETY: only the lifetime changes, and this function waits until the closure has run.
        let task = Task(unsafe {
            mem::transmute::<&mut (dyn FnMut() + Send), *mut (dyn FnMut() + Send + 'static)>(
                &mut once,
            )
        });
        self.tasks
            .send(task)
            .ok()
            .and_then(|()| self.done.recv().ok())
            .expect("a worker outlives its handle");
        result
            .expect("the worker ran the task")
            .unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_on_the_one_worker_thread_even_after_a_panic() {
        let (worker, mut threads) = (Worker::start().unwrap(), Vec::new());
        worker.run(|| threads.push(thread::current().id()));
        let failing = || worker.run(|| panic::resume_unwind(Box::new(())));
        assert!(panic::catch_unwind(AssertUnwindSafe(failing)).is_err());
        worker.run(|| threads.push(thread::current().id()));
        assert!(threads[0] == threads[1] && threads[0] != thread::current().id());
    }
}
