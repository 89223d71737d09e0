/* What a compiled kernel and the stand-in's library know of each other. */
#pragma once

namespace stand_in {

struct Triple { unsigned x, y, z; };

/* The thread block that is running, and what its threads may ask of the card. */
struct Block {
  Triple thread, index;
  char *pool;  /* its dynamic shared memory */
  void (*barrier)(int line);
  unsigned (*shared_address)(const void *generic);
  void (*start_copy)(unsigned shared_address, const void *from, unsigned bytes);
  void (*commit_copies)();
  void (*await_copies)(unsigned groups_left);
};

struct Parameter { unsigned bytes; bool is_pointer; };

/* A module exports one of these for each kernel, as `stand_in_kernel_NAME`. */
struct Kernel {
  void (*run)(const unsigned long *arguments);  /* each in a word of its own */
  const Parameter *parameters;
  unsigned parameter_count, most_threads;
  char *shared, *shared_end;  /* the static shared memory of its module */
  const Block **block;        /* where its module looks for the running block */
};

}
