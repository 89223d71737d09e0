/* A stand-in for NVIDIA's driver. It refuses a dead handle, a call without a context, a launch of
   the wrong shape and an event in a capture, as the real one does. Of the kernels, it runs only
   set_clock. At exit it says what it was asked to do. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum kind { MODULE = 1, FUNCTION, STREAM, EVENT, GRAPH, READY_GRAPH };
typedef struct { enum kind kind; int capturing, sets_clock; } handle;

static __thread void *context;
static long launches, captured, graphs, replays, refusals;

#define REFUSE_IF(wrong, code) if (wrong) return refusals++, code;
#define IN_CONTEXT REFUSE_IF(!context, 201)
#define ALIVE(h, wanted) REFUSE_IF(!h || h->kind != wanted, 400)
#define CALL(name) int stand_in_##name
#define COPY(name) CALL(name)(void *to, void *from, size_t n) { IN_CONTEXT memcpy(to, from, n); return 0; }
#define DESTROY(name, wanted) CALL(name)(handle *h) { ALIVE(h, wanted) h->kind = 0; return 0; }

static int make(handle **h, enum kind kind)
{
  IN_CONTEXT
  *h = calloc(1, sizeof **h);
  (*h)->kind = kind;
  return 0;
}

CALL(cuInit)(unsigned flags) { return 0; }
CALL(cuDeviceGetCount)(int *count) { *count = getenv("TWO_CARDS") ? 2 : 1; return 0; }
CALL(cuDeviceGet)(int *device, int number) { *device = number; return 0; }
CALL(cuDeviceGetUuid)(char *uuid, int device) { memset(uuid, 1 + device, 16); return 0; }
CALL(cuDeviceGetName)(char *name, int room, int device) { strcpy(name, "Stand-in"); return 0; }
CALL(cuDeviceGetPCIBusId)(char *id, int room, int device) { strcpy(id, "0000:01:00.0"); return 0; }
CALL(cuDeviceTotalMem)(size_t *bytes, int device) { *bytes = 8ul << 30; return 0; }
CALL(cuDeviceGetAttribute)(int *value, int which, int device)
{
  /* Threads and shared memory of a block, multiprocessors, and the major compute capability. */
  *value = which == 1 ? 1024 : which == 97 ? 232448 : which == 16 ? 132 : which == 75 ? 9 : 0;
  return 0;
}
CALL(cuDevicePrimaryCtxRetain)(void **own, int device) { *own = &launches; return 0; }
CALL(cuCtxSetCurrent)(void *own) { context = own; return 0; }
CALL(cuCtxSynchronize)(void) { IN_CONTEXT return 0; }
CALL(cuCtxGetStreamPriorityRange)(int *least, int *most) { *least = 0, *most = -5; return 0; }

CALL(cuMemAlloc)(void **p, size_t n) { IN_CONTEXT REFUSE_IF(!n, 1) return posix_memalign(p, 256, n); }
CALL(cuMemGetInfo)(size_t *free, size_t *all) { IN_CONTEXT *free = 1ul << 30; *all = 8ul << 30; return 0; }
CALL(cuMemHostAlloc)(void **p, size_t n, unsigned flags) { return stand_in_cuMemAlloc(p, n); }
CALL(cuMemFree)(void *p) { IN_CONTEXT free(p); return 0; }
CALL(cuMemFreeHost)(void *p) { return stand_in_cuMemFree(p); }
CALL(cuMemsetD8)(void *p, unsigned char byte, size_t n) { IN_CONTEXT memset(p, byte, n); return 0; }
COPY(cuMemcpyHtoD) COPY(cuMemcpyDtoH) COPY(cuMemcpyDtoD) COPY(cuMemcpyHtoDAsync) COPY(cuMemcpyDtoHAsync)

CALL(cuModuleLoadData)(handle **h, char *image) { REFUSE_IF(memcmp(image, "\177ELF", 4), 200) return make(h, MODULE); }
CALL(cuModuleGetFunction)(handle **h, handle *module, char *name)
{
  ALIVE(module, MODULE)
  make(h, FUNCTION);
  (*h)->sets_clock = !strcmp(name, "set_clock");
  return 0;
}
CALL(cuFuncSetAttribute)(handle *function, int which, int value) { ALIVE(function, FUNCTION) return 0; }
CALL(cuLaunchKernel)(handle *function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned ty,
                     unsigned tz, unsigned shared, handle *stream, long **arguments, void **extra)
{
  ALIVE(function, FUNCTION) ALIVE(stream, STREAM)
  REFUSE_IF(!x || !y || !z || y > 65535 || z > 65535 || threads > 1024 || *arguments[0] % 256, 1)
  if (function->sets_clock)
    *(long *)*arguments[0] = *arguments[1];
  ++*(stream->capturing ? &captured : &launches);
  return 0;
}

CALL(cuStreamCreateWithPriority)(handle **h, unsigned flags, int priority) { return make(h, STREAM); }
CALL(cuStreamSynchronize)(handle *stream) { ALIVE(stream, STREAM) REFUSE_IF(stream->capturing, 900) return 0; }
CALL(cuStreamWaitEvent)(handle *stream, handle *event, unsigned flags) { ALIVE(stream, STREAM) ALIVE(event, EVENT) return 0; }
CALL(cuEventCreate)(handle **h, unsigned flags) { return make(h, EVENT); }
CALL(cuEventRecord)(handle *event, handle *stream) { ALIVE(event, EVENT) ALIVE(stream, STREAM) REFUSE_IF(stream->capturing, 900) return 0; }
CALL(cuEventSynchronize)(handle *event) { ALIVE(event, EVENT) return 0; }
CALL(cuEventElapsedTime)(float *ms, handle *first, handle *last) { ALIVE(first, EVENT) ALIVE(last, EVENT) *ms = 1; return 0; }
CALL(cuStreamBeginCapture)(handle *stream, int mode) { ALIVE(stream, STREAM) stream->capturing = 1; return 0; }
CALL(cuStreamEndCapture)(handle *stream, handle **h) { ALIVE(stream, STREAM) stream->capturing = 0; return make(h, GRAPH); }
CALL(cuGraphInstantiateWithFlags)(handle **h, handle *graph, long flags) { ALIVE(graph, GRAPH) graphs++; return make(h, READY_GRAPH); }
CALL(cuGraphLaunch)(handle *graph, handle *stream) { ALIVE(graph, READY_GRAPH) ALIVE(stream, STREAM) replays++; return 0; }
DESTROY(cuStreamDestroy, STREAM) DESTROY(cuEventDestroy, EVENT)
DESTROY(cuGraphDestroy, GRAPH) DESTROY(cuGraphExecDestroy, READY_GRAPH)

__attribute__((destructor)) static void report(void)
{
  fprintf(stderr, "stand-in: %ld launched, %ld captured, %ld graphs, %ld replays, %ld refused\n",
          launches, captured, graphs, replays, refusals);
}

/* cuda.bindings finds every other call through this one. */
int cuGetProcAddress_v2(const char *name, void **call, int version, long flags, void *status)
{
  char own_name[200];
  Dl_info library;
  dladdr(report, &library);
  snprintf(own_name, sizeof own_name, "stand_in_%s", name);
  *call = dlsym(dlopen(library.dli_fname, RTLD_NOW), own_name);
  return *call ? 0 : 500;
}
