/* Halo exchange between devices. Devito's allocates at every step, and needs a GPU-aware MPI. */
#include <mpi.h>

/* The rim that goes one way, and the halo that is filled from the other. */
struct face {
  long size[3], rim, halo;    /* in points; rim and halo are where they start in an array */
  real *out, *in;             /* on the device */
  real *host_out, *host_in;   /* null where MPI takes device addresses */
  int to, from;
  long times;                 /* exchanged since this was last read */
  double out_s, in_s;         /* spent on staging meanwhile */
};

static void move_face(const struct face *face, real *array, real *packed, int packing)
{
  const long nx = face->size[0], ny = face->size[1], nz = face->size[2];
  IN_PARALLEL(3, array, packed)
  for (long x = 0; x < nx; x++)
    for (long y = 0; y < ny; y++)
      for (long z = 0; z < nz; z++) {
        const long there = (x * ROWS + y) * ROW + z, here = (x * ny + y) * nz + z;
        if (packing)
          packed[here] = array[there];
        else
          array[there] = packed[here];
      }
}

static inline long face_points(const struct face *f) { return f->size[0] * f->size[1] * f->size[2]; }

static void exchange(const struct run *run, struct face *face, int faces, const int *array, int arrays)
{
  const MPI_Comm comm = *(MPI_Comm *)run->comm;
  const MPI_Datatype type = sizeof(real) == sizeof(float) ? MPI_FLOAT : MPI_DOUBLE;
  MPI_Request request[2 * 26];
  MPI_Status status[2 * 26];
  int posted = 0;
  for (struct face *f = face; f < face + faces; f++)
    if (f->from != MPI_PROC_NULL)
      MPI_Irecv(f->host_in ? f->host_in : f->in, arrays * face_points(f), type, f->from, f - face,
                comm, &request[posted++]);
  for (struct face *f = face; f < face + faces; f++) {
    f->times++;
    if (f->to == MPI_PROC_NULL)
      continue;
    const long points = face_points(f);
    for (int a = 0; a < arrays; a++)
      move_face(f, (real *)run->array[array[a]]->data + f->rim, f->out + a * points, 1);
    if (f->host_out) {
      const double start = now();
      to_host(f->host_out, f->out, arrays * points * sizeof(real));
      f->out_s += now() - start;
    }
    MPI_Isend(f->host_out ? f->host_out : f->out, arrays * points, type, f->to, f - face, comm,
              &request[posted++]);
  }
  MPI_Waitall(posted, request, status);
  for (struct face *f = face; f < face + faces; f++) {
    if (f->from == MPI_PROC_NULL)
      continue;
    const long points = face_points(f);
    if (f->host_in) {
      const double start = now();
      to_device(f->in, f->host_in, arrays * points * sizeof(real));
      f->in_s += now() - start;
    }
    for (int a = 0; a < arrays; a++)
      move_face(f, (real *)run->array[array[a]]->data + f->halo, f->in + a * points, 0);
  }
}
