/*
 * Has both servers hash a mirror, so that only the rows near a difference need to travel.
 *
 * Each row falls in a bucket by its key, and a bucket's hash is the sum of those of its rows. A sum
 * counts equal rows and ignores order, so each worker can take any range of pages on either side.
 */
#include "clone/comparison.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/sql.h"

enum {
    MODULUS = 4093, /* a bucket's number is a remainder, of either sign */
    BUCKETS = 2 * MODULUS,
    PAGES_PER_WORKER = 512, /* at least */
    MAX_HASHED_COLUMNS = MAX_COLUMNS / 2,
};

struct bucket {
    uint64_t rows;
    uint64_t sum;
};

struct side {
    bool is_source;
    size_t database;
    const char *table;
    const char *from;
    const char *scope;
    const char *bucket_sql;
    const char *hash_sql;
    int64_t pages;
    struct bucket *buckets;
};

static struct pg *connection(const struct side *side, const struct links *worker)
{
    return side->is_source ? worker->source : worker->targets[side->database];
}

static bool is_type(struct base_type type, const char *name)
{
    return !type.is_array && strcmp(type.schema, "pg_catalog") == 0 && strcmp(type.name, name) == 0;
}

/* Their equal values are the same in every way, and hash alike in all versions: hash partitions
 * depend on that. */
static bool hashes_as_it_is(struct base_type type)
{
    static const char *const types[] = {"int2", "int4", "bool",      "bytea",      "date",
                                        "time", "uuid", "timestamp", "timestamptz"};

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (is_type(type, types[i])) {
            return true;
        }
    }
    return false;
}

/* The column's value, in the target's type wherever the source is sure to know that. */
static const char *value_of(struct comparison *comparison, const struct side *side, size_t index)
{
    const struct plan_column *column = &comparison->load->columns[index];
    const struct column_def *sent = &comparison->load->source->columns[index];

    if (!side->is_source) {
        return column->sql_name;
    }
    const char *name = sql_name(&comparison->arena, sent->name);
    bool same = strcmp(sent->base.name, column->base.name) == 0 &&
                sent->base.modifier == column->base.modifier &&
                sent->base.is_array == column->base.is_array;

    if (same || column->base.is_array || strcmp(column->base.schema, "pg_catalog") != 0) {
        return name;
    }
    return arena_printf(&comparison->arena, "%s%s::%s", name,
                        column->form == FORM_TEXT ? "::text" : "", column->sql_type);
}

static void add_field(struct comparison *comparison, const struct side *side, size_t index,
                      struct buf *sql)
{
    struct base_type type = comparison->load->columns[index].base;
    const char *value = value_of(comparison, side, index);
    const char *encoding = comparison->plan->config->encoding;
    PGconn *raw = pg_raw(connection(side, comparison->workers));

    if (hashes_as_it_is(type)) {
        buf_add_text(sql, value);
    } else if (is_type(type, "int8")) { /* its hash alone would fold the halves together */
        buf_printf(sql, "%s, %s >> 32", value, value);
    } else if (is_type(type, "float4") || is_type(type, "float8")) {
        buf_printf(sql, "float8send(%s)", value);
    } else if (strcmp(PQparameterStatus(raw, "server_encoding"), encoding) == 0) {
        buf_printf(sql, "%s::text COLLATE \"C\"", value);
    } else {
        buf_printf(sql, "convert_to(%s::text, %s)", value,
                   sql_literal(&comparison->arena, encoding));
    }
}

/* Of the columns with these indexes; with NULL, of the first ones. */
static const char *hash_of(struct comparison *comparison, const struct side *side,
                           const uint16_t *indexes, size_t count)
{
    struct buf fields = {0};

    for (size_t i = 0; i < count; i++) {
        buf_add_text(&fields, i > 0 ? ", " : "");
        add_field(comparison, side, indexes != NULL ? indexes[i] : i, &fields);
    }
    const char *sql =
        arena_printf(&comparison->arena, "hash_record_extended(ROW(%s), 1)", buf_text(&fields));

    buf_free(&fields);
    return sql;
}

static void write_expressions(struct comparison *comparison, struct side *side)
{
    const struct plan_load *load = comparison->load;
    struct arena *arena = &comparison->arena;
    const char *hash = hash_of(comparison, side, NULL, load->column_count);
    const char *spread = hash;

    if (load->key_count == 1 && load->columns[load->key[0]].form != FORM_TEXT) {
        spread = arena_printf(arena, "%s / 64", value_of(comparison, side, load->key[0]));
    } else if (load->key_count > 0) {
        spread = hash_of(comparison, side, load->key, load->key_count);
    }
    side->bucket_sql = arena_printf(arena, "coalesce(%s %% %d, 0)", spread, MODULUS);
    /* A record's hash is linear in its fields' hashes, and would miss values swapped between rows.
     */
    side->hash_sql = arena_printf(arena, "hashint4extended(0, %s)", hash);
}

