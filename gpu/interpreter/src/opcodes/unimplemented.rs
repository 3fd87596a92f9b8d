//! The names of gfx942's instructions that the interpreter does not run, for its messages.

use crate::chip::Chip;

/// A set of opcodes. All vector ALU instructions are numbered as in VOP3.
#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vector,
    Ds,
    Flat,
    Buffer,
}

/// The first opcode of the matrix instructions, which gfx90a numbers differently.
const FIRST_MATRIX: u16 = 958;

pub fn name(chip: Chip, encoding: Encoding, number: u16) -> Option<&'static str> {
    if chip == Chip::Gfx90a && number >= FIRST_MATRIX {
        return Some("a v_mfma instruction");
    }
    macro_rules! names {
        ($($encoding:ident: [$($number:literal $name:ident,)*])*) => {
            match (encoding, number) {
                $($((Encoding::$encoding, $number) => Some(stringify!($name)),)*)*
                _ => None,
            }
        };
    }
    names! {
        Sop2: [
            41 s_cbranch_g_fork, 43 s_rfe_restore_b64,
        ]
        Sopk: [
            16 s_cbranch_i_fork,
        ]
        Sop1: [
            31 s_rfe_b64, 40 s_quadmask_b32, 41 s_quadmask_b64, 46 s_cbranch_join, 50 s_set_gpr_idx_idx,
            55 s_bitreplicate_b64_b32,
        ]
        Sopc: [
            16 s_setvskip,
        ]
        Sopp: [
            11 s_setkill, 13 s_sethalt, 17 s_sendmsghalt, 23 s_cbranch_cdbgsys, 24 s_cbranch_cdbguser,
            25 s_cbranch_cdbgsys_or_user, 26 s_cbranch_cdbgsys_and_user, 27 s_endpgm_saved,
            29 s_set_gpr_idx_mode, 30 s_endpgm_ordered_ps_done,
        ]
        Vector: [
            316 v_pk_fmac_f16, 334 v_cvt_off_f32_i4, 373 v_clrexcp, 375 v_screen_partition_4se_b32,
            395 v_exp_legacy_f32, 396 v_log_legacy_f32, 397 v_cvt_norm_i16_f16, 398 v_cvt_norm_u16_f16,
            452 v_cubeid_f32, 453 v_cubesc_f32, 454 v_cubetc_f32, 455 v_cubema_f32, 461 v_lerp_u8,
            477 v_cvt_pk_u8_f32, 484 v_msad_u8, 485 v_qsad_pk_u16_u8, 486 v_mqsad_pk_u16_u8,
            487 v_mqsad_u32_u8, 496 v_cvt_pkaccum_u8_f32, 658 v_trig_preop_f64, 660 v_cvt_pknorm_i16_f32,
            661 v_cvt_pknorm_u16_f32, 665 v_cvt_pknorm_i16_f16, 666 v_cvt_pknorm_u16_f16,
            676 v_cvt_sr_fp8_f32, 677 v_cvt_sr_bf8_f32, 958 v_mfma_f32_16x16x8_xf32,
            959 v_mfma_f32_32x32x4_xf32, 960 v_mfma_f32_32x32x1_2b_f32, 961 v_mfma_f32_16x16x1_4b_f32,
            962 v_mfma_f32_4x4x1_16b_f32, 964 v_mfma_f32_32x32x2_f32, 965 v_mfma_f32_16x16x4_f32,
            968 v_mfma_f32_32x32x4_2b_f16, 969 v_mfma_f32_16x16x4_4b_f16, 970 v_mfma_f32_4x4x4_16b_f16,
            972 v_mfma_f32_32x32x8_f16, 973 v_mfma_f32_16x16x16_f16, 976 v_mfma_i32_32x32x4_2b_i8,
            977 v_mfma_i32_16x16x4_4b_i8, 978 v_mfma_i32_4x4x4_16b_i8, 982 v_mfma_i32_32x32x16_i8,
            983 v_mfma_i32_16x16x32_i8, 989 v_mfma_f32_32x32x4_2b_bf16, 990 v_mfma_f32_16x16x4_4b_bf16,
            991 v_mfma_f32_4x4x4_16b_bf16, 992 v_mfma_f32_32x32x8_bf16, 993 v_mfma_f32_16x16x16_bf16,
            994 v_smfmac_f32_16x16x32_f16, 996 v_smfmac_f32_32x32x16_f16, 998 v_smfmac_f32_16x16x32_bf16,
            1000 v_smfmac_f32_32x32x16_bf16, 1002 v_smfmac_i32_16x16x64_i8, 1004 v_smfmac_i32_32x32x32_i8,
            1006 v_mfma_f64_16x16x4_f64, 1007 v_mfma_f64_4x4x4_4b_f64, 1008 v_mfma_f32_16x16x32_bf8_bf8,
            1009 v_mfma_f32_16x16x32_bf8_fp8, 1010 v_mfma_f32_16x16x32_fp8_bf8,
            1011 v_mfma_f32_16x16x32_fp8_fp8, 1012 v_mfma_f32_32x32x16_bf8_bf8,
            1013 v_mfma_f32_32x32x16_bf8_fp8, 1014 v_mfma_f32_32x32x16_fp8_bf8,
            1015 v_mfma_f32_32x32x16_fp8_fp8, 1016 v_smfmac_f32_16x16x64_bf8_bf8,
            1017 v_smfmac_f32_16x16x64_bf8_fp8, 1018 v_smfmac_f32_16x16x64_fp8_bf8,
            1019 v_smfmac_f32_16x16x64_fp8_fp8, 1020 v_smfmac_f32_32x32x32_bf8_bf8,
            1021 v_smfmac_f32_32x32x32_bf8_fp8, 1022 v_smfmac_f32_32x32x32_fp8_bf8,
            1023 v_smfmac_f32_32x32x32_fp8_fp8,
        ]
        Ds: [
            17 ds_cmpst_f32, 20 ds_nop, 29 ds_write_addtid_b32, 46 ds_wrxchg2_rtn_b32,
            47 ds_wrxchg2st64_rtn_b32, 49 ds_cmpst_rtn_f32, 52 ds_wrap_rtn_b32, 81 ds_cmpst_f64,
            110 ds_wrxchg2_rtn_b64, 111 ds_wrxchg2st64_rtn_b64, 113 ds_cmpst_rtn_f64,
            126 ds_condxchg32_rtn_b64, 182 ds_read_addtid_b32, 189 ds_consume, 190 ds_append,
        ]
        Flat: [
            38 global_load_lds_ubyte, 39 global_load_lds_sbyte, 40 global_load_lds_ushort,
            41 global_load_lds_sshort, 42 global_load_lds_dword,
        ]
    }
}
