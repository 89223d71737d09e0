/* This follows one of Devito's Operators, whose posix_memalign has been renamed to this function.
   Its temporary arrays then get huge pages, as all other arrays do. */
#undef posix_memalign
int posix_memalign(void **, size_t, size_t);
int madvise(void *, size_t, int);

int on_huge_pages(void **address, size_t alignment, size_t bytes)
{
  enum { PAGE_ANYWHERE = 1 << 16, WORTH_IT = 1 << 22, HUGE_PAGE_ADVICE = 14 };
  const int failed = posix_memalign(address, alignment, bytes);
  if (!failed && bytes >= WORTH_IT) {
    const size_t lead = -(size_t)*address % PAGE_ANYWHERE;
    madvise((char *)*address + lead, bytes - lead, HUGE_PAGE_ADVICE);
  }
  return failed;
}
