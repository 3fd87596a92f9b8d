//! A call's arguments as machine words, and the handles among them.

use std::{mem, slice};

/// Where a call keeps something that matters. The number is that of its word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Stream(usize),
    /// A pointer to a launch configuration, and the stream's offset in that.
    StreamBehind(usize, usize),
    Event(usize),
    NewStream(usize),
    NewEvent(usize),
    Flags(usize),
    Comm(usize),
}

/// What the trampoline leaves on the stack.
#[repr(C)]
pub struct Frame {
    registers: [usize; 6],
    padding: mem::MaybeUninit<usize>,
    pub return_address: usize,
    /// A call may have fewer. The rest are then the caller's own, and are read but never used.
    stack: [usize; 12],
}

/// The handles of one call. No call has more than two streams or two events.
#[derive(Clone, Copy, Default)]
pub struct Handles {
    pub stream: Option<usize>,
    pub other_stream: Option<usize>,
    events: [usize; 2],
    event_count: usize,
    /// Where the new stream or event will be put.
    pub out: usize,
    pub flags: u32,
    pub comm: usize,
}

impl Handles {
    /// Without null ones.
    pub fn events(&self) -> &[usize] {
        &self.events[..self.event_count]
    }

    fn add_event(&mut self, event: usize) {
        if event != 0 && self.event_count < self.events.len() {
            self.events[self.event_count] = event;
            self.event_count += 1;
        }
    }

    /// CUDA binds events to a launch through its attributes. `interposed.h` asserts these offsets.
    ///
    /// # Safety
    /// `config` must be a `CUlaunchConfig`.
    unsafe fn add_launch_events(&mut self, config: *const usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let (attributes, count) =
                (*config.add(5) as *const [usize; 9], *config.add(6).cast::<u32>());
            let attributes = if attributes.is_null() {
                &[]
            } else {
                slice::from_raw_parts(attributes, count as usize)
            };
            attributes
                .iter()
                .filter(|attribute| matches!(attribute[0] as u32, 7 | 12))
                .for_each(|attribute| self.add_event(attribute[1]));
        }
    }
}

impl Frame {
    #[inline]
    pub fn word(&self, index: usize) -> usize {
        if index < self.registers.len() {
            self.registers[index]
        } else {
            self.stack[index - self.registers.len()]
        }
    }

    /// # Safety
    /// The parameters must be those of the call that made this frame.
    #[inline]
    pub unsafe fn handles(&self, parameters: &[Parameter], is_cuda: bool) -> Handles {
        let mut handles = Handles::default();
        for &parameter in parameters {
            match parameter {
                Parameter::Stream(word) => {
                    handles.other_stream = handles.stream.replace(self.word(word))
                }
                Parameter::StreamBehind(word, _) if self.word(word) == 0 => {}
                // SAFETY: the program passes a valid configuration.
                Parameter::StreamBehind(word, offset) => unsafe {
                    handles.stream = Some(*((self.word(word) + offset) as *const usize));
                    if is_cuda {
                        handles.add_launch_events(self.word(word) as _);
                    }
                },
                Parameter::Event(word) => handles.add_event(self.word(word)),
                Parameter::NewStream(word) | Parameter::NewEvent(word) => {
                    handles.out = self.word(word)
                }
                Parameter::Flags(word) => handles.flags = self.word(word) as u32,
                Parameter::Comm(word) => handles.comm = self.word(word),
            }
        }
        handles
    }

    /// Makes the same call to `real`.
    ///
    /// # Safety
    /// `real` must be the function that this call was meant for.
    #[inline]
    pub unsafe fn forward(&self, real: usize) -> u32 {
        /// A struct this large is passed on the stack, word for word.
        #[repr(C)]
        struct Stack([usize; 12]);
        type Real = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, Stack) -> u32;
        let [a, b, c, d, e, f] = self.registers;
        // SAFETY: the caller's promise. A function ignores words beyond its own.
        unsafe { mem::transmute::<usize, Real>(real)(a, b, c, d, e, f, Stack(self.stack)) }
    }
}
