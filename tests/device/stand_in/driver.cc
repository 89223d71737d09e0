/* Stands in for NVIDIA's driver and for AMD's HIP runtime. The two share their error codes and the
   arguments of most calls, so most have one body with two names.

   Streams are lazy: work is done only when the host waits for it, or a stream that the host waits
   for. So a wait that is missing gives a wrong answer every time. At exit it prints its counts. */
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "threads.h"

using namespace stand_in;

namespace {

enum {
  INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_IMAGE = 200,
  INVALID_CONTEXT = 201, INVALID_HANDLE = 400, ILLEGAL_STATE = 401, NOT_FOUND = 500, NOT_READY = 600,
  NOT_SUPPORTED = 801, NOT_IN_A_CAPTURE = 900, CAPTURE_INVALIDATED = 901,
};

long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

/* One processor makes for long marches, which spend the least time on filling their queues. */
constexpr int MOST_THREADS = 1024, PROCESSORS = 1, UNASKED_SHARED_BYTES = 48 << 10;
constexpr size_t CARD_BYTES = 8ul << 30;
int cards() { return setting("STAND_IN_CARDS", 1); }
int capability() { return setting("STAND_IN_SM", 90); }

bool is_cuda;  /* HIP has no contexts, and its kernels need not ask for shared memory. */
thread_local long context;  /* The number of this thread's card, counted from 1. */
int most_shared_bytes() { return is_cuda && capability() >= 80 ? 232448 : 64 << 10; }

std::mutex lock;
long launched, captured, graphs, replays, waits, copies, fills, refused;
int fault;  /* After a kernel's fault no more work is done, and every call returns this. */

struct Refusal { int code; const char *cause; };

void require(bool holds, int code, const char *cause)
{
  if (!holds)
    throw Refusal{code, cause};
}

template <class Body> int answer(const char *call, bool needs_context, Body body)
{
  const std::lock_guard<std::mutex> held(lock);
  try {
    require(context || !is_cuda || !needs_context, INVALID_CONTEXT, "this thread has no context");
    if (!fault)
      body();
    return fault;
  } catch (const Refusal &refusal) {
    refused++;
    fprintf(stderr, "stand-in refuses %s: %s\n", call, refusal.cause);
    return refusal.code;
  }
}

/* A handle is a number that is never given again, so a dead one is always known. */
typedef long Handle;
Handle last_handle;

template <class T> struct Handles {
  std::map<Handle, T> alive;
  Handle add(T made) { return alive.emplace(++last_handle, made).first->first; }
  T &operator[](Handle handle)
  {
    require(alive.count(handle), INVALID_HANDLE, "the handle is dead, or of another kind");
    return alive.at(handle);
  }
  void destroy(Handle handle) { (*this)[handle], alive.erase(handle); }
};

/* Streams, events and graphs */

typedef std::function<void()> Work;
typedef std::vector<Work> Graph;

struct Stream {
  std::deque<Work> queue;
  long done = 0, last_given = 0;
  int priority = 0;  /* It is only a hint, so it changes nothing here. */
  bool is_capturing = false, capture_is_spoilt = false;
  Graph capture;

