//! Extracts the stream, event and communicator handles from an intercepted call's arguments.

use std::slice;

use crate::frame::Frame;

/// An argument that the sanitizer reads. The number is the index of its word in the [`Frame`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Stream(usize),
    /// A pointer to a launch configuration, and the stream's offset in that.
    StreamInStruct(usize, usize),
    Event(usize),
    NewStream(usize),
    NewEvent(usize),
    Flags(usize),
    Comm(usize),
}

impl Parameter {
    #[inline]
    fn word_index(self) -> usize {
        let (Self::Stream(index)
        | Self::StreamInStruct(index, _)
        | Self::Event(index)
        | Self::NewStream(index)
        | Self::NewEvent(index)
        | Self::Flags(index)
        | Self::Comm(index)) = self;
        index
    }
}

/// The handles of one call. No call has more than two streams or two events.
#[derive(Clone, Copy, Default)]
pub struct Handles {
    pub stream: Option<usize>,
    pub other_stream: Option<usize>,
    events: [usize; 2],
    event_count: usize,
    /// The output pointer of a call that creates a stream or an event.
    pub out: usize,
    pub flags: u32,
    pub comm: usize,
}

impl Handles {
    /// The call's events, leaving out null handles.
    pub fn events(&self) -> &[usize] {
        &self.events[..self.event_count]
    }

    fn add_event(&mut self, event: usize) {
        if event != 0 && self.event_count < self.events.len() {
            self.events[self.event_count] = event;
            self.event_count += 1;
        }
    }

    /// Adds the events in a CUDA launch's attributes. `interposed.h` asserts the offsets used here.
    ///
    /// # Safety
    /// `config` must be a `CUlaunchConfig`.
    unsafe fn add_launch_events(&mut self, config: *const usize) {
        // SAFETY: the caller meets this function's safety requirements.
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
    /// Reads the call's handles.
    ///
    /// # Safety
    /// The parameters must be those of the call that made this frame.
    #[inline]
    pub unsafe fn handles(&self, parameters: &[Parameter], is_cuda: bool) -> Handles {
        let mut handles = Handles::default();
        for &parameter in parameters {
            // SAFETY: the parameters are this call's, so each names a word that the call passed.
            let word = unsafe { self.word(parameter.word_index()) };
            match parameter {
                Parameter::Stream(_) => handles.other_stream = handles.stream.replace(word),
                Parameter::StreamInStruct(..) if word == 0 => {}
                // SAFETY: the program passes a valid launch configuration.
                Parameter::StreamInStruct(_, offset) => unsafe {
                    handles.stream = Some(*((word + offset) as *const usize));
                    if is_cuda {
                        handles.add_launch_events(word as _);
                    }
                },
                Parameter::Event(_) => handles.add_event(word),
                Parameter::NewStream(_) | Parameter::NewEvent(_) => handles.out = word,
                Parameter::Flags(_) => handles.flags = word as u32,
                Parameter::Comm(_) => handles.comm = word,
            }
        }
        handles
    }
}
