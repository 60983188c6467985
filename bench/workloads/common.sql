-- Runs on both servers before a workload's own file.
--
-- That file creates its tables, with :size rows that must be the same on both servers, and the
-- procedure backlog(size, changes), which is called on the source.

-- A row here tells that all that was committed before it has arrived.
CREATE TABLE bench_mark (id integer PRIMARY KEY);

CREATE FUNCTION pick(high integer) RETURNS integer
    RETURN 1 + floor(random() * high)::integer;

-- Text that does not compress.
CREATE FUNCTION noise(seed integer, length integer) RETURNS text
    RETURN (SELECT left(string_agg(md5(seed || ':' || i), ''), length)
            FROM generate_series(0, length / 32) i);

-- A line for each table: its row count and the sum of its rows' 64-bit hashes. A relation of the
-- same name in the preferred schema stands in for a table; that is how a mapping is undone.
CREATE FUNCTION digest(preferred text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1 LOOP
        RETURN QUERY EXECUTE format(
            'SELECT concat_ws('' '', %L, count(*), sum(hash_record_extended(t, 0))) FROM %s t',
            name, coalesce(to_regclass(format('%I.%I', preferred, name)), name::regclass));
    END LOOP;
END $$;
