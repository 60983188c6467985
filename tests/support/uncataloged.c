#include "tests/support/uncataloged.h"

const struct table_def *uncataloged_define(struct table_set *tables, const struct table_def *sent)
{
    struct table_def table = *sent;

    table.root = table.name;
    table.partition_rows = "";
    for (size_t i = 0; i < table.column_count; i++) {
        if (table.columns[i].base.name == NULL) {
            table.columns[i].base = (struct base_type){"", "", -1, false};
        }
    }
    return table_set_add(tables, &table);
}
