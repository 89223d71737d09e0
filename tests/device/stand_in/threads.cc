/* A block's threads are fibres. Each runs alone until it meets a barrier, so it is as far ahead of
   the others as any card would let it get. An asynchronous copy lands only when it is awaited. */
#include "threads.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <vector>

namespace stand_in {
namespace {

constexpr size_t FENCE = 1 << 20, STACK_BYTES = 1 << 18, MOST_POOL_BYTES = 1 << 18;
constexpr unsigned MOST_THREADS = 1024;

/* GCC's own jumps change stacks in a few instructions, where swapcontext makes a system call. They
   may not start and end in one function. */
typedef void *Place[5];
[[noreturn, gnu::noinline]] void go_to(Place place) { __builtin_longjmp(place, 1); }

struct Copy { char *to; const void *from; unsigned bytes, group; };

struct Thread {
  Place at_barrier;
  unsigned groups;  /* of copies, that it has committed */
  std::vector<Copy> copies;
};

/* The launch that is running. The driver's lock lets only one run at a time. */
const Kernel *kernel;
const unsigned long *arguments;
Shape shape;
Block block;
Fault fault;

Thread threads[MOST_THREADS];
Place host, fibre_starts[MOST_THREADS];
unsigned fibres_made, fibres_used, threads_started;
/* The threads that have passed the last barrier, and those that wait at the next. */
std::vector<unsigned> released, waiting;
size_t resumed;
int barrier_line;
bool backwards;

[[noreturn]] void fail(int code, const char *cause)
{
  fault = {code, cause};
  go_to(host);
}

/* Leaves this fibre for the next thread that can run, or for the host once all have ended. */
[[noreturn]] void pass_on()
{
  if (threads_started < shape.threads)
    go_to(fibre_starts[fibres_used++]);
  if (resumed == released.size()) {
    released.swap(waiting);
    waiting.clear();
    resumed = 0;
  }
  if (released.empty())
    go_to(host);
  block.thread.x = released[resumed++];
  go_to(threads[block.thread.x].at_barrier);
}

/* A thread that ends without a barrier leaves its stack to the next. */
void fibre()
{
  if (!__builtin_setjmp(fibre_starts[fibres_made]))
    go_to(host);
  while (threads_started < shape.threads) {
    block.thread.x = backwards ? shape.threads - 1 - threads_started : threads_started;
    threads_started++;
    threads[block.thread.x].copies.clear();
    threads[block.thread.x].groups = 0;
    kernel->run(arguments);
  }
  pass_on();
}

void make_fibre()
{
  ucontext_t context;
  getcontext(&context);
  context.uc_link = nullptr;
  context.uc_stack.ss_sp = fenced(STACK_BYTES);
  /* Stacks of one size would all fall in the same few sets of the cache. */
  context.uc_stack.ss_size = STACK_BYTES - fibres_made % 128 * 576;
  makecontext(&context, fibre, 0);
  if (!__builtin_setjmp(host))
    setcontext(&context);
  fibres_made++;
}

void barrier(int line)
{
  if (!waiting.empty() && line != barrier_line)
    fail(LAUNCH_FAILED, "a block's threads wait at different barriers");
  barrier_line = line;
  waiting.push_back(block.thread.x);
  if (!__builtin_setjmp(threads[block.thread.x].at_barrier))
    pass_on();
}

/* Shared addresses count through the static memory, and from this one on through the pool. */
constexpr unsigned POOL_ADDRESS = 1 << 24;

unsigned shared_address(const void *generic)
{
  const char *address = (const char *)generic;
  const bool is_static = address >= kernel->shared && address < kernel->shared_end;
  return is_static ? address - kernel->shared : address - block.pool + POOL_ADDRESS;
}

void start_copy(unsigned address, const void *from, unsigned bytes)
{
  const bool is_static = address < POOL_ADDRESS;
  char *to = is_static ? kernel->shared + address : block.pool + (address - POOL_ADDRESS);
  if (to + bytes > (is_static ? kernel->shared_end : block.pool + shape.pool_bytes))
    fail(ILLEGAL_ADDRESS, "cp.async writes outside shared memory");
  if (((size_t)to | (size_t)from) % bytes)
    fail(MISALIGNED_ADDRESS, "cp.async is misaligned");
  *(const volatile char *)from;  /* A copy that is never awaited must have a source too. */
  memset(to, POISON, bytes);
  Thread &thread = threads[block.thread.x];
  thread.copies.push_back({to, from, bytes, thread.groups});
}

void commit_copies() { threads[block.thread.x].groups++; }

void await_copies(unsigned groups_left)
{
  Thread &thread = threads[block.thread.x];
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group + groups_left < thread.groups; ++copy)
    memcpy(copy->to, copy->from, copy->bytes);
  thread.copies.erase(thread.copies.begin(), copy);
}

void run_block()
{
  if (kernel->shared)
    memset(kernel->shared, POISON, kernel->shared_end - kernel->shared);
  memset(block.pool, POISON, shape.pool_bytes);
  released.clear();
  waiting.clear();
  fibres_used = threads_started = resumed = 0;
  backwards = !backwards;  /* A race may show in only one order. */
  if (!__builtin_setjmp(host))
    pass_on();
}

/* While one of these lasts, a fault ends the launch and not the process. */
class Traps {
  static constexpr int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP};
  struct sigaction before[4];

