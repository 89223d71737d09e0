/* Takes floats through each width of narrow.h, and writes what was stored and what came back. */
#include <stdio.h>
enum { COUNT = 1 << 16 };
static float given[COUNT], back[3][COUNT];
static wave stored[COUNT];

#define THROUGH(n) \
  for (int i = 0; i < COUNT; i += n) { \
    SET_WAVES_##n(stored + i, COPY_OF(float, n, given + i)); \
    const floats_##n rows[2] = {WAVES_##n(stored + i), MEDIA_##n((medium *)stored + i)}; \
    memcpy(back[0] + i, rows, sizeof *rows); \
    memcpy(back[1] + i, rows + 1, sizeof *rows); \
  } \
  fwrite(back, sizeof back, 1, stdout)

int main(void)
{
  if (!fread(given, sizeof given, 1, stdin))
    return 1;
  for (int i = 0; i < COUNT; i++) {
    set_wave(stored + i, given[i]);
    back[2][i] = wave_at(stored + i);
  }
  THROUGH(4);
  THROUGH(8);
  THROUGH(16);
}
