//! Tests faults, waiting and scheduling with a few instructions each.

use streamgate_interpreter::{Cause, Chip, Interpreter, Launch, Progress, disassemble};

use crate::host::Host;

/// An instruction's text and its words, as `llvm-mc -show-encoding` gives them.
type Line = (&'static str, &'static [u32]);

const LANE_OFFSETS: Line = ("v_lshlrev_b32_e32 v0, 2, v0", &[0x2400_0082]);
const ZERO_OFFSET: Line = ("v_mov_b32_e32 v0, 0", &[0x7e00_0280]);
const ONE: Line = ("v_mov_b32_e32 v1, 1", &[0x7e02_0281]);
const TWO: Line = ("v_mov_b32_e32 v1, 2", &[0x7e02_0282]);
const STORE: Line = ("global_store_dword v0, v1, s[0:1]", &[0xdc70_8000, 0x100]);
const ADD: Line = ("global_atomic_add v0, v1, s[0:1]", &[0xdd08_8000, 0x100]);
const ONE_LANE: Line = ("s_mov_b64 exec, 1", &[0xbefe_0181]);
const NO_LANE: Line = ("s_mov_b64 exec, 0", &[0xbefe_0180]);
const END: Line = ("s_endpgm", &[0xbf81_0000]);
const MATRIX: Line = ("", &[0xd3c2_0000, 0x0402_0300]);
/// Polls the first word of the buffer until it is at least 3.
const WAIT_FOR_THREE: [Line; 3] = [
    ("global_load_dword v1, v0, s[0:1] sc0 sc1", &[0xde51_8000, 0x0100_0000]),
    ("v_cmp_gt_u32_e32 vcc, 3, v1", &[0x7d98_0283]),
    ("s_cbranch_vccnz 65532", &[0xbf87_fffc]),
];

/// A kernel of one wave, which gets the address of a buffer of 256 bytes in `s[0:1]`.
struct Kernel {
    host: Host,
    launch: Launch,
    interpreter: Interpreter,
}

impl Kernel {
    fn new(lines: &[Line]) -> Self {
        let mut host = Host::default();
        // The code follows the descriptor, which asks for two user registers with the arguments' address.
        let descriptor =
            host.map(&[&[0, 0, 64, 0, 0, 0, 4 << 32 | 0xf0 << 12, 1 << 3][..], &[0; 16]].concat());
        let arguments = host.map(&[0; 32]);
        let launch = Launch {
            descriptor,
            arguments,
            grid: [64, 1, 1],
            workgroup: [64, 1, 1],
            ..Launch::default()
        };
        let kernel = Self { host, launch, interpreter: Interpreter::new(Chip::Gfx942).unwrap() };
        kernel.write_code(lines);
        kernel
    }

