//! Reads the calling thread's Python frames, for CPython 3.10 to 3.13.
//!
//! PyTorch releases the GIL around most calls, and taking it here could deadlock. So the frames are read
//! from memory. Only this thread changes them, and none of the functions used here allocates.

use std::{
    ffi::{CStr, c_char, c_int},
    sync::OnceLock,
};

use crate::resolve::global;

/// The most frames that are read.
pub const MOST_FRAMES: usize = 8;

/// Offsets in a type object: of an instance's size, and of the table of its members.
const TYPE_SIZE: usize = 32;
const TYPE_MEMBERS: usize = 240;
/// The size of an entry of that table, and where in it the member's offset is.
const MEMBER_BYTES: usize = 40;
const MEMBER_OFFSET: usize = 16;

/// A frame's code object, and the offset in bytes of its current instruction.
pub type Position = (usize, usize);

/// Where one version keeps a thread's frames, as its own headers have it.
struct Layout {
    /// The offsets of the pointers that lead from the thread's state to its innermost frame.
    to_frame: &'static [usize],
    code: usize,
    previous: usize,
    instruction: usize,
    /// Whether the instruction is an index, and not a pointer into the code object.
    is_index: bool,
}

pub struct Python {
    layout: Layout,
    code_type: usize,
    /// The offsets in a code object of its name and its file's name.
    names: [usize; 2],
    thread_state: unsafe extern "C" fn() -> usize,
    line_at: unsafe extern "C" fn(usize, c_int) -> c_int,
    length: unsafe extern "C" fn(usize) -> isize,
    character: unsafe extern "C" fn(usize, isize) -> u32,
}

/// # Safety
/// The address must be that of a readable word.
unsafe fn word(address: usize) -> usize {
    // SAFETY: the caller meets this function's safety requirements.
    unsafe { *(address as *const usize) }
}

fn layout(version: &str) -> Option<Layout> {
    let (to_frame, code, previous, instruction): (&[usize], _, _, _) = match version.get(..5)? {
        "3.10." => (&[24], 32, 24, 96),
        "3.11." => (&[56, 8], 32, 48, 56),
        "3.12." => (&[56, 0], 0, 8, 56),
        "3.13." => (&[72], 0, 8, 56),
        _ => return None,
    };
    Some(Layout { to_frame, code, previous, instruction, is_index: version.starts_with("3.10.") })
}

impl Python {
    /// The process's interpreter, if it has one of a known layout.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
        // The look-ups take the loader's lock, so they run outside `get_or_init`.
        let known = PYTHON.get().unwrap_or_else(|| {
            // SAFETY: the types are those of CPython's stable functions.
            let found = unsafe { Self::find() };
            PYTHON.get_or_init(|| found)
        });
        known.as_ref()
    }

    unsafe fn find() -> Option<Self> {
        // SAFETY: the types are CPython's, and a type's table of members ends with a null name.
        unsafe {
            // Objects have another layout in a free-threaded build, and in one that traces references.
            if [c"_Py_DecRefShared", c"_Py_ForgetReference"]
                .iter()
                .any(|name| global::<usize>(name).is_some())
            {
                return None;
            }
            let version = global::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")?();
            let (layout, code_type) =
                (layout(CStr::from_ptr(version).to_str().ok()?)?, global::<usize>(c"PyCode_Type")?);
            let offset_of = |name: &CStr| {
                let members = (word(code_type + TYPE_MEMBERS)..).step_by(MEMBER_BYTES);
                let mut members = members.take_while(|&member| word(member) != 0);
                let member = members.find(|&member| CStr::from_ptr(word(member) as _) == name)?;
                Some(word(member + MEMBER_OFFSET))
            };
            Some(Self {
                layout,
                code_type,
                names: [offset_of(c"co_name")?, offset_of(c"co_filename")?],
                thread_state: global(c"PyGILState_GetThisThreadState")?,
                line_at: global(c"PyCode_Addr2Line")?,
                length: global(c"PyUnicode_GetLength")?,
                character: global(c"PyUnicode_ReadChar")?,
            })
        }
    }

    /// The calling thread's frames, innermost first.
    #[inline]
    pub fn positions(&self) -> impl Iterator<Item = Position> {
        let Layout { to_frame, code, previous, instruction, is_index } = self.layout;
        let follow = |address: usize, offset: usize| {
            // SAFETY: each address is that of a live state or frame of this thread.
            Some(unsafe { word(address + offset) }).filter(|&next| next != 0)
        };
        // SAFETY: the function reads a thread-local pointer.
        let state = Some(unsafe { (self.thread_state)() }).filter(|&state| state != 0);
        let innermost = state.and_then(|state| to_frame.iter().copied().try_fold(state, follow));
        let frames = std::iter::successors(innermost, move |&frame| follow(frame, previous));
        let position = move |frame: usize| {
            // The frames that join two stretches of C code have no code object.
            let code =
                follow(frame, code).filter(|&code| follow(code, 8) == Some(self.code_type))?;
            // SAFETY: the frame is live, and the type is static.
            let (at, header) =
                unsafe { (word(frame + instruction), word(self.code_type + TYPE_SIZE)) };
            Some((
                code,
                if is_index { (at as i32 * 2) as usize } else { at.wrapping_sub(code + header) },
            ))
        };
        frames.filter_map(position).take(MOST_FRAMES)
    }

    /// The function, the file and the line of a position.
    ///
    /// # Safety
    /// The position's frame must still be on this thread's stack.
    pub unsafe fn describe(&self, (code, offset): Position) -> (String, String, u32) {
        // SAFETY: the frame keeps its code object alive, and that keeps both strings.
        unsafe {
            let [function, file] = self.names.map(|name| {
                let text = word(code + name);
                let characters =
                    (0..(self.length)(text)).map(|index| (self.character)(text, index));
                characters
                    .map(|one| char::from_u32(one).unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect()
            });
            (function, file, (self.line_at)(code, offset as c_int).max(0) as u32)
        }
    }
}
