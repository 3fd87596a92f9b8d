/* Shows whether a collective library keeps two calls in order, with none of streamgate's code.
 * It confirms what the paths/ cases find, and can go into a bug report.
 *
 *   cc lost_edges.c -o lost_edges -ldl -pthread && ./lost_edges hip|cuda MODE
 *
 * Two forked ranks block a stream with a wait for a value in host memory, and queue an all-reduce
 * behind that. A second all-reduce goes on another stream, followed by a write to host memory. If
 * the write appears while the first stream is blocked, the edge is lost. The exit status is 0 if
 * the order was kept, 1 if it was lost, and 2 on an error.
 *
 * In the modes `all-to-all` and `all-to-all-non-blocking`, the write follows a first all-to-all on its own
 * stream, which rank 1 joins late. In `legacy-group`, the first stream is hipStreamLegacy, in a group on
 * two streams. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MODES "plain non-blocking per-thread per-thread-non-blocking null-to-named two-per-thread " \
              "group-after-single single-after-group eager-after-replay replay-after-eager " \
              "all-to-all all-to-all-non-blocking legacy legacy-group"
#define LEGACY ((void *)1)
#define PER_THREAD ((void *)2)
enum { IN_PROGRESS = 7, FLOAT = 7, NON_BLOCKING = 1, MAPPED = 2, THREAD_LOCAL = 1 };

typedef struct { char bytes[128]; } Id;
/* The first release's ncclConfig_t, which every later one accepts. */
typedef struct { size_t size; unsigned magic, version; int blocking; } __attribute__((packed)) Config;

static const char *mode;
static int is_hip, rank;
static void *comm, *context, *arrays[3];
static volatile uint32_t *flags;
static uint32_t *device_flags;
static volatile int *peer_has_called; /* in memory that both ranks share */

static int is(const char *name) { return !strcmp(mode, name); }

static void *find(const char *name) {
  void *function = dlsym(RTLD_DEFAULT, name);
  if (!function) fprintf(stderr, "no library exports %s\n", name), exit(2);
  return function;
}

static void check(const char *name, int status) {
  while (status == IN_PROGRESS && !strncmp(name, "nccl", 4)) {
    ((int (*)(void *, int *))find("ncclCommGetAsyncError"))(comm, &status);
  }
  if (status) fprintf(stderr, "%s returned %d\n", name, status), exit(2);
}

/* Every argument of these calls is a pointer or an integer, which x86-64 passes alike. */
#define CALL(name, ...) check(name, ((int (*)(void *, ...))find(name))(__VA_ARGS__))
#define GPU(hip, cuda, ...) CALL(is_hip ? hip : cuda, __VA_ARGS__)
#define WORD(value) ((void *)(intptr_t)(value))

static void select_device(void) {
  if (is_hip) CALL("hipSetDevice", WORD(rank));
  else CALL("cuCtxSetCurrent", context);
}

static void start(Id *id, int pipe_ends[2]) {
  const char *libraries[2][2] = {{"libcuda.so.1", "libnccl.so.2"}, {"libamdhip64.so.7", "librccl.so.1"}};
  for (int i = 0; i < 2; i++) dlopen(libraries[is_hip][i], RTLD_NOW | RTLD_GLOBAL);
  GPU("hipInit", "cuInit", NULL);
  if (!is_hip) CALL("cuDevicePrimaryCtxRetain", &context, 0);
  select_device();
  if (rank == 0) CALL("ncclGetUniqueId", id);
  if ((rank ? read(pipe_ends[0], id, sizeof *id) : write(pipe_ends[1], id, sizeof *id)) != sizeof *id) exit(2);
  Config config = {sizeof config, 0xcafebeef, 21400, !strstr(mode, "non-blocking")};
  int (*join)(void **, int, Id, int, Config *) = find("ncclCommInitRankConfig");
  check("ncclCommInitRankConfig", join(&comm, 2, *id, rank, &config));
  for (int i = 0; i < 3; i++) GPU("hipMalloc", "cuMemAlloc_v2", &arrays[i], 4096L);
  GPU("hipHostMalloc", "cuMemHostAlloc", &flags, 8L, MAPPED);
  GPU("hipHostGetDevicePointer", "cuMemHostGetDevicePointer_v2", &device_flags, flags, 0);
  flags[0] = flags[1] = 0;
}

static void sum(int array, void *stream) { CALL("ncclAllReduce", arrays[array], arrays[array], 1024L, FLOAT, 0, comm, stream); }

/* Queues a sum on `stream`: in a group with another on `also`, as a replay of `graph`, or else alone. */
static void call(int array, void *stream, void *also, void *graph) {
  if (graph) {
    GPU("hipGraphLaunch", "cuGraphLaunch", graph, stream);
  } else if (also) {
    CALL("ncclGroupStart", NULL);
    sum(2, also);
    sum(array, stream);
    CALL("ncclGroupEnd", NULL);
  } else {
    sum(array, stream);
  }
}