    fn write_code(&self, lines: &[Line]) {
        for &(text, words) in lines {
            assert_eq!(disassemble(Chip::Gfx942, words).unwrap_or_default().0, text);
        }
        let words = lines.iter().flat_map(|(_, words)| *words).chain(END.1);
        self.host
            .write(self.entry(), &words.flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
    }

    fn entry(&self) -> u64 {
        self.launch.descriptor + 64
    }

    fn run(&mut self) -> Result<Progress, Cause> {
        self.host.run(&mut self.interpreter, &self.launch).map_err(|stop| stop.cause)
    }

    fn first_word(&self) -> u32 {
        self.host.buffer(self.launch.arguments)[0] as u32
    }
}

#[test]
fn a_store_past_the_end_names_its_instruction_and_address_and_one_within_is_done() {
    let mut kernel = Kernel::new(&[LANE_OFFSETS, ONE, STORE]);
    let buffer = kernel.launch.arguments;
    assert_eq!(kernel.run(), Ok(Progress::Finished));
    assert_eq!(kernel.host.buffer(buffer), [1 << 32 | 1; 32]);
    for shift in [4, 2] {
        kernel.launch.arguments = buffer + shift;
        let stop = kernel.host.run(&mut kernel.interpreter, &kernel.launch).unwrap_err();
        let (pc, end) = (kernel.entry() + 8, buffer + 256);
        assert_eq!(
            stop.to_string(),
            format!("`{}` at {pc:#x} accessed {end:#x}, which is not mapped", STORE.0)
        );
    }
}

#[test]
fn inactive_lanes_access_nothing() {
    let mut kernel = Kernel::new(&[NO_LANE, STORE]);
    kernel.launch.arguments = 8;
    assert_eq!(kernel.run(), Ok(Progress::Finished));
    kernel.write_code(&[ONE_LANE, STORE]);
    assert_eq!(kernel.run(), Err(Cause::Unmapped(8)));
}

#[test]
fn lds_and_scratch_end_where_the_launch_says() {
    let mut lds =
        Kernel::new(&[LANE_OFFSETS, ("ds_write_b32 v0, v0 offset:512", &[0xd81a_0200, 0])]);
    let mut run = |bytes| (lds.launch.lds_bytes = bytes, lds.run()).1;
    assert_eq!([run(512), run(768)], [Err(Cause::BeyondLds(512)), Ok(Progress::Finished)]);
    let mut scratch =
        Kernel::new(&[("scratch_store_dword off, v0, off offset:16", &[0xdc70_4010, 0x7f_0000])]);
    let mut run = |bytes| (scratch.launch.scratch_bytes = bytes, scratch.run()).1;
    assert_eq!([run(20), run(16)], [Ok(Progress::Finished), Err(Cause::BeyondScratch(16))]);
}

#[test]
fn a_trap_a_wild_jump_a_misaligned_atomic_and_a_bad_launch_are_reported() {
    assert_eq!(Kernel::new(&[("s_trap 2", &[0xbf92_0002])]).run(), Err(Cause::Trap));
    let mut jump = Kernel::new(&[("s_setpc_b64 s[0:1]", &[0xbe80_1d00])]);
    jump.launch.arguments = 0x1000;
    assert_eq!(jump.run(), Err(Cause::Unmapped(0x1000)));
    let mut atomic = Kernel::new(&[ZERO_OFFSET, ADD]);
    atomic.launch.arguments += 2;
    assert_eq!(atomic.run(), Err(Cause::BadAtomic(atomic.launch.arguments)));
    atomic.launch.workgroup = [64, 64, 1];
    assert_eq!(atomic.run(), Err(Cause::Unsupported));
    atomic.launch.descriptor = 0;
    assert_eq!(atomic.run(), Err(Cause::Unmapped(0)));
}

#[test]
fn an_unknown_instruction_is_named_only_if_it_is_reached() {
    let mut kernel = Kernel::new(&[ONE, MATRIX]);
    let stop = kernel.host.run(&mut kernel.interpreter, &kernel.launch).unwrap_err();
    assert_eq!((stop.cause, stop.pc), (Cause::Unsupported, kernel.entry() + 4));
    assert_eq!(stop.instruction, "v_mfma_f32_4x4x1_16b_f32 (D3C20000 04020300)");
    assert_eq!(
        Kernel::new(&[("s_branch 2", &[0xbf82_0002]), MATRIX]).run(),
        Ok(Progress::Finished)
    );
}

#[test]
fn code_that_replaces_other_code_is_decoded_again() {
    let mut kernel = Kernel::new(&[]);
    for (value, line) in [(1, ONE), (2, TWO)] {
        kernel.write_code(&[ZERO_OFFSET, line, STORE]);
        assert_eq!((kernel.run(), kernel.first_word()), (Ok(Progress::Finished), value));
    }
}

#[test]
fn a_polling_wave_waits_names_its_address_and_ends_when_the_host_writes_it() {
    let mut kernel = Kernel::new(&[&[ZERO_OFFSET][..], &WAIT_FOR_THREE].concat());
    let (entry, host, flag) = (kernel.entry(), &kernel.host, kernel.launch.arguments);
    let mut dispatch = kernel.interpreter.start(&kernel.launch, host).unwrap();
    let progress = [(); 3].map(|()| dispatch.advance(host).unwrap());
    assert_eq!(progress, [Progress::Working, Progress::Waiting, Progress::Waiting]);
    let [wave] = &dispatch.waves(host)[..] else { panic!("there is one wave") };
    assert_eq!(
        (wave.polled, wave.pc, &*wave.instruction),
        (Some(flag), entry + 4, WAIT_FOR_THREE[0].0)
    );
    host.write(flag, &[3]);
    assert_eq!(dispatch.advance(host), Ok(Progress::Finished));
}

#[test]
fn an_endless_loop_returns_to_its_caller_and_polls_nothing() {
    let mut kernel = Kernel::new(&[("s_branch 65535", &[0xbf82_ffff])]);
    let mut dispatch = kernel.interpreter.start(&kernel.launch, &kernel.host).unwrap();
    assert_eq!(
        [(); 2].map(|()| dispatch.advance(&kernel.host)),
        [const { Ok(Progress::Working) }; 2]
    );
    assert_eq!(dispatch.waves(&kernel.host)[0].polled, None);
}

#[test]
fn workgroups_that_wait_for_each_other_all_run() {
    for (workgroups, progress) in [(3, Progress::Finished), (2, Progress::Waiting)] {
        let mut kernel = Kernel::new(&[&[ONE_LANE, ONE, ADD][..], &WAIT_FOR_THREE].concat());
        kernel.launch.grid[1] = workgroups;
        assert_eq!((kernel.run(), kernel.first_word()), (Ok(progress), workgroups));
    }
}

#[test]
fn the_last_workgroup_of_each_axis_can_be_partial() {
    let mut kernel = Kernel::new(&[ZERO_OFFSET, ONE, ADD]);
    (kernel.launch.grid, kernel.launch.workgroup) = ([21, 7, 3], [10, 5, 2]);
    assert_eq!((kernel.run(), kernel.first_word()), (Ok(Progress::Finished), 21 * 7 * 3));
}