  static void caught(int signal)
  {
    if (signal == SIGSEGV || signal == SIGBUS)
      fail(ILLEGAL_ADDRESS, "an access lies outside its allocation, or outside shared memory");
    fail(MISALIGNED_ADDRESS, "an access is misaligned");  /* The sanitiser traps. */
  }

public:
  Traps()
  {
    struct sigaction ours = {};
    ours.sa_handler = caught;
    ours.sa_flags = SA_NODEFER;
    for (int n = 0; n < 4; n++)
      sigaction(signals[n], &ours, &before[n]);
  }
  ~Traps()
  {
    for (int n = 0; n < 4; n++)
      sigaction(signals[n], &before[n], nullptr);
  }
};

/* While one of these lasts, denormals are flushed, as the compilers' flags ask. */
class Flushing {
#ifdef __aarch64__
  const unsigned before = __builtin_aarch64_get_fpcr(), flushing = 1 << 24;
  static void set(unsigned mode) { __builtin_aarch64_set_fpcr(mode); }
#else
  const unsigned before = __builtin_ia32_stmxcsr(), flushing = 0x8040;
  static void set(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#endif

public:
  Flushing() { set(before | flushing); }
  ~Flushing() { set(before); }
};

size_t rounded_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }
size_t in_pages(size_t bytes) { return rounded_up(bytes, 1 << 16); }

}

Fault run(const Kernel &launched, const Shape &its_shape, const unsigned long *its_arguments)
{
  static char *const pool_end = fenced(MOST_POOL_BYTES) + MOST_POOL_BYTES;
  kernel = &launched, shape = its_shape, arguments = its_arguments, fault = {};
  char *pool = pool_end - rounded_up(shape.pool_bytes, 16);
  block = {{}, {}, pool, barrier, shared_address, start_copy, commit_copies, await_copies};
  *kernel->block = &block;
  while (fibres_made < shape.threads)
    make_fibre();

  const Traps traps;
  const Flushing flushing;
  for (unsigned z = 0; z < shape.blocks.z; z++)
    for (unsigned y = 0; y < shape.blocks.y; y++)
      for (unsigned x = 0; x < shape.blocks.x && !fault.code; x++) {
        block.index = {x, y, z};
        run_block();
      }
  return fault;
}

char *fenced(size_t bytes)
{
  const size_t inside = in_pages(bytes);
  char *all = (char *)mmap(nullptr, inside + 2 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (all == MAP_FAILED || mprotect(all + FENCE, inside, PROT_READ | PROT_WRITE))
    return nullptr;
  return all + FENCE + inside - bytes;
}

void free_fenced(char *start, size_t bytes)
{
  munmap(start + bytes - in_pages(bytes) - FENCE, in_pages(bytes) + 2 * FENCE);
}

}
