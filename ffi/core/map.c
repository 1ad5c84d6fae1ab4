// Maps, in the two layouts that tvm-ffi's inlined C++ reads and edits. Up to four pairs lie in a
// row. More go in a hash table whose collisions are chained by one-byte steps, and whose items are
// linked in insertion order.
#include <stdlib.h>

#include "core/error.h"
#include "core/value.h"

#define SMALL_FLAG ((uint64_t)1 << 63)
#define SMALL_CAPACITY 4
#define END UINT64_MAX
#define BLOCK_ITEMS 16

// A tag is EMPTY, or the index of the step to the chain's next member (0 for none). NOT_HEAD marks
// all members but the first. We use the steps below STEP_COUNT; C++ knows larger ones too.
enum { EMPTY = 0xFF, NOT_HEAD = 0x80, STEP_MASK = 0x7F, STEP_COUNT = 83 };

typedef struct Item {
  AnyrtAny pair[2];
  uint64_t previous, next;
} Item;

typedef struct Block {
  uint8_t tags[BLOCK_ITEMS];
  Item items[BLOCK_ITEMS];
} Block;

struct AnyrtMap {
  AnyrtObject object;
  void *data;
  uint64_t size;
  uint64_t slots;
  void (*free_data)(void *data);
  uint32_t shift;  // this and the rest are for the hash table
  uint64_t first, last;
};

static bool is_small(const AnyrtMap *map) { return map->slots & SMALL_FLAG; }

static uint8_t *tag_at(const AnyrtMap *map, uint64_t slot) {
  return &((Block *)map->data)[slot / BLOCK_ITEMS].tags[slot % BLOCK_ITEMS];
}

static Item *item_at(const AnyrtMap *map, uint64_t slot) {
  return &((Block *)map->data)[slot / BLOCK_ITEMS].items[slot % BLOCK_ITEMS];
}

static uint64_t step_from(const AnyrtMap *map, uint64_t slot, uint64_t step) {
  uint64_t distance = step < 16 ? step : (step - 10) * (step - 9) / 2;
  return (slot + distance) & (map->slots - 1);
}

// All forms of a string are one key, and likewise of bytes.
static uint64_t key_type(const AnyrtAny *key) {
  if (any_is_string(key)) return ANYRT_STRING;
  return any_is_bytes(key) ? ANYRT_BYTES : (uint64_t)key->type;
}

static bool same_key(const AnyrtAny *a, const AnyrtAny *b) {
  if (key_type(a) != key_type(b)) return false;
  AnyrtSpan content = anyrt_any_span(a);
  return content.data ? span_equal(content, anyrt_any_span(b)) : a->as.i == b->as.i;
}

static uint64_t home_of(const AnyrtMap *map, const AnyrtAny *key) {
  AnyrtSpan content = anyrt_any_span(key);
  uint64_t type = key_type(key), bits = content.data ? 0 : (uint64_t)key->as.i;
  for (size_t at = 0; at < content.size; at += 8) {
    uint64_t word = 0;
    memcpy(&word, content.data + at, content.size - at < 8 ? content.size - at : 8);
    bits = (bits * 1099511628211 + word) % INT32_MAX;
  }
  uint64_t hash = type ^ (bits + 0x9e3779b9 + (type << 6) + (type >> 2));
  return (hash * 0x9E3779B97F4A7C15) >> map->shift;
}

size_t anyrt_map_size(const AnyrtMap *map) { return map->size; }

const AnyrtAny *anyrt_map_next(const AnyrtMap *map, const AnyrtAny *previous) {
  if (!map->size) return NULL;
  if (is_small(map)) {
    const AnyrtAny *pairs = map->data, *next = previous ? previous + 2 : pairs;
    return next < pairs + 2 * map->size ? next : NULL;
  }
  uint64_t slot = previous ? ((const Item *)previous)->next : map->first;
  return slot == END ? NULL : item_at(map, slot)->pair;
}

static AnyrtAny *find_in_order(const AnyrtMap *map, const AnyrtAny *key) {
  for (const AnyrtAny *pair = NULL; (pair = anyrt_map_next(map, pair));) {
    if (same_key(pair, key)) return (AnyrtAny *)&pair[1];
  }
  return NULL;
}

const AnyrtAny *anyrt_map_find(const AnyrtMap *map, const AnyrtAny *key) {
  // A plugin's class may have a hash function of its own.
  if (!map->size || is_small(map) || key->type >= TYPE_FIRST_DYNAMIC) {
    return find_in_order(map, key);
  }
  uint64_t slot = home_of(map, key);
  if (*tag_at(map, slot) & NOT_HEAD) return NULL;
  while (!same_key(item_at(map, slot)->pair, key)) {
    uint8_t step = *tag_at(map, slot) & STEP_MASK;
    if (step == 0) return NULL;
    if (step >= STEP_COUNT) return find_in_order(map, key);
    slot = step_from(map, slot, step);
  }
  return &item_at(map, slot)->pair[1];
}

