/* The halo exchange of the back ends that write C, on persistent requests. It follows run.h. */
#include <time.h>

static double now(void)
{
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

struct primitives {
  port_function *sample, *inject;
  box_function *sample_box, *inject_box;
  move_function *move_piece;
  copy_function *copy_to_host, *copy_to_device;
};

/* One that has no `packed` travels in place: its piece is one stretch of an array. */
struct message {
  const struct piece *piece;
  long pieces, values, bytes;
  void *packed;  /* where kernels run */
  void *staged;  /* on the host; null where MPI can reach `packed` */
  int peer, tag;  /* a negative peer is absent: its message is packed or unpacked, but goes nowhere */
};

/* Messages that are in flight together: those to receive, then those to send. */
struct round {
  const struct message *message;
  void *request, *status, *comm;
  int receives, sends;
  long times;
  double to_host_s, to_device_s;
};

static void move_pieces(const struct primitives *do_, const struct message *m, void **array,
                        int packing)
{
  for (const struct piece *p = m->piece; m->packed && p < m->piece + m->pieces; p++)
    do_->move_piece(p, array[p->array], m->packed, packing);
}

static void pack(const struct primitives *do_, struct round *r, void **array)
{
  r->times++;
  for (const struct message *m = r->message + r->receives; m < r->message + r->receives + r->sends; m++) {
    move_pieces(do_, m, array, 1);
    if (m->staged) {
      const double start = now();
      do_->copy_to_host(m->staged, m->packed, m->bytes);
      r->to_host_s += now() - start;
    }
  }
}

static void unpack(const struct primitives *do_, struct round *r, void **array)
{
  for (const struct message *m = r->message; m < r->message + r->receives; m++) {
    if (m->staged) {
      const double start = now();
      do_->copy_to_device(m->packed, m->staged, m->bytes);
      r->to_device_s += now() - start;
    }
    move_pieces(do_, m, array, 0);
  }
}

#ifdef WITH_MPI
#include <mpi.h>

int has_mpi(void) { return 1; }
long request_bytes(void) { return sizeof(MPI_Request); }
long status_bytes(void) { return sizeof(MPI_Status); }

static MPI_Datatype type_of(const struct message *m)
{
  const long size = m->bytes / m->values;
  return size == 2 ? MPI_UINT16_T : size == 4 ? MPI_FLOAT : MPI_DOUBLE;
}

static int peer_of(const struct message *m) { return m->peer < 0 ? MPI_PROC_NULL : m->peer; }

void open_round(struct round *r)
{
  MPI_Request *request = r->request;
  for (int n = 0; n < r->receives + r->sends; n++) {
    const struct message *m = r->message + n;
    void *buffer = m->staged ? m->staged : m->packed;
    if (buffer && n < r->receives)
      MPI_Recv_init(buffer, m->values, type_of(m), peer_of(m), m->tag, *(MPI_Comm *)r->comm, request + n);
    else if (buffer)
      MPI_Send_init(buffer, m->values, type_of(m), peer_of(m), m->tag, *(MPI_Comm *)r->comm, request + n);
  }
}

void close_round(struct round *r)
{
  for (int n = 0; n < r->receives + r->sends; n++)
    if (r->message[n].packed)
      MPI_Request_free((MPI_Request *)r->request + n);
}

/* Arrays change places from step to step, so a message in place has no persistent request. */
static void start_message(struct round *r, int n, void **array)
{
  const struct message *m = r->message + n;
  MPI_Request *request = (MPI_Request *)r->request + n;
  if (m->packed) {
    MPI_Start(request);
    return;
  }
  char *place = (char *)array[m->piece->array] + m->piece->start * (m->bytes / m->values);
  if (n < r->receives)
    MPI_Irecv(place, m->values, type_of(m), peer_of(m), m->tag, *(MPI_Comm *)r->comm, request);
  else
    MPI_Isend(place, m->values, type_of(m), peer_of(m), m->tag, *(MPI_Comm *)r->comm, request);
}

static void wait_for(struct round *r) { MPI_Waitall(r->receives + r->sends, r->request, r->status); }

static int poll_round(const struct run *run)
{
  struct round *r = run->in_flight;
  int done;
  MPI_Testall(r->receives + r->sends, r->request, &done, r->status);
  return done;
}

#else  /* A lone process needs no MPI library. It has rounds only in a prediction, with absent peers. */
int has_mpi(void) { return 0; }
long request_bytes(void) { return 0; }
long status_bytes(void) { return 0; }
void open_round(struct round *r) {}
void close_round(struct round *r) {}
static void start_message(struct round *r, int n, void **array) {}
static void wait_for(struct round *r) {}
static int poll_round(const struct run *run) { return 1; }
#endif

static void start_receiving(struct round *r, void **array)
{
  for (int n = 0; n < r->receives; n++)
    start_message(r, n, array);
}

static void start_sending(struct round *r, void **array)
{
  for (int n = r->receives; n < r->receives + r->sends; n++)
    start_message(r, n, array);
}
