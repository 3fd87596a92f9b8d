//! Replaces the rocm_smi calls that would reach a driver.

use std::ffi::{c_char, c_int};

use super::write_out;
use crate::config::{self, FIRMWARE_VERSION, XGMI_WEIGHT};

const RSMI_LINK_XGMI: c_int = 2;

/// The layout of `rsmi_version_t`.
#[repr(C)]
struct SmiVersion {
    numbers: [u32; 3],
    build: *const c_char,
}

hooks! {
    fn [virtual_rsmi_init](_flags: u64) -> c_int { 0 }
    fn [virtual_rsmi_version_get](out: *mut SmiVersion) -> c_int { write_out(out, SmiVersion { numbers: [7, 0, 0], build: c"0".as_ptr() }) }
    fn [virtual_rsmi_num_monitor_devices](out: *mut u32) -> c_int { write_out(out, config::gpus()) }
    fn [virtual_rsmi_dev_pci_id_get](gpu: u32, out: *mut u64) -> c_int { write_out(out, u64::from(config::bus(gpu + 1)) << 8) }
    fn [virtual_rsmi_dev_firmware_version_get](_gpu: u32, _block: c_int, out: *mut u64) -> c_int { write_out(out, FIRMWARE_VERSION.into()) }
    fn [virtual_rsmi_topo_get_link_type](_from: u32, _to: u32, hops: *mut u64, kind: *mut c_int) -> c_int {
        write_out(hops, 1) | write_out(kind, RSMI_LINK_XGMI)
    }
    fn [virtual_rsmi_topo_get_link_weight](_from: u32, _to: u32, out: *mut u64) -> c_int { write_out(out, XGMI_WEIGHT.into()) }
}
