#include "tests/e2e/differential/alter.h"

/* For format(): the table, and two columns that it may or may not have. */
static const char *const changes[] = {
    "ALTER TABLE %1$s ADD %2$s integer",
    "ALTER TABLE %1$s ADD %2$s integer DEFAULT 7",
    "ALTER TABLE %1$s ADD %2$s numeric(9, 2) NOT NULL DEFAULT 0.5",
    "ALTER TABLE %1$s ADD %2$s integer DEFAULT random() * 100",
    "ALTER TABLE %1$s ADD %3$s integer; UPDATE %1$s SET %3$s = 2 WHERE random() < 0.1",
    "ALTER TABLE %1$s ALTER %2$s SET DEFAULT 9",
    "ALTER TABLE %1$s ALTER %2$s DROP NOT NULL",
    "ALTER TABLE %1$s DROP %2$s",
    "ALTER TABLE %1$s DROP %2$s, ADD %2$s integer",
    "ALTER TABLE %1$s RENAME %2$s TO %3$s",
    ("ALTER TABLE %1$s RENAME %2$s TO spare; ALTER TABLE %1$s RENAME %3$s TO %2$s;"
     " ALTER TABLE %1$s RENAME spare TO %3$s"),
    "ALTER TABLE %1$s ALTER %2$s TYPE numeric(12, 2)",
    "ALTER TABLE %1$s ALTER %2$s TYPE integer USING %2$s + 1",
    "UPDATE %1$s SET %2$s = random() * 100 WHERE random() < 0.1",
    "CREATE TABLE new_%2$s (id serial PRIMARY KEY); INSERT INTO new_%2$s DEFAULT VALUES",
    "INSERT INTO new_%2$s DEFAULT VALUES",
    "ALTER TABLE new_%2$s RENAME TO new_%3$s",
    "DROP TABLE new_%2$s",
};

static void add_change(struct buf *sql, struct rng *rng, const struct random_table *table)
{
    size_t column = rng_below(rng, 2);
    const char *change = DICE_PICK(rng, changes);

    buf_printf(sql, "EXECUTE format('%s', $name$%s$name$, 'extra%zu', 'extra%zu');", change,
               table->name, column, 1 - column);
}

static void add_partition_change(struct buf *sql, const struct random_table *table)
{
    const char *partition = table->partitions[0];

    buf_printf(sql,
               "ALTER TABLE %s DETACH PARTITION %s; DELETE FROM %s WHERE random() < 0.1;"
               " ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (0) TO (2);",
               table->name, partition, partition, table->name, partition);
}

/* A change that does not fit the table as it is just then is undone. */
void alter_add_statement(struct buf *sql, struct rng *rng, const struct random_schema *schema)
{
    const struct random_table *table = &schema->tables[rng_below(rng, schema->table_count)];

    buf_add_text(sql, "DO $alter$ BEGIN\n    ");
    if (table_is_partitioned(table) && dice_chance(rng, 20)) {
        add_partition_change(sql, table);
    } else {
        add_change(sql, rng, table);
    }
    buf_add_text(sql, "\nEXCEPTION WHEN syntax_error_or_access_rule_violation THEN NULL;\n"
                      "END $alter$;\n");
}
