/* An outside program for seisbench: the task model of the problem acoustic, in 2-D and 3-D.

     cc -O3 -fopenmp acoustic.c -o acoustic -lm
     seisbench run -P acoustic -so 8 --program ./acoustic

   A 2-D grid is taken as a 3-D one with a single point along its first axis. */
#define _XOPEN_SOURCE 700
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HALO = 8, TAPS = 8, LINE = 4096 };

static const char *job;
static long n[3], stride[3], points, padded, origin, steps, samples;
static int first_axis, reach, has_surface, has_cpml, is_linear;
static double h[3], dt, start, interval;
static float second[3][HALO + 1], *decay[3], *gain[3], *u, *old, *psi[3], *zeta[3];

/* Visits each point, with `p` as its place in a file and `q` as that in an array with halos. */
#define EACH_POINT                                                                               \
  _Pragma("omp parallel for collapse(2)") for (long x = 0; x < n[0]; x++)                        \
    for (long y = 0; y < n[1]; y++)                                                              \
      for (long z = 0, p = (x * n[1] + y) * n[2], q = origin + x * stride[0] + y * stride[1];    \
           z < n[2]; z++, p++, q++)

static void fail(const char *what, const char *name) {
  fprintf(stderr, "acoustic.c %s %s\n", what, name);
  exit(1);
}

static float *zeros(long count) {
  float *values = calloc(count + 1, sizeof(float));
  if (!values) fail("is out of", "memory");
  return values;
}

static FILE *open_in(const char *folder, const char *name, const char *mode) {
  char path[2 * LINE];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, mode);
  if (!file) fail("cannot open", path);
  return file;
}

/* Returns how many values the file had. */
static long load(const char *folder, const char *name, float *values, long most) {
  FILE *file = open_in(folder, name, "rb");
  long count = fread(values, sizeof(float), most, file);
  fclose(file);
  return count;
}

/* A key's value in job.txt, counted from 0, or NULL. It lasts until the next call. */
static const char *word(const char *key, int place) {
  static char line[LINE];
  FILE *file = open_in(job, "job.txt", "r");
  const char *found = NULL;
  while (!found && fgets(line, LINE, file))
    if (!strcmp(strtok(line, " \n"), key))
      for (int i = 0; i <= place; i++) found = strtok(NULL, " \n");
  fclose(file);
  return found;
}

static double number(const char *key, int place) { return atof(word(key, place)); }
static int says(const char *key, const char *value) { return !strcmp(word(key, 0), value); }

/* Fills the weights of the nodes round a place, and returns the first of those nodes. */
static long weigh(double place, int linearly, double weights[TAPS]) {
  long first = floor(place) - TAPS / 2 + 1;
  double sum = 0;
  for (int i = 0; i < TAPS; i++) {
    double apart = first + i - place, window = 0, term = 1;
    for (int k = 1; k < 20; k++) /* Kaiser's window, as a power series */
      window += term, term *= pow(6.2 / 2 / k, 2) * (1 - pow(2 * apart / TAPS, 2));
    double sinc = apart ? sin(M_PI * apart) / (M_PI * apart) : 1;
    sum += weights[i] = linearly ? fmax(0, 1 - fabs(apart)) : window * sinc;
  }
  for (int i = 0; i < TAPS; i++) weights[i] /= sum;
  return first;
}

typedef struct { int count[3], node[3][TAPS]; float weight[3][TAPS]; } Point;

static Point locate(const float *metres) {
  Point point = {.count = {first_axis}, .weight = {{1}}};
  for (int a = first_axis; a < 3; a++) {
    double weights[TAPS];
    for (int i = 0, node = weigh(metres[a - first_axis] / h[a], is_linear, weights); i < TAPS;
         i++, node++) {
      int is_image = has_surface && a == 2 && node < 0, at = is_image ? -node : node;
      if (fabs(weights[i]) < 1e-6 || at < (has_surface && a == 2) || at >= n[a]) continue;
      point.node[a][point.count[a]] = at;
      point.weight[a][point.count[a]++] = is_image ? -weights[i] : weights[i];
    }
  }
  return point;
}

/* Adds `amount` times vp² to a wavefield at a point, or else with no vp gives its value there. */
static float touch(const Point *at, float *field, const float *vp, float amount) {
  float sum = 0;
  for (int i = 0; i < at->count[0]; i++)
    for (int j = 0; j < at->count[1]; j++)
      for (int k = 0; k < at->count[2]; k++) {
        long x = at->node[0][i], y = at->node[1][j], z = at->node[2][k];
        float weight = at->weight[0][i] * at->weight[1][j] * at->weight[2][k];
        float *value = field + origin + x * stride[0] + y * stride[1] + z;
        if (vp) *value += weight * amount * powf(vp[(x * n[1] + y) * n[2] + z], 2);
        sum += weight * *value;
      }
  return sum;
}

/* The CPML's profiles along an axis, at every half point. */
static void make_layer(int a) {
  double before = number("layer_before", a - first_axis), after = number("layer_after", 0);
  double most = 9 * number("layer_speed", 0) * sqrt(after) / ((after + 0.5) * h[a]);
  double f0 = number("f0", 0) / 1e3;
  decay[a] = zeros(2 * n[a]), gain[a] = zeros(2 * n[a]);
  psi[a] = zeros(padded), zeta[a] = zeros(padded);
  for (long i = 0; i < 2 * n[a]; i++) {
    double s = fmax(0, fmax(before - i / 2.0, i / 2.0 - (n[a] - 1 - after))) / (after + 0.5);
    double d = most * s * s, alpha = M_PI * f0 * (1 - 0.9 * s);
    decay[a][i] = exp(-(d + alpha) * dt);
    gain[a][i] = d / (d + alpha) * (decay[a][i] - 1);
  }
}