  long given() const { return done + queue.size(); }
  void add(Work work)
  {
    static long works;
    if (is_capturing)
      return capture.push_back(work);
    queue.push_back(work);
    last_given = ++works;
  }
  void run_until(long count)
  {
    for (; done < count; done++) {
      if (!fault)
        queue.front()();
      queue.pop_front();
    }
  }
  void run_all() { run_until(given()); }
  void must_not_capture()
  {
    capture_is_spoilt |= is_capturing;
    require(!is_capturing, NOT_IN_A_CAPTURE, "a stream is being captured");
  }
};

/* One recording of an event. Its time is 0 until its stream gets there. */
struct Mark {
  Stream *stream;
  long count;
  double ms;
  void reach() const { stream->run_until(count); }
};

struct Event { bool is_timed; std::shared_ptr<Mark> mark; };

/* A destroyed stream still does its work, so it stays here. The first is the default stream. */
std::deque<Stream> every_stream(1);
Handles<Stream *> streams;
Handles<Event> events;
Handles<Graph> captures;
Handles<std::shared_ptr<Graph>> ready_graphs;

Stream &stream_of(Handle handle) { return handle ? *streams[handle] : every_stream[0]; }

/* The stream that was given work last goes first, which is the order least like the host's. */
void run_every_stream()
{
  std::map<long, Stream *> busy;
  for (Stream &stream : every_stream)
    if (!stream.queue.empty())
      busy[-stream.last_given] = &stream;
  for (auto [_, stream] : busy)
    stream->run_all();
}

double now_ms()
{
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Memory */

struct Heap {
  std::map<const char *, size_t> sizes;
  size_t used = 0;

  static size_t aligned(size_t bytes) { return (bytes + 255) / 256 * 256; }
  static size_t room() { return setting("STAND_IN_FREE_BYTES", CARD_BYTES); }

  char *allocate(size_t bytes)
  {
    require(bytes, INVALID_VALUE, "an allocation is empty");
    char *start = used + bytes <= room() ? fenced(aligned(bytes)) : nullptr;
    if (start) {
      memset(start, POISON, aligned(bytes));
      used += sizes[start] = bytes;
    }
    return start;
  }
  /* HIP promises to wait for the card first, and CUDA does so too. */
  void free(char *start)
  {
    require(sizes.count(start), INVALID_VALUE, "no allocation starts there");
    run_every_stream();
    free_fenced(start, aligned(sizes[start]));
    used -= sizes[start];
    sizes.erase(start);
  }
  bool holds(const char *start, size_t bytes) const
  {
    auto after = sizes.upper_bound(start);
    return after != sizes.begin() && (--after, start + bytes <= after->first + after->second);
  }
  void must_hold(const char *start, size_t bytes) const
  {
    require(!bytes || holds(start, bytes), INVALID_VALUE, "the bytes are not all in one allocation");
  }
} on_card, pinned;

void add_copy(Stream &stream, char *to, const char *from, size_t bytes)
{
  copies++;
  stream.add([=] { memcpy(to, from, bytes); });
}

void wait_for(Stream &stream)
{
  stream.must_not_capture();
  waits++;
  stream.run_all();
}

/* Pageable memory is read before the call returns, but may reach the card later. */
void upload(Stream &stream, char *to, const char *from, size_t bytes, bool is_async)
{
  on_card.must_hold(to, bytes);
  if (pinned.holds(from, bytes)) {
    add_copy(stream, to, from, bytes);
    return is_async ? void() : wait_for(stream);
  }
  wait_for(stream);
  copies++;
  stream.add([to, staged = std::make_shared<std::string>(from, bytes)] { staged->copy(to, staged->size()); });
}

void download(Stream &stream, char *to, const char *from, size_t bytes, bool is_async)
{
  on_card.must_hold(from, bytes);
  add_copy(stream, to, from, bytes);
  if (!is_async || !pinned.holds(to, bytes))
    wait_for(stream);
}

/* The host waits neither for this nor for a fill, even if the call has no stream. */
void copy_on_card(Stream &stream, char *to, const char *from, size_t bytes)
{
  on_card.must_hold(to, bytes);
  on_card.must_hold(from, bytes);
  add_copy(stream, to, from, bytes);
}

void fill(Stream &stream, char *to, unsigned char byte, size_t bytes)
{
  on_card.must_hold(to, bytes);
  fills++;
  stream.add([=] { memset(to, byte, bytes); });
}

/* Kernels */

struct Function {
  std::string name;
  const Kernel *kernel;
  long most_pool_bytes;
};

Handles<void *> modules;
Handles<Function> functions;

long static_bytes(const Kernel *kernel) { return kernel->shared_end - kernel->shared; }

/* An image is a library for the host, which ends with its table of sections. */
void *load(const Elf64_Ehdr *image)
{
  require(!memcmp(image, ELFMAG, SELFMAG), INVALID_IMAGE, "the image is no ELF file");
  const ssize_t bytes = image->e_shoff + image->e_shnum * image->e_shentsize;
  std::string path = std::string(getenv("TMPDIR") ?: "/tmp") + "/stand-in-XXXXXX";
  const int file = mkstemp(path.data());
  void *library = write(file, image, bytes) == bytes ? dlopen(path.c_str(), RTLD_NOW) : nullptr;
  close(file);
  unlink(path.c_str());
  require(library, INVALID_IMAGE, dlerror() ?: "the image cannot be written to a file");
  return library;
}

/* The host's own memory would serve here, as it does on no card, so pointers are looked up. */
void execute(const Function &function, const Shape &shape, const std::vector<unsigned long> &arguments)
{
  Fault found = {};
  for (size_t n = 0; n < arguments.size(); n++) {
    const char *address = function.kernel->parameters[n].is_pointer ? (char *)arguments[n] : nullptr;
    if (address && !on_card.holds(address, 0) && !pinned.holds(address, 0))
      found = {ILLEGAL_ADDRESS, "an argument points into no allocation"};
  }
  if (!found.code)
    found = run(*function.kernel, shape, arguments.data());
  if (found.code) {
    fprintf(stderr, "stand-in faults in %s: %s\n", function.name.c_str(), found.cause);
    fault = found.code == MISALIGNED_ADDRESS && !is_cuda ? LAUNCH_FAILED : found.code;
  }
}

void launch(const Function &function, const Shape &shape, Stream &stream, void **given)
{
  const Kernel &kernel = *function.kernel;
  const auto [x, y, z] = shape.blocks;
  require(x && y && z && x < 1u << 31 && y < 1 << 16 && z < 1 << 16, INVALID_VALUE, "no grid has that shape");
  require(shape.threads && shape.threads <= kernel.most_threads, INVALID_VALUE, "the kernel cannot have so many threads");
  require(shape.pool_bytes <= function.most_pool_bytes, INVALID_VALUE, "the kernel has not asked for so much shared memory");
  std::vector<unsigned long> arguments(kernel.parameter_count);
  for (size_t n = 0; n < arguments.size(); n++)
    memcpy(&arguments[n], given[n], kernel.parameters[n].bytes);
  ++(stream.is_capturing ? captured : launched);
  stream.add([&function, shape, arguments] { execute(function, shape, arguments); });
}

}

/* Defines a call by CUDA's name and by HIP's. The last argument is its body. */
#define BOTH(cuda, hip, parameters, ...) \
  int cuda parameters { return answer(#cuda, true, [&] __VA_ARGS__); } \
  int hip parameters __attribute__((alias(#cuda)));
/* Defines one of the calls that need no context. */
#define ANYWHERE(name, parameters, ...) int name parameters { return answer(#name, false, [&] __VA_ARGS__); }

extern "C" {

/* The cards, as CUDA describes them */

int cuInit(unsigned) { return is_cuda = true, cards() ? 0 : NO_DEVICE; }
int cuDeviceGetCount(int *count) { return *count = cards(), 0; }
int cuDeviceGet(int *card, int number) { return *card = number, number < cards() ? 0 : INVALID_DEVICE; }
int cuDeviceGetUuid(char *uuid, int card) { return memset(uuid, 1 + card, 16), 0; }
int cuDeviceGetName(char *name, int room, int) { return snprintf(name, room, "Stand-in"), 0; }
int cuDeviceGetPCIBusId(char *id, int room, int card) { return snprintf(id, room, "0000:c%d:00.0", card), 0; }
int cuDeviceTotalMem(size_t *bytes, int) { return *bytes = CARD_BYTES, 0; }
ANYWHERE(cuDeviceGetAttribute, (int *value, int attribute, int), {
  const std::map<int, int> known = {
    {1, MOST_THREADS}, {8, UNASKED_SHARED_BYTES}, {16, PROCESSORS}, {97, most_shared_bytes()},
    {75, capability() / 10}, {76, capability() % 10},
  };
  require(known.count(attribute), NOT_SUPPORTED, "the stand-in lacks that attribute");
  *value = known.at(attribute);
})
int cuDevicePrimaryCtxRetain(long *primary, int card) { return *primary = card + 1, 0; }
int cuCtxSetCurrent(long chosen) { return context = chosen, 0; }
BOTH(cuCtxGetDevice, hipGetDevice, (int *card), { *card = context ? context - 1 : 0; })

/* The cards, as HIP describes them */

int hipRuntimeGetVersion(int *version) { return *version = 60300000 + SOURCES_DIGEST, 0; }
int hipGetDeviceCount(int *count) { return *count = cards(), cards() ? 0 : NO_DEVICE; }
int hipSetDevice(int card) { return card < cards() ? cuCtxSetCurrent(card + 1) : INVALID_DEVICE; }
int hipDeviceGetPCIBusId(char *id, int room, int card) { return cuDeviceGetPCIBusId(id, room, card); }
/* These are the offsets of hipDeviceProp_t's fields since ROCm 6. */
int hipGetDevicePropertiesR0600(char *facts, int)
{
  strcpy(facts, "Stand-in");
  *(size_t *)(facts + 288) = CARD_BYTES;
  *(size_t *)(facts + 296) = most_shared_bytes();
  *(int *)(facts + 320) = MOST_THREADS;
  *(int *)(facts + 388) = PROCESSORS;
  strcpy(facts + 1160, "gfx90a:sramecc+:xnack-");
  return 0;
}

/* Memory. A full heap is no misuse, so it is not counted as a refusal. */

BOTH(cuMemGetInfo, hipMemGetInfo, (size_t *free, size_t *all), { *free = Heap::room() - on_card.used, *all = CARD_BYTES; })
int cuMemAlloc(char **start, size_t bytes)
{
  return answer(__func__, true, [&] { *start = on_card.allocate(bytes); }) ?: *start ? 0 : OUT_OF_MEMORY;
}
int cuMemHostAlloc(char **start, size_t bytes, unsigned)
{
  return answer(__func__, true, [&] { *start = pinned.allocate(bytes); }) ?: *start ? 0 : OUT_OF_MEMORY;
}
int hipMalloc(char **start, size_t bytes) { return cuMemAlloc(start, bytes); }
int hipHostMalloc(char **start, size_t bytes, unsigned flags) { return cuMemHostAlloc(start, bytes, flags); }
BOTH(cuMemFree, hipFree, (char *start), { on_card.free(start); })
BOTH(cuMemFreeHost, hipHostFree, (char *start), { pinned.free(start); })

#define COPY char *to, const char *from, size_t bytes
#define FILL char *to, unsigned char byte, size_t bytes
BOTH(cuMemcpyHtoD, hipMemcpyHtoD, (COPY), { upload(stream_of(0), to, from, bytes, false); })
BOTH(cuMemcpyDtoH, hipMemcpyDtoH, (COPY), { download(stream_of(0), to, from, bytes, false); })
BOTH(cuMemcpyDtoD, hipMemcpyDtoD, (COPY), { copy_on_card(stream_of(0), to, from, bytes); })
BOTH(cuMemsetD8, hipMemsetD8, (FILL), { fill(stream_of(0), to, byte, bytes); })
BOTH(cuMemcpyHtoDAsync, hipMemcpyHtoDAsync, (COPY, Handle stream), { upload(stream_of(stream), to, from, bytes, true); })
BOTH(cuMemcpyDtoHAsync, hipMemcpyDtoHAsync, (COPY, Handle stream), { download(stream_of(stream), to, from, bytes, true); })
BOTH(cuMemcpyDtoDAsync, hipMemcpyDtoDAsync, (COPY, Handle stream), { copy_on_card(stream_of(stream), to, from, bytes); })
BOTH(cuMemsetD8Async, hipMemsetD8Async, (FILL, Handle stream), { fill(stream_of(stream), to, byte, bytes); })

/* Kernels */

BOTH(cuModuleLoadData, hipModuleLoadData, (Handle *module, const Elf64_Ehdr *image), { *module = modules.add(load(image)); })
BOTH(cuModuleGetFunction, hipModuleGetFunction, (Handle *function, Handle module, const char *name), {
  auto kernel = (const Kernel *)dlsym(modules[module], (std::string("stand_in_kernel_") + name).c_str());
  require(kernel, NOT_FOUND, "the module has no such kernel");
  *function = functions.add({name, kernel, (is_cuda ? UNASKED_SHARED_BYTES : most_shared_bytes()) - static_bytes(kernel)});
})
ANYWHERE(cuFuncSetAttribute, (Handle handle, int attribute, int bytes), {
  Function &function = functions[handle];
  require(attribute == 8, NOT_SUPPORTED, "the stand-in knows only the most dynamic shared memory");
  require(bytes >= 0 && bytes + static_bytes(function.kernel) <= most_shared_bytes(), INVALID_VALUE,
          "no block has so much shared memory");
  function.most_pool_bytes = bytes;
})
BOTH(cuLaunchKernel, hipModuleLaunchKernel,
     (Handle function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned threads_y, unsigned threads_z,
      unsigned pool_bytes, Handle stream, void **arguments, void **extra), {
  require(threads_y == 1 && threads_z == 1 && !extra, NOT_SUPPORTED, "the stand-in has only flat blocks, and no `extra`");
  launch(functions[function], {{x, y, z}, threads, pool_bytes}, stream_of(stream), arguments);
})

/* Streams and events */

BOTH(cuCtxSynchronize, hipDeviceSynchronize, (), {
  for (Stream &stream : every_stream)
    stream.must_not_capture();
  waits++;
  run_every_stream();
})
BOTH(cuCtxGetStreamPriorityRange, hipDeviceGetStreamPriorityRange, (int *least, int *most), { *least = 0, *most = -1; })
BOTH(cuStreamCreateWithPriority, hipStreamCreateWithPriority, (Handle *stream, unsigned flags, int priority), {
  require(flags == 1, NOT_SUPPORTED, "the stand-in has no streams that wait for the default one");
  *stream = streams.add(&every_stream.emplace_back());
  every_stream.back().priority = priority;
})
BOTH(cuStreamGetPriority, hipStreamGetPriority, (Handle stream, int *priority), { *priority = stream_of(stream).priority; })
BOTH(cuStreamDestroy, hipStreamDestroy, (Handle stream), { streams.destroy(stream); })
BOTH(cuStreamSynchronize, hipStreamSynchronize, (Handle stream), { wait_for(stream_of(stream)); })
BOTH(cuStreamWaitEvent, hipStreamWaitEvent, (Handle stream, Handle event, unsigned), {
  stream_of(stream).must_not_capture();
  if (auto mark = events[event].mark)
    stream_of(stream).add([mark] { mark->reach(); });
})

BOTH(cuEventCreate, hipEventCreateWithFlags, (Handle *event, unsigned flags), { *event = events.add({!(flags & 2), nullptr}); })
BOTH(cuEventDestroy, hipEventDestroy, (Handle event), { events.destroy(event); })
BOTH(cuEventRecord, hipEventRecord, (Handle event, Handle handle), {
  Stream &stream = stream_of(handle);
  stream.must_not_capture();
  auto mark = events[event].mark = std::make_shared<Mark>(Mark{&stream, stream.given() + 1, 0});
  stream.add([mark] { mark->ms = now_ms(); });
})
BOTH(cuEventSynchronize, hipEventSynchronize, (Handle event), {
  waits++;
  if (auto mark = events[event].mark)
    mark->reach();
})
BOTH(cuEventElapsedTime, hipEventElapsedTime, (float *ms, Handle first, Handle last), {
  for (const Event &event : {events[first], events[last]}) {
    require(event.mark && event.is_timed, INVALID_HANDLE, "the event was not recorded with a time");
    require(event.mark->ms, NOT_READY, "nothing has waited for the event");
  }
  *ms = events[last].mark->ms - events[first].mark->ms;
})

/* Graphs */

BOTH(cuStreamBeginCapture, hipStreamBeginCapture, (Handle handle, int), {
  Stream &stream = *streams[handle];
  require(!stream.is_capturing, ILLEGAL_STATE, "the stream is being captured already");
  stream.is_capturing = true, stream.capture_is_spoilt = false;
  stream.capture.clear();
})
BOTH(cuStreamEndCapture, hipStreamEndCapture, (Handle handle, Handle *graph), {
  Stream &stream = *streams[handle];
  require(stream.is_capturing, ILLEGAL_STATE, "the stream is not being captured");
  stream.is_capturing = false;
  require(!stream.capture_is_spoilt, CAPTURE_INVALIDATED, "a call in the capture was refused");
  *graph = captures.add(stream.capture);
})
BOTH(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, (Handle *ready, Handle graph, unsigned long), {
  *ready = ready_graphs.add(std::make_shared<Graph>(captures[graph]));
  graphs++;
})
BOTH(cuGraphLaunch, hipGraphLaunch, (Handle ready, Handle stream), {
  stream_of(stream).add([graph = ready_graphs[ready]] {
    for (const Work &work : *graph)
      if (!fault)
        work();
  });
  replays++;
})
BOTH(cuGraphDestroy, hipGraphDestroy, (Handle graph), { captures.destroy(graph); })
BOTH(cuGraphExecDestroy, hipGraphExecDestroy, (Handle ready), {
  require(is_cuda || ready_graphs[ready].use_count() == 1, ILLEGAL_STATE, "HIP does not promise to finish a destroyed graph");
  ready_graphs.destroy(ready);
})

/* What the host has asked for so far. A test may call this through ctypes. */
const char *stand_in_counts()
{
  static char line[256];
  snprintf(line, sizeof line, "%ld waits, %ld copies, %ld fills, %ld launched, %ld captured, %ld graphs, %ld replays, %ld refused",
           waits, copies, fills, launched, captured, graphs, replays, refused);
  return line;
}

__attribute__((destructor)) static void report() { fprintf(stderr, "stand-in: %s\n", stand_in_counts()); }

/* cuda.bindings finds every other call through this one. */
int cuGetProcAddress_v2(const char *name, void **call, int, unsigned long, void *)
{
  Dl_info library;
  dladdr((void *)report, &library);
  *call = dlsym(dlopen(library.dli_fname, RTLD_NOW), name);
  return *call ? 0 : NOT_FOUND;
}

}
