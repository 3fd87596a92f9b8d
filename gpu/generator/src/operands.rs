//! Finds the arguments of an interposed call that describe memory, a kernel or a communicator.
//!
//! They are known by the names that the headers give them. Each is written as the source text of one of
//! the sanitizer's `Source` values.

use crate::layouts::{Field, Layouts};

/// Each operand, and the names of the parameters or members that hold it. `#` stands for `src` in a
/// `From` operand and for `dst` in a `To` operand.
const OF_EACH_SIDE: [(&str, &str); 9] = [
    ("", "# #s #Device #Ptr.ptr"),
    ("Host", "#Host"),
    ("Type", "#MemoryType"),
    ("Array", "#Array"),
    ("Pitch", "#Pitch #Ptr.pitch"),
    ("Rows", "#Height #Ptr.ysize"),
    ("X", "#XInBytes #Pos.x"),
    ("Y", "#Y #Pos.y"),
    ("Z", "#Z #Pos.z"),
];
const OF_MEMORY: [(&str, &str); 8] = [
    ("To", "dest pitchedDevPtr.ptr"),
    ("ToPitch", "dpitch pitch pPitch pitchedDevPtr.pitch"),
    ("FromPitch", "spitch"),
    ("ToRows", "pitchedDevPtr.ysize"),
    (
        "Width",
        "size sizes sizeBytes bytesize ByteCount count N width Width WidthInBytes widthInBytes extent.width",
    ),
    ("Height", "height Height extent.height"),
    ("Depth", "Depth extent.depth"),
    ("AllocationFlags", "flags Flags"),
];
const OF_LAUNCHES: [(&str, &str); 3] = [
    ("Kernel", "f function_address fPtr hostFunction"),
    ("Arguments", "kernelParams args params"),
    ("Extra", "extra"),
];
const OF_COLLECTIVES: [(&str, &str); 12] = [
    ("From", "sendbuff input commIds"),
    ("To", "recvbuff output buff newcomm"),
    ("Width", "count sendcount recvcount"),
    ("DataType", "datatype"),
    ("Root", "root"),
    ("FromCounts", "sendcounts"),
    ("FromX", "sdispls"),
    ("ToCounts", "recvcounts"),
    ("ToX", "rdispls"),
    ("UniqueId", "commId"),
    ("Color", "color"),
    ("Count", "ndev"),
];

fn find(table: &[(&'static str, &str)], name: &str) -> Option<&'static str> {
    table
        .iter()
        .find(|(_, names)| names.split(' ').any(|one| one == name))
        .map(|&(operand, _)| operand)
}

fn is_address(field: &Field) -> bool {
    field.is_pointer && field.base == "c_void"
        || matches!(&*field.base, "CUdeviceptr" | "hipDeviceptr_t")
}

/// The operand that a parameter or a member at `path` is. CUDA's first versions have 32-bit sizes and
/// addresses, and get none.
fn of_memory(call: &str, path: &str, field: &Field, is_member: bool) -> Option<String> {
    let of_side = |(side, prefix): (&str, &str)| {
        let operand = find(&OF_EACH_SIDE, &format!("#{}", path.strip_prefix(prefix)?))?;
        Some(format!("{side}{}", if operand == "Host" && !is_member { "" } else { operand }))
    };
    let operand = [("From", "src"), ("To", "dst")].into_iter().find_map(of_side);
    let operand = operand.or_else(|| find(&OF_MEMORY, path).map(Into::into))?;
    let fits = match &*operand {
        "From" | "To" | "FromHost" | "ToHost" => is_address(field),
        "FromType" | "ToType" | "FromArray" | "ToArray" => is_member,
        "AllocationFlags" => call.contains("Host"),
        _ => field.base == "usize",
    };
    fits.then(|| if path == "count" && call.contains("Batch") { "Count".into() } else { operand })
}

/// The members of a struct and of the structs in it, each with its path and its offset.
fn members<'a>(
    layouts: &'a Layouts,
    record: &str,
    prefix: &str,
    start: u32,
) -> Vec<(String, &'a Field, u32)> {
    let of_field = |field: &'a Field| {
        let (path, offset) = (format!("{prefix}{}", field.name), start + field.offset);
        match ["hipPos", "hipPitchedPtr", "hipExtent"].contains(&&*field.base) {
            true => members(layouts, &field.base, &format!("{path}."), offset),
            false => vec![(path, field, offset)],
        }
    };
    layouts.fields(record).iter().flat_map(of_field).collect()
}

/// The operands in the parameter `field` of `call`, whose first word is `word`.
pub fn of(layouts: &Layouts, call: &str, field: &Field, word: u32) -> Vec<String> {
    let has = |words: &[&str]| words.iter().any(|word| call.contains(word));
    let value =
        |operand: Option<&str>| Vec::from_iter(operand.map(|one| format!("Value({one}, {word})")));
    let of_members = |prefix: &str, source: &dyn Fn(String, u32) -> String| {
        let all = members(layouts, &field.base, prefix, 0).into_iter();
        all.filter_map(|(path, field, offset)| {
            Some(source(of_memory(call, &path, field, true)?, offset))
        })
        .collect()
    };
    let is_copy = has(&["Memcpy", "Memset"]);
    match &*field.name {
        "comm" if field.is_pointer => value(Some("To")),
        name if has(&["nccl"]) => value(find(&OF_COLLECTIVES, name)),
        name if has(&["Launch"]) => value(find(&OF_LAUNCHES, name).map(|operand| {
            if operand == "Kernel" && is_address(field) { "HostKernel" } else { operand }
        })),
        _ if !is_copy
            && !has(&["lloc", "Free", "egister", "MemMap", "MemUnmap", "DevicePointer"]) =>
        {
            Vec::new()
        }
        _ if word == 0 && !is_copy => value(Some("To")),
        "hstPtr" => value(Some("From")),
        "pCopy" | "p" if is_copy => {
            of_members("", &|operand, offset| format!("Member({operand}, {word}, {offset})"))
        }
        name @ ("pitchedDevPtr" | "extent") => {
            of_members(&format!("{name}."), &|operand, offset| {
                format!("Value({operand}, {})", word + offset / 8)
            })
        }
        name => value(of_memory(call, name, field, false).as_deref()),
    }
}
