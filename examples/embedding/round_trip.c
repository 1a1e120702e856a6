// Sends a part of an array to a GPU and back, through the C interface: on CUDA if there is a GPU,
// else on the mock.

#include <copyplan/copyplan.h>
#include <stdio.h>
#include <stdlib.h>

static void check(copyplan_status status) {
  if (status == COPYPLAN_OK) return;
  fprintf(stderr, "%s: %s\n", copyplan_status_name(status), copyplan_last_error()->message);
  exit(EXIT_FAILURE);
}

typedef struct array {
  copyplan_backend* backend;
  copyplan_directory* directory;
  copyplan_planner* planner;
  copyplan_schedule* schedule;
  copyplan_storage storages[2];  // By replica id.
} array;

static array create_array(uint64_t size) {
  array made = {0};
  copyplan_status status = copyplan_cuda_create(NULL, 0, &made.backend);
  if (status == COPYPLAN_UNSUPPORTED) status = copyplan_mock_create(NULL, 1, &made.backend);
  check(status);

  copyplan_topology* topology = NULL;
  check(copyplan_backend_topology(made.backend, &topology));
  check(copyplan_directory_create(&size, 1, sizeof(int), topology, &made.directory));
  copyplan_topology_destroy(topology);
  check(copyplan_planner_create(&made.planner));
  check(copyplan_schedule_create(&made.schedule));
  return made;
}

static uint32_t add_replica(array* self, copyplan_replica replica) {
  uint32_t id = 0;
  uint64_t bytes = 0;
  check(copyplan_add_replica(self->directory, &replica, &id));
  check(copyplan_replica_bytes(self->directory, id, &bytes));
  check(copyplan_allocate(self->backend, replica.memory, bytes, &self->storages[id]));
  return id;
}

// Plans, commits, then moves the bytes. If they do not arrive, the directory is told.
static void run(array* self, copyplan_request request) {
  check(copyplan_plan(self->planner, self->directory, &request, NULL, self->schedule));
  check(copyplan_commit(self->directory, self->schedule));
  copyplan_status status = copyplan_submit_schedule(self->backend, self->directory, self->schedule,
                                                    self->storages, 2, NULL);
  if (status == COPYPLAN_OK) status = copyplan_stream_synchronize(self->backend, NULL);
  if (status != COPYPLAN_OK) check(copyplan_retract(self->directory, self->schedule));
  check(status);
}

static void print_copies(const array* self) {
  copyplan_summary summary;
  check(copyplan_schedule_summary(self->schedule, &summary));
  for (size_t i = 0; i < summary.count; ++i) {
    const copyplan_copy* copy = &summary.copies[i];
    printf("%u -> %u: %zu bytes\n", copy->from, copy->to, (size_t)copy->bytes);
  }
}

static void print_plan(const array* self, copyplan_request request) {
  char* text = NULL;
  check(copyplan_dump(self->directory, &request, 1, NULL, COPYPLAN_TEXT, &text));
  fputs(text, stdout);
  copyplan_text_destroy(text);
}

int main(void) {
  array numbers = create_array(1000);
  const copyplan_range all = {0, 1000};
  const copyplan_range parts[] = {{100, 200}, {700, 900}};
  const uint32_t cpu = add_replica(&numbers, (copyplan_replica){.name = "cpu", .valid = {&all, 1}});
  const uint32_t gpu =
      add_replica(&numbers, (copyplan_replica){.name = "gpu", .memory = {COPYPLAN_GPU, 0}});
  int* const values = numbers.storages[cpu].data;
  for (int i = 0; i < 1000; ++i) values[i] = i;

  run(&numbers, (copyplan_request){.replica = gpu, .ranges = {parts, 2}, .op = COPYPLAN_WRITE});
  print_copies(&numbers);
  values[150] = values[800] = -1;  // The host's are stale now, so these must be replaced.

  const copyplan_request read_all = {.replica = cpu, .ranges = {&all, 1}};
  print_plan(&numbers, read_all);
  run(&numbers, read_all);
  int wrong = 0;
  for (int i = 0; i < 1000; ++i) wrong += values[i] != i;

  copyplan_schedule_destroy(numbers.schedule);
  copyplan_planner_destroy(numbers.planner);
  copyplan_directory_destroy(numbers.directory);
  copyplan_backend_destroy(numbers.backend);  // It frees the storage too.
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
