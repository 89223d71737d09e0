/* Small kernels that show what a driver does with a launch. This follows spellings.h. */

KERNEL echo(GLOBAL double *out, int a, float b, double c, long d)
{
  if (THREAD == 0)
    out[0] = a, out[1] = b, out[2] = c, out[3] = d;
}

KERNEL count_blocks(GLOBAL double *out)
{
  if (THREAD == THREADS - 1)
    out[BLOCK(x, 0) + 5 * (BLOCK(y, 1) + 3 * BLOCK(z, 2))] += 1;
}

KERNEL reverse(GLOBAL double *values, int barriers)
{
  SHARED double all[THREADS];
  all[THREAD] = values[THREAD];
  if (barriers == 2 && THREAD % 2)
    BARRIER();
  else if (barriers)
    BARRIER();
  values[THREAD] = all[THREADS - 1 - THREAD];
}

KERNEL copy_cell(GLOBAL real *values, int from)
{
  *(GLOBAL cell *)values = *(GLOBAL cell *)(values + from);
}

#if __CUDA_ARCH__
/* Each thread copies three values, in two groups and one that stays open, and sees which are there. */
KERNEL fetch(double *seen, const double *from, int groups_left)
{
  extern __shared__ int4 shared_pool[];
  double *own = (double *)shared_pool + 3 * THREAD;
  for (int n = 0; n < 3; n++) {
    own[n] = 0;
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
                 :: "r"((unsigned)__cvta_generic_to_shared(own + n)), "l"(from + n), "n"(8) : "memory");
    if (n < 2)
      asm volatile("cp.async.commit_group;" ::: "memory");
  }
  if (groups_left == 0)
    asm volatile("cp.async.wait_group %0;" :: "n"(0) : "memory");
  if (groups_left == 1)
    asm volatile("cp.async.wait_group %0;" :: "n"(1) : "memory");
  __syncthreads();
  for (int n = 0; n < 3; n++)
    seen[n] = own[n];
}

KERNEL fetch_wide(double *from)
{
  extern __shared__ int4 shared_pool[];
  asm volatile("prefetch.global.L2 [%0];" :: "l"(from));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
               :: "r"((unsigned)__cvta_generic_to_shared(shared_pool + THREAD)), "l"(from) : "memory");
}
#endif
