//! The contexts, services and buffers that tools have set up.

use std::{ffi::CStr, mem};

use parking_lot::{Mutex, RwLock};

use super::layout::{
    BufferCallback, CATEGORY_TRACING, Copy, Dispatch, Header, Span, TableCallback,
};
use crate::{Release, hip::NAMES, release};

pub static SERVICES: RwLock<Services> = RwLock::new(Services {
    configurable: false,
    table_callbacks: Vec::new(),
    contexts: Vec::new(),
    buffers: Vec::new(),
});

/// A context's or a buffer's id is its index plus one.
pub struct Services {
    /// True only inside a tool's initialiser.
    pub configurable: bool,
    /// Each function that is to be shown HSA's table, and its data.
    pub table_callbacks: Vec<(TableCallback, usize)>,
    pub contexts: Vec<Context>,
    pub buffers: Vec<&'static Buffer>,
}

#[derive(Default)]
pub struct Context {
    pub started: bool,
    pub callbacks: Vec<CallbackService>,
    pub buffered: Vec<(u32, &'static Buffer)>,
}

pub struct CallbackService {
    pub kind: u32,
    /// Empty means all.
    pub operations: Vec<i32>,
    pub function: usize,
    pub data: usize,
}

pub struct Buffer {
    pub context: u64,
    pub id: u64,
    pub watermark: usize,
    pub function: BufferCallback,
    pub data: usize,
    pub records: Mutex<Vec<Record>>,
}

pub enum Record {
    Dispatch(Dispatch),
    Copy(Copy),
}

impl Record {
    /// The record's start, which is also its address.
    pub fn span(&self) -> &Span {
        match self {
            Self::Dispatch(Dispatch { span, .. }) | Self::Copy(Copy { span, .. }) => span,
        }
    }
}

impl Services {
    pub fn started(&self) -> impl Iterator<Item = (u64, &Context)> {
        (1..).zip(&self.contexts).filter(|(_, context)| context.started)
    }
}

impl Buffer {
    pub fn push(&self, record: Record) {
        let mut records = self.records.lock();
        records.push(record);
        if records.len() * size_of::<Dispatch>() >= self.watermark {
            self.deliver(mem::take(&mut records));
        }
    }

    pub fn flush(&self) {
        self.deliver(mem::take(&mut self.records.lock()));
    }

    fn deliver(&self, records: Vec<Record>) {
        let header = |record: &Record| Header {
            category: CATEGORY_TRACING,
            kind: record.span().kind,
            payload: match record {
                Record::Dispatch(dispatch) => (&raw const *dispatch).cast(),
                Record::Copy(copy) => (&raw const *copy).cast(),
            },
        };
        let headers: Vec<Header> = records.iter().map(header).collect();
        let pointers: Vec<*const Header> =
            headers.iter().map(|header| &raw const *header).collect();
        if !pointers.is_empty() {
            // SAFETY: the tool gave this function and data; the records outlive the call.
            unsafe {
                (self.function)(
                    self.context,
                    self.id,
                    pointers.as_ptr(),
                    pointers.len(),
                    self.data as _,
                    0,
                )
            };
        }
    }
}

/// The CPU is node 0 and device `n` is node `n + 1`. An agent's id is opaque, so it is neither.
pub fn agent_id(node: u32) -> u64 {
    0x5a00 + u64::from(node)
}

/// Operation ids differ between SDK releases, and so they do here: a tool must ask for names.
pub fn operation_name(operation: i32) -> Option<&'static CStr> {
    let index = usize::try_from(operation).ok().filter(|&index| index < NAMES.len())?;
    Some(NAMES[if release() == Release::Six { NAMES.len() - 1 - index } else { index }])
}

pub fn operation_id(name: &CStr) -> i32 {
    (0..NAMES.len() as i32).find(|&id| operation_name(id) == Some(name)).unwrap_or(-1)
}