static void *capture(int array, void *stream) {
  void *graph, *instance;
  GPU("hipStreamBeginCapture", "cuStreamBeginCapture_v2", stream, THREAD_LOCAL);
  sum(array, stream);
  GPU("hipStreamEndCapture", "cuStreamEndCapture", stream, &graph);
  GPU("hipGraphInstantiateWithFlags", "cuGraphInstantiateWithFlags", &instance, graph, 0L);
  return instance;
}

static void *first, *second, *third, *first_graph, *second_graph;

/* Makes the second call, and returns non-null if it ends within a second. */
static void *second_call(void *unused) {
  (void)unused;
  select_device();
  call(1, second, is("group-after-single") ? third : NULL, second_graph);
  GPU("hipStreamWriteValue32", "cuStreamWriteValue32_v2", second, device_flags + 1, 1, 0);
  for (int waited = 0; waited < 1000 && !flags[1]; waited++) usleep(1000);
  void *has_ended = WORD(flags[1]);
  flags[0] = 1;
  return has_ended;
}

static int report(int is_lost) {
  GPU("hipDeviceSynchronize", "cuCtxSynchronize", NULL);
  printf("rank %d: %s: the order is %s\n", rank, mode, is_lost ? "LOST" : "kept");
  fflush(stdout);
  return is_lost;
}

/* Returns whether rank 0's write appears before rank 1 has made its call. */
static int overtakes_all_to_all(void) {
  if (rank == 1) sleep(3), *peer_has_called = 1;
  const char *name = dlsym(RTLD_DEFAULT, "ncclAlltoAll") ? "ncclAlltoAll" : "ncclAllToAll";
  CALL(name, arrays[0], arrays[1], 16L, FLOAT, comm, first);
  GPU("hipStreamWriteValue32", "cuStreamWriteValue32_v2", first, device_flags + 1, 1, 0);
  while (!flags[1]) usleep(1000);
  int is_lost = !*peer_has_called;
  check("ncclCommGetAsyncError", IN_PROGRESS);
  return is_lost;
}

static int run(int pipe_ends[2]) {
  Id id;
  start(&id, pipe_ends);
  void **streams[] = {&first, &second, &third};
  for (int i = 0; i < 3; i++) GPU("hipStreamCreateWithFlags", "cuStreamCreate", streams[i], NON_BLOCKING);
  if (is("null-to-named")) first = NULL;
  if (strstr(mode, "per-thread")) first = PER_THREAD;
  if (strstr(mode, "legacy")) first = LEGACY;
  if (is("two-per-thread")) second = PER_THREAD;
  if (is("eager-after-replay")) first_graph = capture(0, first);
  if (is("replay-after-eager")) second_graph = capture(1, second);
  /* A library connects during its first calls, and waits there for the device. */
  for (int i = 0; i < 4; i++) {
    call(i % 2, third, NULL, i % 2 ? second_graph : first_graph);
    GPU("hipDeviceSynchronize", "cuCtxSynchronize", NULL);
  }

  if (strstr(mode, "all-to-all")) return report(overtakes_all_to_all());
  GPU("hipStreamWaitValue32", "cuStreamWaitValue32_v2", first, device_flags, 1, 0, 0xffffffff);
  call(0, first, is("single-after-group") || is("legacy-group") ? third : NULL, first_graph);
  pthread_t thread;
  void *is_lost;
  pthread_create(&thread, NULL, second_call, NULL);
  pthread_join(thread, &is_lost);
  return report(is_lost != NULL);
}

int main(int count, char **arguments) {
  char word[64];
  if (count == 3) snprintf(word, sizeof word, " %s ", mode = arguments[2]);
  is_hip = count == 3 && !strcmp(arguments[1], "hip");
  if (count != 3 || !strstr(" " MODES " ", word) || (!is_hip && strcmp(arguments[1], "cuda"))) {
    fprintf(stderr, "usage: lost_edges hip|cuda MODE\nThe modes are: " MODES "\n");
    return 2;
  }
  int pipe_ends[2], status = 0;
  peer_has_called = mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (peer_has_called == MAP_FAILED || pipe(pipe_ends)) return 2;
  rank = fork() == 0;
  /* On CUDA both ranks use GPU 0, which NCCL allows only if they seem to be on two hosts. */
  if (!is_hip) setenv("NCCL_HOSTID", rank ? "rank1" : "rank0", 1), setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  /* Two streams on one hardware queue would stay in order by chance. */
  setenv("GPU_MAX_HW_QUEUES", "16", 0);
  int own = run(pipe_ends);
  if (rank == 0) wait(&status);
  _exit(WIFEXITED(status) && WEXITSTATUS(status) <= 1 ? own | WEXITSTATUS(status) : 2);
}
