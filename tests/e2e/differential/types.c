#include "tests/e2e/differential/types.h"

enum {
    EXACT_KEY = TYPE_KEY | TYPE_EXACT
};

static const struct value_type types[] = {
    {"int4", "integer", EXACT_KEY, "n", "'0', '-1', '-2147483648', '2147483647'"},
    {"int2", "smallint", EXACT_KEY, "n % 32768", "'0', '-32768', '32767'"},
    {"int8", "bigint", EXACT_KEY, "n * 4294967297",
     "'-9223372036854775808', '9223372036854775807', '9007199254740993'"},
    {"oid", "oid", TYPE_KEY, "n", "'0', '4294967295'"},
    {"bool", "boolean", TYPE_KEY, "n % 2 = 0", "'t'"},
    {"numeric", "numeric", TYPE_KEY, "round(n / 4 * 0.5, 1 + n % 4)",
     "'1', '1.0', '1.00', '0', '0.000', 'NaN', 'Infinity', '-Infinity', '1e-300', '-1e300'"},
    {"decimal", "numeric(12,3)", TYPE_KEY, "n / 8.0", "'999999999.999', '-0.001', 'NaN'"},
    {"float4", "real", TYPE_KEY, "n / 3.0",
     "'0', '-0', 'NaN', 'Infinity', '-Infinity', '1e-45', '3.4028235e38'"},
    {"float8", "double precision", TYPE_KEY, "n / 7.0",
     "'0', '-0', 'NaN', '-Infinity', '5e-324', '1.7976931348623157e308', '0.30000000000000004'"},
    {"money", "money", TYPE_KEY, "n", "'-92233720368547758.08', '0.01'"},
    {"text", "text", EXACT_KEY, "'v' || n",
     "'', ' ', 'NULL', '\\N', '\\.', E'\\n\\\\.\\n', E'a\\tb\\r', '''', '\"', '\\', '{a,b}', "
     "'$1', '%s', 'é', '日本語', '🐘'"},
    {"varchar", "varchar(8)", EXACT_KEY, "n", "'', 'a', 'a ', 'éééééééé'"},
    {"bpchar", "char(8)", TYPE_KEY, "n", "'', 'a', ' a', '12345678'"},
    {"char", "\"char\"", TYPE_KEY, "chr(33 + n % 90)", "'', '\\', ' '"},
    {"name", "name", TYPE_KEY, "'n' || n", "'', repeat('x', 63)"},
    {"citext", "citext", TYPE_KEY, "(ARRAY['key', 'KEY', 'Key'])[1 + n % 3] || n / 3", "''"},
    {"bytea", "bytea", EXACT_KEY, "int4send(n)", "'', '\\x00', '\\x5c2e', '\\xff0a0d00'"},
    {"uuid", "uuid", EXACT_KEY, "md5(n::text)", "repeat('0', 32), repeat('f', 32)"},
    {"date", "date", TYPE_KEY, "date '1999-12-01' + n",
     "'infinity', '-infinity', '4713-01-01 BC', '5874897-12-31', '0001-02-03'"},
    {"time", "time", TYPE_KEY, "time '00:00' + n * interval '1.000001 s'", "'24:00', '00:00'"},
    {"timetz", "timetz", TYPE_KEY, "timetz '01:00+05:45' + n * interval '1 s'",
     "'24:00-15:59', '12:00+00', '13:00+01'"},
    {"timestamp", "timestamp", TYPE_KEY, "timestamp '1969-12-31' + n * interval '1:00:00.000001'",
     "'infinity', '-infinity', '4713-01-01 BC', '294276-12-31 23:59:59.999999'"},
    {"timestamptz", "timestamptz", TYPE_KEY, "to_timestamp(n * 1800.5)",
     "'infinity', '1883-11-18 12:00-04:56:02', '0044-03-15 12:00+00 BC'"},
    {"interval", "interval", TYPE_KEY, "make_interval(days => -(n % 3), hours => n)",
     "'1 day', '24 hours', '1 mon', '30 days', '-1 year +2 days -00:00:00.000001'"},
    {"inet", "inet", TYPE_KEY, "inet '10.0.0.0' + n", "'::', '::ffff:1.2.3.4/120', '0.0.0.0/0'"},
    {"macaddr", "macaddr", TYPE_KEY, "left(md5(n::text), 12)", "'ff:ff:ff:ff:ff:ff'"},
    {"bit", "bit(20)", TYPE_KEY, "n::bit(20)", "repeat('1', 20)"},
    {"varbit", "varbit", TYPE_KEY, "n::bit(21)", "'', '0', '00'"},
    {"lsn", "pg_lsn", TYPE_KEY, "'1/' || to_hex(n)", "'0/0', 'FFFFFFFF/FFFFFFFF'"},
    {"jsonb", "jsonb", TYPE_KEY, "jsonb_build_object('n', n, 'list', ARRAY[n, NULL])",
     "'null', '1.0', '1.00', '\"\"', '[]', '{\"\\n\": \"\\\\\"}', '1e400'"},
    {"tsvector", "tsvector", TYPE_KEY, "'w' || n || ':1A,2'", "'', '''a b'' ''it''''s'''"},
    {"int4range", "int4range", TYPE_KEY, "int4range(n, n + 3)", "'empty', '(,)', '[1,)'"},
    {"numrange", "numrange", TYPE_KEY, "numrange(n, n + 0.5, '(]')", "'[1,2]', '[1.0,2.0]'"},
    {"multirange", "int4multirange", TYPE_KEY, "format('{[-5,-2),[%s,)}', n)", "'{}'"},
    {"ints", "integer[]", TYPE_KEY, "ARRAY[n, -n]",
     "'{}', '{NULL}', '{{1,2},{3,4}}', '{1}', '[0:0]={1}'"},
    {"texts", "text[]", TYPE_KEY, "ARRAY['a \"' || n, NULL]",
     "'{\"\"}', '{NULL}', '{\"NULL\"}', '{\"\\\\\",\",\",\"}\"}'"},
    {"mood", "mood", TYPE_KEY, "(enum_range(NULL::mood))[1 + n % 5]", "'NULL'"},
    {"moods", "mood[]", TYPE_KEY, "array_fill('it''s'::mood, ARRAY[n % 20])", "'{\"NULL\",NULL}'"},
    {"pair", "pair", TYPE_KEY, "ROW(n, 'x, \"' || n)", "'(,)', '(1,)', '(1,\"\")', '(1.0,\"\")'"},
    {"code", "code", TYPE_KEY, "'c' || n", "'', 'ten chars.'"},
    {"amounts", "amounts", TYPE_KEY, "ARRAY[n / 4.0]", "'{}', '{NaN,NULL}'"},
    {"hstore", "hstore", TYPE_KEY, "hstore('k', n::text)", "'', 'a=>NULL', 'a=>\"NULL\"'"},
    {"long_key", "text", TYPE_KEY | TYPE_TOAST, "repeat(md5(n::text), 1 + n % 2 * 69)", "''"},

    {"json", "json", 0, "json_build_array(n)", "'null', '{\"a\":1,  \"a\":2}', ' 1.0 '"},
    {"xml", "xml", 0, "'<a>' || n || '</a>'", "'', 'bare text', '<a/><b/>'"},
    {"point", "point", 0, "point(n, n / 3.0)", "'(NaN,Infinity)', '(0,0)', '(-0,1e-7)'"},
    {"box", "box", 0, "box(point(n, n), point(n + 1, n + 1))", "'(0,0),(0,0)'"},
    {"boxes", "box[]", 0, "ARRAY[box(point(n, 1)), box(point(2, n))]", "'{}'"},
    {"regtype", "regtype", 0, "(ARRAY['mood', 'pair', 'code'])[1 + n % 3]", "'integer'"},
    {"long_text", "text", TYPE_TOAST, "repeat(md5(n::text), n % 5 * 60)", "''"},
    {"long_bytea", "bytea", TYPE_TOAST, "decode(repeat(md5(n::text), n % 3 * 200), 'hex')", "''"},
    {"long_array", "integer[]", TYPE_TOAST, "array_fill(n, ARRAY[n % 3 * 500])", "'{}'"},
};

