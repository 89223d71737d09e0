/* Follows a kernel's text. Reads its arrays, takes each of STAGES once, and writes the arrays. */
#include <stdio.h>

int main(void)
{
  void *array[ARRAYS];
  const size_t slack = 256, bytes = VALUES * sizeof(real);
  for (int n = 0; n < ARRAYS; n++) {
    char *memory = aligned_alloc(64, ROUND_UP(bytes + 2 * slack, 64));
    memset(memory, 0, bytes + 2 * slack);
    array[n] = memory + slack - HALO * sizeof(real);
    if (fread(array[n], bytes, 1, stdin) != 1)
      return 1;
  }
  const int block[2][3] = {{5, 4, NZ}, {5, 4, NZ}};
  const struct run run = {.array = array, .block = block, .dt = DT, .f0 = F0,
                          .origin = HALO * (SX + SY + 1), .patches = {1, 1}};
  stage_function *const stages[] = {STAGES};
  for (size_t n = 0; n < sizeof stages / sizeof *stages; n++)
    stages[n](&run, (struct box){{0, 0, 0}, {NX, NY, NZ}});
  for (int n = 0; n < ARRAYS; n++)
    fwrite(array[n], bytes, 1, stdout);
  fprintf(stderr, "%d", VECTOR_BYTES);
  return 0;
}
