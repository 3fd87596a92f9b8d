//! A device whose memory is a list of host buffers, and a loader for code objects.

use std::collections::BTreeMap;

use object::{
    Object, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationTarget, read::elf::ElfFile64,
};
use streamgate_interpreter::{Device, Interpreter, Launch, Progress, Region, Stop};

#[derive(Default)]
pub struct Host {
    buffers: Vec<(Region, Vec<u64>)>,
    /// The address of each loaded kernel's descriptor.
    kernels: BTreeMap<String, u64>,
}

// SAFETY: each region is the memory of a vector that lives as long as the host.
unsafe impl Device for Host {
    fn region(&self, address: u64) -> Option<Region> {
        self.buffers.iter().map(|(region, _)| *region).find(|region| region.contains(address, 1))
    }

    fn ticks(&self) -> u64 {
        0
    }
}

impl Host {
    /// Maps a copy of `words`, and returns its address.
    pub fn map(&mut self, words: &[u64]) -> u64 {
        let mut copy = words.to_vec();
        let start = copy.as_mut_ptr() as u64;
        self.buffers.push((Region { start, bytes: size_of_val(words) as u64, host: start }, copy));
        start
    }

    /// The buffer that starts at `address`.
    pub fn buffer(&self, address: u64) -> &[u64] {
        &self.buffers.iter().find(|(region, _)| region.start == address).unwrap().1
    }

    pub fn write(&self, address: u64, bytes: &[u8]) {
        assert!(self.region(address).unwrap().contains(address, bytes.len() as u64));
        // SAFETY: the bytes are in one of the buffers.
        unsafe { (address as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    pub fn load(&mut self, code_object: &[u8]) {
        let elf = ElfFile64::<object::Endianness>::parse(code_object).unwrap();
        let end = elf.segments().map(|segment| segment.address() + segment.size()).max().unwrap();
        let base = self.map(&vec![0; end as usize / 8 + 1]);
        for segment in elf.segments() {
            self.write(base + segment.address(), segment.data().unwrap());
        }
        for (place, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            let target = match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    elf.dynamic_symbol_table().unwrap().symbol_by_index(index).unwrap().address()
                }
                _ => 0,
            };
            self.write(
                base + place,
                &(base + target).wrapping_add_signed(relocation.addend()).to_le_bytes(),
            );
        }
        for symbol in elf.dynamic_symbols() {
            if let Some(kernel) = symbol.name().unwrap().strip_suffix(".kd") {
                self.kernels.insert(kernel.into(), base + symbol.address());
            }
        }
    }

    /// A launch of a loaded kernel on a grid of one dimension.
    pub fn launch(
        &mut self,
        kernel: &str,
        arguments: &[u64],
        workgroups: u32,
        size: u16,
    ) -> Launch {
        // A compiler may read past the last argument, up to the next multiple of 16 bytes.
        let arguments = self.map(&[arguments, &[0; 2]].concat());
        // A kernel whose local arrays were moved into LDS reads its sizes from the dispatch packet.
        let items = workgroups * u32::from(size);
        let packet =
            self.map(&[u64::from(size) << 32 | 1 << 48, 1 | u64::from(items) << 32, 1 | 1 << 32]);
        Launch {
            descriptor: self.kernels[kernel],
            arguments,
            packet,
            grid: [items, 1, 1],
            workgroup: [size, 1, 1],
            ..Launch::default()
        }
    }

    /// Runs a kernel until it has finished or waits for the host.
    pub fn run(&self, interpreter: &mut Interpreter, launch: &Launch) -> Result<Progress, Stop> {
        let mut dispatch = interpreter.start(launch, self)?;
        // A short loop of atomic operations that change nothing looks like waiting too.
        let mut waits = 0;
        for _ in 0..100_000 {
            match dispatch.advance(self)? {
                Progress::Working => waits = 0,
                Progress::Waiting if waits < 100 => waits += 1,
                other => return Ok(other),
            }
        }
        panic!("the kernel does not end: {:?}", dispatch.waves(self));
    }
}
