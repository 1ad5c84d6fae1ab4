#include "core/keeper.h"

#include "core/object.h"

typedef struct Range {
  uintptr_t start, end;
  AnyrtObject *keeper;
} Range;

static Range *ranges;
static size_t range_count;

int keeper_add(AnyrtObject *keeper, uintptr_t start, uintptr_t end) {
  runtime_lock();
  Range *range = append(&ranges, &range_count, sizeof *range);
  if (range) {
    *range = (Range){start, end, keeper};
    object_retain_weak(keeper);
  }
  runtime_unlock();
  return range ? 0 : -1;
}

void keeper_remove(AnyrtObject *keeper) {
  bool found = false;
  runtime_lock();
  for (size_t i = 0; i < range_count && !found; i++) {
    found = ranges[i].keeper == keeper;
    if (found) ranges[i] = ranges[--range_count];
  }
  runtime_unlock();
  if (found) object_release_weak(keeper);
}

AnyrtObject *keeper_of(uintptr_t address) {
  if (!address) return NULL;
  AnyrtObject *keeper = NULL;
  runtime_lock();
  for (size_t i = 0; i < range_count && !keeper; i++) {
    if (address >= ranges[i].start && address < ranges[i].end) {
      keeper = object_upgrade(ranges[i].keeper);
    }
  }
  runtime_unlock();
  return keeper;
}
