/* Cells of 16-bit values, for mixed precision. This follows tile.h. Such a cell is loaded as whole
   words, and stays packed in its queue. So it takes half the registers, and nothing waits for a load
   in order to convert it. A `kind` is `wave` or `medium`. */
#if MIXED
#if VALUES == 1
VECTOR(packed, unsigned short, 1);
#else
VECTOR(packed, unsigned, VALUES / 2);
#endif

FUNCTION packed zero_packed(void)
{
  packed c;
  EACH(n, (VALUES + 1) / 2) c[n] = 0;
  return c;
}

FUNCTION real wave_in(packed c, int lane) { return from_half(bits_in(c[lane / 2], lane % 2)); }
FUNCTION real medium_in(packed c, int lane) { return (short)bits_in(c[lane / 2], lane % 2); }

#define UNPACKER(kind) \
  FUNCTION cell unpack_##kind(packed c) \
  { \
    cell values; \
    EACH_LANE values[lane] = kind##_in(c, lane); \
    return values; \
  }
UNPACKER(wave)
UNPACKER(medium)

/* The value that lies z points on from the start of the cell at i. */
#define IN_MEMORY(kind, array, i, z) \
  kind##_in(CELL_AT(packed, array, i)[CELL_WITH(z)], (z) & (VALUES - 1))

FUNCTION void store_wave(GLOBAL wave *to, cell value, place p, part t)
{
#if VALUES > 1
  if (p.z >= t.first && p.z + VALUES <= t.end) {
    packed c;
    TO_HALVES(c, value);
    STORE_ONCE(CELL_AT(packed, to, 0), c);
    return;
  }
#endif
  EACH_LANE if (p.z + lane >= t.first && p.z + lane < t.end) set_wave(to + lane, value[lane]);
}
#endif
