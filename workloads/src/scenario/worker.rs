//! A thread that lives as long as a scenario, and runs one step at a time while the caller waits.

use std::{
    mem,
    panic::{self, AssertUnwindSafe},
    sync::mpsc,
    thread,
};

/// A borrowed closure on its way to the worker.
struct Task(*mut dyn FnMut());

// SAFETY: the lender is blocked until the worker is done with it, so only one thread ever touches
// what it borrows. GPU handles and communicators may move between threads in that way.
unsafe impl Send for Task {}

pub struct Worker {
    tasks: mpsc::Sender<Task>,
    done: mpsc::Receiver<()>,
}

impl Worker {
    pub fn start() -> std::io::Result<Self> {
        let ((tasks, inbox), (outbox, done)) = (mpsc::channel::<Task>(), mpsc::channel());
        thread::Builder::new().spawn(move || {
            for task in inbox {
                // SAFETY: see `Task`.
                unsafe { (*task.0)() };
                let _ = outbox.send(());
            }
        })?;
        Ok(Self { tasks, done })
    }

    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let (mut work, mut result) = (Some(work), None);
        let mut once =
            || result = work.take().map(|work| panic::catch_unwind(AssertUnwindSafe(work)));
        // SAFETY: only the lifetime changes, and this function waits until the closure has run.
        let task = Task(unsafe {
            mem::transmute::<&mut dyn FnMut(), *mut (dyn FnMut() + 'static)>(&mut once)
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