const struct value_type *const type_integer = &types[0];

const struct value_type *type_pick(struct rng *rng, unsigned traits)
{
    for (;;) {
        const struct value_type *type = &DICE_PICK(rng, types);

        if ((type->traits & traits) == traits) {
            return type;
        }
    }
}

void types_add_definitions(struct buf *sql)
{
    buf_add_text(sql, "CREATE EXTENSION citext;\n"
                      "CREATE EXTENSION hstore;\n"
                      "CREATE TYPE mood AS ENUM ('sad', 'NULL', '', 'it''s', 'a,b');\n"
                      "CREATE TYPE pair AS (amount numeric, label text);\n"
                      "CREATE DOMAIN code AS varchar(10) CHECK (VALUE <> 'forbidden');\n"
                      "CREATE DOMAIN amounts AS numeric[];\n");
}

void type_add_maker(struct buf *sql, const struct value_type *type)
{
    buf_printf(sql,
               "CREATE OR REPLACE FUNCTION make_%s(spread integer) RETURNS %s AS $make$\n"
               "DECLARE n integer := floor(random() * spread);\n"
               "BEGIN RETURN coalesce((ARRAY[%s])[n + 1], (%s)::text)::%s; END\n"
               "$make$ LANGUAGE plpgsql;\n",
               type->maker, type->sql, type->edges, type->formula, type->sql);
}