static void destroy_map(void *object) {
  AnyrtMap *map = object;
  for (const AnyrtAny *pair = NULL; (pair = anyrt_map_next(map, pair));) {
    any_release(&pair[0]);
    any_release(&pair[1]);
  }
  if (map->free_data) map->free_data(map->data);
}

// Returns the slot for `key`, adding it to the end of its chain if it is new; END if there is no
// room. An item whose `next` is itself has a borrowed key, and is not yet in the map.
static uint64_t place(AnyrtMap *map, const AnyrtAny *key) {
  uint64_t slot = home_of(map, key);
  while (!same_key(item_at(map, slot)->pair, key)) {
    uint8_t *tag = tag_at(map, slot), step = *tag & STEP_MASK;
    if (step) {
      slot = step_from(map, slot, step);
      continue;
    }
    do {
      if (++step == STEP_COUNT) return END;
    } while (*tag_at(map, step_from(map, slot, step)) != EMPTY);
    *tag |= step;
    slot = step_from(map, slot, step);
    *tag_at(map, slot) = NOT_HEAD;
    *item_at(map, slot) = (Item){.pair = {*key}, .next = slot};
    break;
  }
  return slot;
}

// Makes the table with the head of every chain in place, so that no item ever has to move.
static int make_table(AnyrtMap *map, const AnyrtAny *pairs, size_t size) {
  uint32_t bits = 4;
  while (((uint64_t)1 << bits) < 2 * size) bits++;
  uint64_t slots = (uint64_t)1 << bits;
  void *blocks = allocate(slots / BLOCK_ITEMS, sizeof(Block));
  if (!blocks) return -1;
  *map = (AnyrtMap){map->object, blocks, 0, slots, free, 64 - bits, END, END};
  for (uint64_t slot = 0; slot < slots; slot++) *tag_at(map, slot) = EMPTY;
  for (size_t i = 0; i < size; i++) {
    uint64_t slot = home_of(map, &pairs[2 * i]);
    if (*tag_at(map, slot) != EMPTY) continue;
    *tag_at(map, slot) = 0;
    *item_at(map, slot) = (Item){.pair = {pairs[2 * i]}, .next = slot};
  }
  return 0;
}

// Gives the place of `key`'s value, which is None if the key is new.
static int value_for(AnyrtMap *map, const AnyrtAny *key, AnyrtAny **out) {
  if (is_small(map)) {
    if ((*out = find_in_order(map, key))) return 0;
    AnyrtAny *pair = (AnyrtAny *)map->data + 2 * map->size;
    ANYRT_TRY(any_copy(key, pair));
    map->size++;
    *out = &pair[1];
    return 0;
  }
  uint64_t slot = place(map, key);
  if (slot == END) return anyrt_raise("ValueError", "too many keys of a map have the same hash");
  Item *item = item_at(map, slot);
  *out = &item->pair[1];
  if (item->next != slot) return 0;
  ANYRT_TRY(any_copy(key, item->pair));
  item->previous = map->last;
  item->next = END;
  *(map->size++ ? &item_at(map, map->last)->next : &map->first) = slot;
  map->last = slot;
  return 0;
}

static int fill(AnyrtMap *map, const AnyrtAny *pairs, size_t size) {
  if (size > SMALL_CAPACITY) ANYRT_TRY(make_table(map, pairs, size));
  for (size_t i = 0; i < size; i++) {
    if (pairs[2 * i].type == ANYRT_DLTENSOR) {
      return anyrt_raise("TypeError",
                         "a bare DLTensor* cannot be a key: it has no lasting address");
    }
    AnyrtAny *value = NULL;
    ANYRT_TRY(value_for(map, &pairs[2 * i], &value));
    anyrt_any_release(value);
    ANYRT_TRY(any_copy(&pairs[2 * i + 1], value));
  }
  return 0;
}

int anyrt_map_new(const AnyrtAny *pairs, size_t size, AnyrtMap **out) {
  size_t row = size > SMALL_CAPACITY ? 0 : sizeof(AnyrtAny[SMALL_CAPACITY][2]);
  AnyrtMap *map = object_new_zeroed(sizeof *map + row, ANYRT_MAP, destroy_map);
  if (!map) return -1;
  map->data = map + 1;
  map->slots = SMALL_FLAG | SMALL_CAPACITY;
  if (fill(map, pairs, size) != 0) {
    object_release(map);
    return -1;
  }
  *out = map;
  return 0;
}