static void set_up(void) {
  if (!says("problem", "acoustic") || !says("task", "model") || !says("time_order", "2"))
    fail("takes only", "the task model of the problem acoustic, at time order 2");
  first_axis = !word("shape", 2), reach = number("order", 0) / 2;
  has_surface = says("free_surface", "1"), has_cpml = says("boundary", "cpml");
  is_linear = says("interpolation", "linear");
  dt = number("step", 0), steps = number("steps", 0), start = number("start", 0);
  interval = number("sample_interval", 0), samples = number("samples", 0);
  n[0] = h[0] = points = padded = 1;
  for (int a = 2; a >= first_axis; a--) {
    n[a] = number("shape", a - first_axis), h[a] = number("spacing", a - first_axis);
    stride[a] = padded, origin += HALO * padded, padded *= n[a] + 2 * HALO, points *= n[a];
    double share = -2 / (h[a] * h[a]);
    for (int k = 1; k <= reach; k++) { /* Taylor's weights */
      share *= -(reach - k + 1.0) / (reach + k);
      second[a][k] = share / (k * k);
    }
  }
  u = zeros(padded), old = zeros(padded);
  for (int a = first_axis; has_cpml && a < 3; a++) make_layer(a);
}

/* Overwrites `old` with the next wavefield, but for its source. */
static void advance(const float *vp, const float *damping) {
  if (has_surface) EACH_POINT if (z && z <= reach) u[q - 2 * z] = -u[q];
  if (has_cpml) EACH_POINT for (int a = first_axis; a < 3; a++) {
    long i = 2 * (a == 0 ? x : a == 1 ? y : z) + 1;
    psi[a][q] = decay[a][i] * psi[a][q] + gain[a][i] * (u[q + stride[a]] - u[q]) / h[a];
  }
  EACH_POINT {
    float force = 0;
    for (int a = first_axis; a < 3; a++) {
      long i = 2 * (a == 0 ? x : a == 1 ? y : z), s = stride[a];
      float along = 0;
      for (int k = 1; k <= reach; k++)
        along += second[a][k] * (u[q + k * s] - 2 * u[q] + u[q - k * s]);
      if (has_cpml) {
        along += (psi[a][q] - psi[a][q - s]) / h[a];
        along += zeta[a][q] = decay[a][i] * zeta[a][q] + gain[a][i] * along;
      }
      force += along;
    }
    float change = (u[q] - old[q] + dt * dt * vp[p] * vp[p] * force) / (1 + dt * damping[p]);
    old[q] = has_surface && !z ? 0 : u[q] + change;
  }
}

static void shoot(const char *folder, float *vp, float *damping, long most) {
  int axes = 3 - first_axis;
  float *wavelet = zeros(steps), *places = zeros(axes * most);
  load(folder, "vp", vp, points), load(folder, "wavelet", wavelet, steps);
  if (!has_cpml) load(folder, "damping", damping, points);
  load(folder, "source", places, axes);
  Point source = locate(places), *receivers = (Point *)zeros(most * sizeof(Point) / sizeof(float));
  long count = load(folder, "receivers", places, axes * most) / axes;
  for (long r = 0; r < count; r++) receivers[r] = locate(places + axes * r);
  float *heard = zeros(steps * count), *traces = zeros(samples * count);
  float *fields[] = {u, old, psi[0], psi[1], psi[2], zeta[0], zeta[1], zeta[2]};
  for (int i = 0; i < 8; i++)
    if (fields[i]) memset(fields[i], 0, padded * sizeof(float));

  for (long step = 0; step < steps; step++) {
#pragma omp parallel for
    for (long r = 0; r < count; r++) heard[step * count + r] = touch(receivers + r, u, NULL, 0);
    advance(vp, damping);
    touch(&source, old, vp, wavelet[step] * dt * dt / (h[0] * h[1] * h[2]));
    float *next = old;
    old = u, u = next;
  }

  for (long sample = 0; sample < samples; sample++) {
    double weights[TAPS];
    long first = weigh((sample * interval - start) / dt, 0, weights);
    for (long step = fmax(first, 0); step < fmin(first + TAPS, steps); step++)
      for (long r = 0; r < count; r++)
        traces[sample * count + r] += weights[step - first] * heard[step * count + r];
  }
  const char *kind = word("kinds", 0);
  FILE *file = open_in(folder, kind, "wb");
  fwrite(traces, sizeof(float), samples * count, file);
  if (fclose(file)) fail("cannot write", kind);
  free(wavelet), free(places), free(receivers), free(heard), free(traces);
}

int main(int argc, char **argv) {
  if (argc != 2) fail("needs", "the job's folder");
  job = argv[1];
  set_up();
  float *vp = zeros(points), *damping = zeros(points);
  char folder[LINE];
  for (puts("ready"); !fflush(stdout) && fgets(folder, LINE, stdin); puts("done"))
    shoot(strtok(folder, "\n"), vp, damping, number("receivers", 0));
}
