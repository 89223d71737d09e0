/* The time loop of the back ends that write C: a table of actions, done in turn at each step. It follows
   halos.c, and compiled_loops.py fills in the table. */

enum kind { SAMPLE, INJECT, SWAP, RECALL, COMPUTE, START, FINISH };
enum timer { SOURCES, RECEIVERS, PACK, WAIT, UNPACK };  /* one for each stage follows */

struct stage { stage_function *update; int block[2][3], timer; };

struct action {
  int kind;
  int array, other;  /* `other` is a swap's second array, or a memo's place in a step's history */
  struct box box;
  const struct port *port;
  const struct stage *stage;
  struct round *round;
};

struct loop {
  const struct action *action;
  int actions, backwards;
  const struct loop *between;  /* if set, it takes the steps between snapshots */
};

struct state {
  struct run run;
  struct primitives primitives;
  double *timer;
  void **history;  /* the memos of each snapshot of a call, in turn */
  int every;       /* the steps from one snapshot to the next */
  int memos, arrays, timers;
};

/* `in_call` counts the steps from the call's earliest. */
static void rearrange(struct state *s, const struct action *a, long in_call)
{
  void **array = s->run.array, *was = array[a->array];
  if (a->kind == RECALL) {
    array[a->array] = s->history[in_call / s->every * s->memos + a->other];
  } else {
    array[a->array] = array[a->other];
    array[a->other] = was;
  }
}

/* Adds the time since the last lap to a timer, so that none goes uncounted. */
#define LAP(which) do { const double t = now(); s->timer[which] += t - lap; lap = t; } while (0)

/* Takes the steps from `first` up to, but without, `last`. */
void take_steps(struct state *s, const struct loop *loop, long first, long last, int listening)
{
  const struct primitives *do_ = &s->primitives;
  void **array = s->run.array;
  double lap = now();
  for (long done = 0; done < last - first; done++) {
    const long step = loop->backwards ? last - 1 - done : first + done;
    const struct loop *own = loop->between && (step - first) % s->every ? loop->between : loop;
    for (const struct action *a = own->action; a < own->action + own->actions; a++)
      switch (a->kind) {
      case SAMPLE:
        if (listening && a->port->points) {
          do_->sample(a->port, array[a->array], a->port->trace + step * a->port->step_bytes);
          LAP(RECEIVERS);
        }
        break;
      case INJECT:
        if (a->port->points) {
          do_->inject(a->port, array[a->array], a->port->trace + step * a->port->step_bytes);
          LAP(SOURCES);
        }
        break;
      case SWAP:
      case RECALL:
        rearrange(s, a, step - first);
        break;
      case COMPUTE:
        s->run.block = a->stage->block;
        s->run.in_flight = a->round;
        s->run.poll = a->round ? poll_round : 0;
        a->stage->update(&s->run, a->box);
        LAP(a->stage->timer);
        break;
      case START:
        start_receiving(a->round, array);
        LAP(WAIT);
        pack(do_, a->round, array);
        LAP(PACK);
        start_sending(a->round, array);
        LAP(WAIT);
        break;
      case FINISH:
        wait_for(a->round);
        LAP(WAIT);
        unpack(do_, a->round, array);
        LAP(UNPACK);
        break;
      }
  }
}
