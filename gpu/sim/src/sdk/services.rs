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

/// Everything that tools have configured. The id of a context or a buffer is its index plus one.
pub struct Services {
    /// Whether configuration is allowed, which it is only inside a tool's initialiser.
    pub configurable: bool,
    /// The callbacks that receive HSA's function table, each with its user data.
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
    /// The operations to report. An empty list means all of them.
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
    /// The fields that both kinds of record begin with.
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
            // SAFETY: the tool registered this function and its data, and the records outlive the
            // call.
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

/// The agent id of a topology node. The CPU is node 0, and device `n` is node `n + 1`. Real ids are
/// opaque, so the id equals neither number.
pub fn agent_id(node: u32) -> u64 {
    0x5a00 + u64::from(node)
}

/// The name of the HIP call with this operation id. As in the real SDK, ids differ between
/// releases, so a tool must ask for names.
pub fn operation_name(operation: i32) -> Option<&'static CStr> {
    let index = usize::try_from(operation).ok().filter(|&index| index < NAMES.len())?;
    Some(NAMES[if release() == Release::Six { NAMES.len() - 1 - index } else { index }])
}

pub fn operation_id(name: &CStr) -> i32 {
    (0..NAMES.len() as i32).find(|&id| operation_name(id) == Some(name)).unwrap_or(-1)
}
