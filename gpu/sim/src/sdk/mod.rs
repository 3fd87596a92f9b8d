//! The librocprofiler-sdk stand-in: SDK 0.5 for ROCm 6, SDK 1.1 for ROCm 7.

mod attach;
mod exports;
mod layout;
mod services;
mod tracing;
