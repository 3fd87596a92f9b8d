/* Defines everything that differs between AMDGCN, PTX and the host.
 *
 * The host runs a block as one thread. Every kernel therefore strides by THREADS, and a block
 * barrier is empty there. No kernel reads its grid or block size, so none has hidden arguments. */
#ifndef STREAMGATE_TARGET_H
#define STREAMGATE_TARGET_H

#include "kernels.h"

#define INLINE static inline __attribute__((always_inline))

#if defined(__AMDGCN__)

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define GLOBAL __attribute__((address_space(1)))
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define THREADS SG_BLOCK
INLINE sg_u32 block_id(void) { return __builtin_amdgcn_workgroup_id_x(); }
INLINE sg_u32 thread_id(void) { return __builtin_amdgcn_workitem_id_x(); }
INLINE sg_u64 ticks(void) { return __builtin_amdgcn_s_memrealtime(); }
INLINE void system_fence(void) { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }
INLINE void relax(sg_u32 spins) {
  (void)spins;
  __builtin_amdgcn_s_sleep(8);
}
INLINE void block_barrier(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

#elif defined(__NVPTX__)

#define KERNEL __attribute__((nvptx_kernel)) void
#define GLOBAL
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define THREADS SG_BLOCK
INLINE sg_u32 block_id(void) { return __nvvm_read_ptx_sreg_ctaid_x(); }
INLINE sg_u32 thread_id(void) { return __nvvm_read_ptx_sreg_tid_x(); }
INLINE sg_u64 ticks(void) {
  sg_u64 now;
  __asm__ volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}
INLINE void system_fence(void) { __asm__ volatile("fence.sc.sys;" ::: "memory"); }
INLINE void relax(sg_u32 spins) {
  (void)spins;
  __asm__ volatile("nanosleep.u32 200;");
}
INLINE void block_barrier(void) { __asm__ volatile("barrier.sync 0;" ::: "memory"); }

#else

#include <time.h>

#define KERNEL static void
#define GLOBAL
#define SHARED static _Thread_local
#define THREADS 1
static _Thread_local sg_u32 current_block;
INLINE sg_u32 block_id(void) { return current_block; }
INLINE sg_u32 thread_id(void) { return 0; }
INLINE sg_u64 ticks(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return ((sg_u64)now.tv_sec * 1000000000 + (sg_u64)now.tv_nsec) / (1000000 / SG_HOST_TICKS_PER_MS);
}
INLINE void system_fence(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
/* Sleeps during a spin. Queues outnumber cores, so the awaited peer may need this core. On a busy
 * machine sched_yield gives up a whole time slice, and a short sleep does not. The sleep doubles every
 * four spins, from 10 us to 2.6 ms, so that a long hold costs little CPU time. */
INLINE void relax(sg_u32 spins) { nanosleep(&(struct timespec){0, 10000L << (spins < 32 ? spins / 4 : 8)}, 0); }
INLINE void block_barrier(void) {}

#endif

/* The end of the channels that this block serves, from its own number on. On a GPU that is one. The
 * host runs blocks one after another, so there block 0 serves them all. It then waits for its peers
 * a sixteenth as often, and on a busy machine each wait costs a time slice. */
INLINE sg_u32 channels_end(sg_u32 channels) { return THREADS > 1 ? block_id() + 1 : block_id() ? 0 : channels; }

#define AT(type, address) ((GLOBAL type *)(address))

/* Flags use only system-scope loads and stores, because PCIe may lack read-modify-write atomics. */
INLINE sg_u32 load_flag(sg_u64 address) { return __atomic_load_n(AT(sg_u32, address), __ATOMIC_ACQUIRE); }
INLINE void store_flag(sg_u64 address, sg_u32 value) {
  __atomic_store_n(AT(sg_u32, address), value, __ATOMIC_RELEASE);
}

#endif
