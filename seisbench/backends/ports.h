/* Sources and receivers, for the back ends that write C. Each defines EACH_ROW_AT_ONCE. */
void accumulate(const struct sparse *m, void *target, const void *source)
{
  real *restrict to = target;
  const real *restrict from = source, *weight = m->weight;
  const long rows = m->rows, *row = m->row, *start = m->start, *column = m->column;
  EACH_ROW_AT_ONCE
  for (long r = 0; r < rows; r++) {
    real sum = 0;
    for (long j = start[r]; j < start[r + 1]; j++)
      sum += weight[j] * from[column[j]];
    to[row[r]] += sum;
  }
}
