# shellcheck shell=bash
# Sourced by the scripts that build and check a release: their helpers, and a C compiler that links against glibc 2.28.
# shellcheck source=ci/pinned.sh
source "$(dirname "${BASH_SOURCE[0]}")/pinned.sh"

# RHEL 8 has this glibc, which is the oldest among the systems that ROCm supports.
oldest_glibc=2.28

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# expect STATUS PATTERN COMMAND...: the command must exit so, and print a match. Shows the last match.
expect() {
  local output status=0
  output=$("${@:3}" 2>&1) || status=$?
  if [ $status != "$1" ] || ! grep -qE -- "$2" <<<"$output"; then
    echo "$output" >&2
    fail "expected exit $1 and '$2', and got exit $status, from: ${*:3}"
  fi
  grep -E -- "$2" <<<"$output" | tail -n 1
}

# conda_prefix NAME PACKAGE...: installs conda-forge packages in the cache once, and prints their prefix.
conda_prefix() {
  local prefix
  prefix=$cache/$1-$(cksum <<<"${*:2}" | cut -d' ' -f1)
  if [ ! -e "$prefix/.complete" ]; then
    command -v micromamba >/dev/null || fail "micromamba is needed to install ${*:2}"
    rm -rf "$prefix"
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$prefix" "${@:2}" >&2 ||
      fail "cannot install ${*:2}"
    touch "$prefix/.complete"
  fi
  echo "$prefix"
}

# Sets `toolchain` to the compiler's prefix, `dist_cc` to the compiler and `sysroot` to its glibc.
# shellcheck disable=SC2034 # read by the scripts that source this one
fetch_toolchain() {
  toolchain=$(conda_prefix toolchain gcc_impl_linux-64=14.3.0 "sysroot_linux-64=$oldest_glibc")
  dist_cc=$toolchain/bin/x86_64-conda-linux-gnu-gcc
  sysroot=$toolchain/x86_64-conda-linux-gnu/sysroot
  # conda's specs file would write this prefix into the RPATH of every file that the compiler links.
  rm -f "$toolchain"/lib/gcc/*/*/specs
}
