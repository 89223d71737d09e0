/* Running one launch of a kernel, and memory in which a stray access shows. */
#pragma once
#include <stddef.h>

#include "block.h"

namespace stand_in {

/* Every byte of memory that holds nothing yet. It makes a NaN in all three precisions. */
constexpr int POISON = 0xff;

/* The codes that CUDA gives a kernel's faults. */
enum { ILLEGAL_ADDRESS = 700, MISALIGNED_ADDRESS = 716, LAUNCH_FAILED = 719 };

struct Fault { int code; const char *cause; };

struct Shape { Triple blocks; unsigned threads, pool_bytes; };

/* Its code is 0 if all went well. */
Fault run(const Kernel &kernel, const Shape &shape, const unsigned long *arguments);

/* Memory between two fences, at which any access faults. It ends just at the second. */
char *fenced(size_t bytes);
void free_fenced(char *start, size_t bytes);

}
