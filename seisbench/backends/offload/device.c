/* What the harness does on a device outside a kernel. It follows offload.h. */

#ifdef _OPENACC
int device_count(void) { return acc_get_num_devices(DEVICE_TYPE); }
void device_choose(int number) { acc_set_device_num(number, DEVICE_TYPE); }
void *device_allocate(size_t bytes) { return acc_malloc(bytes); }
void device_free(void *address) { acc_free(address); }
#define ON_DEVICE() acc_on_device(DEVICE_TYPE)
#else
int device_count(void) { return omp_get_num_devices(); }
void device_choose(int number) { omp_set_default_device(number); }
void *device_allocate(size_t bytes) { return omp_target_alloc(bytes, omp_get_default_device()); }
void device_free(void *address) { omp_target_free(address, omp_get_default_device()); }
#define ON_DEVICE() !omp_is_initial_device()
#endif

void device_upload(void *to, void *from, size_t bytes) { to_device(to, from, bytes); }
void device_download(void *to, void *from, size_t bytes) { to_host(to, from, bytes); }

/* Copies, or zeroes where `from` is null. */
void device_fill(unsigned *to, const unsigned *from, size_t bytes)
{
  const long words = bytes / sizeof *to;
  if (from) {
    IN_PARALLEL(1, to, from)
    for (long word = 0; word < words; word++)
      to[word] = from[word];
  } else {
    IN_PARALLEL(1, to)
    for (long word = 0; word < words; word++)
      to[word] = 0;
  }
}

/* Whether a kernel really runs on the device. Without one, gcc and clang quietly use the host. */
int device_works(void)
{
  int seen[2] = {0, 0}, *answer = device_count() > 0 ? (int *)device_allocate(sizeof seen) : NULL;
  if (!answer)
    return 0;
  IN_PARALLEL(1, answer)
  for (int n = 0; n < 2; n++)
    answer[n] = ON_DEVICE() ? 41 + n : 0;
  to_host(seen, answer, sizeof seen);
  device_free(answer);
  return seen[0] == 41 && seen[1] == 42;
}