static bool prepare_side(struct comparison *comparison, struct side *side, struct error *err)
{
    static const char sql[] =
        "SELECT max(pg_relation_size(oid)) / current_setting('block_size')::int"
        " FROM (SELECT $1::regclass UNION SELECT relid FROM pg_partition_tree($1::regclass)) t "
        "(oid)";
    PGresult *size =
        pg_query(connection(side, comparison->workers), sql, PG_PARAMS(side->table), err);

    if (size == NULL) {
        return false;
    }
    side->pages = pg_int(size, 0, 0);
    side->buckets = ARENA_NEW(&comparison->arena, struct bucket, BUCKETS);
    PQclear(size);
    write_expressions(comparison, side);
    return true;
}

/* The planner cannot know how few the buckets are, and has to be told to read just the range. */
static bool start_share(struct comparison *comparison, const struct side *side, int64_t nth,
                        int64_t count, struct error *err)
{
    struct pg *pg = connection(side, &comparison->workers[nth]);
    int64_t end = nth + 1 < count ? side->pages * (nth + 1) / count : UINT32_MAX;
    const char *sql = arena_printf(&comparison->arena,
                                   "SET LOCAL enable_sort = off; SET LOCAL enable_seqscan = off;"
                                   "SELECT %s, count(*), sum(%s) %% 18446744073709551616 FROM %s%s"
                                   " WHERE ctid >= '(%" PRId64 ",0)' AND ctid < '(%" PRId64
                                   ",0)' AND (%s) GROUP BY 1",
                                   side->bucket_sql, side->hash_sql, side->from, side->table,
                                   side->pages * nth / count, end, side->scope);

    return (PQsendQuery(pg_raw(pg), sql) == 1 || pg_fail(pg, NULL, err)) && pg_flush(pg, err);
}

static bool add_share(struct side *side, const struct links *worker, struct error *err)
{
    PGresult *sums = pg_finish(connection(side, worker), err);
    bool added = sums != NULL;

    for (int row = 0; row < PQntuples(sums); row++) {
        struct bucket *bucket = &side->buckets[pg_int(sums, row, 0) % MODULUS + MODULUS];

        bucket->rows += (uint64_t)pg_int(sums, row, 1);
        bucket->sum += strtoull(PQgetvalue(sums, row, 2), NULL, 10);
    }
    PQclear(sums);
    return added;
}

static bool hash_sides(struct comparison *comparison, struct side *source, struct side *target,
                       struct error *err)
{
    int64_t count = MIN(comparison->plan->config->clone_jobs, 1 + source->pages / PAGES_PER_WORKER);
    bool sound = true;

    for (int64_t i = 1; sound && i < count; i++) {
        sound = comparison_open(comparison, &comparison->workers[i], err);
    }
    for (int64_t i = 0; sound && i < count; i++) {
        sound = start_share(comparison, source, i, count, err) &&
                start_share(comparison, target, i, count, err);
    }
    for (int64_t i = 0; sound && i < count; i++) {
        sound = add_share(source, &comparison->workers[i], err) &&
                add_share(target, &comparison->workers[i], err);
    }
    return sound;
}

static bool narrow(struct comparison *comparison, const struct side *source,
                   const struct side *target, struct error *err)
{
    static const char reset_sql[] = "RESET enable_sort; RESET enable_seqscan";
    struct buf list = {0};

    for (int i = 0; i < BUCKETS; i++) {
        struct bucket wanted = source->buckets[i];

        if (wanted.rows == target->buckets[i].rows && wanted.sum == target->buckets[i].sum) {
            comparison->verdict->rows += wanted.rows;
        } else {
            buf_printf(&list, "%s%d", list.length > 0 ? "," : "", i - MODULUS);
        }
    }
    if (list.length == 0) {
        comparison->source_doubts = comparison->target_doubts = NULL;
        return true;
    }
    comparison->source_doubts =
        arena_printf(&comparison->arena, "%s = ANY ('{%s}')", source->bucket_sql, buf_text(&list));
    comparison->target_doubts =
        arena_printf(&comparison->arena, "%s = ANY ('{%s}')", target->bucket_sql, buf_text(&list));
    buf_free(&list);
    return pg_run(connection(source, comparison->workers), reset_sql, PG_NO_PARAMS, err) &&
           pg_run(connection(target, comparison->workers), reset_sql, PG_NO_PARAMS, err);
}

bool comparison_hash(struct comparison *comparison, struct error *err)
{
    const struct plan_load *load = comparison->load;
    struct table_name name = load->source->name;
    struct side source = {.is_source = true,
                          .table = sql_qualified(&comparison->arena, name.schema, name.name),
                          .from = "ONLY ",
                          .scope = "true"};
    struct side target = {.database = comparison->plan->lanes[load->lanes[0]].database,
                          .table = load->target->sql_name,
                          .from = comparison_only(load),
                          .scope = comparison_scope(load)};
    bool is_mirror =
        load->verbatim && comparison->alone && load->column_count <= MAX_HASHED_COLUMNS;

    for (size_t i = 1; i < load->lane_count; i++) {
        is_mirror =
            is_mirror && comparison->plan->lanes[load->lanes[i]].database == target.database;
    }
    return !is_mirror ||
           (prepare_side(comparison, &source, err) && prepare_side(comparison, &target, err) &&
            hash_sides(comparison, &source, &target, err) &&
            narrow(comparison, &source, &target, err));
}
